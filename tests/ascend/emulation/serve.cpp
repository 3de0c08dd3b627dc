// The process that stands for the chip. It reads launches from standard input, and answers each with its tensors.
#include <string>
#include <utility>

#include "chip.h"

using Address = uint8_t*;

extern "C" {
void dynamic_voxelization(Address, Address, Address, Address);
void point_to_voxel(Address, Address, Address, Address);
void unique_voxel(Address, Address, Address, Address, Address, Address, Address, Address, Address);
void voxel_to_point(Address, Address, Address, Address);
void dynamic_scatter(Address, Address, Address, Address, Address, Address, Address);
}

// Followed by each tensor's size, in 8 bytes, and its contents.
struct Request {
    char kernel[32];
    uint32_t chip_cores, cores, backwards, tiling_key, tensors;
};

template <typename... Addresses>
std::function<void()> with_tensors(void (*kernel)(Addresses...)) {
    chip::require(chip::launch.tensors.size() == sizeof...(Addresses), "a kernel gets the wrong number of tensors");
    return [kernel]<size_t... index>(std::index_sequence<index...>) {
        return [kernel] { kernel(chip::launch.tensors[index].data()...); };
    }(std::index_sequence_for<Addresses...>());
}

std::function<void()> kernel_named(const std::string& name) {
    if (name == "dynamic_voxelization") return with_tensors(dynamic_voxelization);
    if (name == "point_to_voxel") return with_tensors(point_to_voxel);
    if (name == "unique_voxel") return with_tensors(unique_voxel);
    if (name == "voxel_to_point") return with_tensors(voxel_to_point);
    if (name == "dynamic_scatter") return with_tensors(dynamic_scatter);
    chip::object("there is no kernel %s", name.c_str());
}

bool receive(void* into, size_t bytes) { return std::fread(into, 1, bytes, stdin) == bytes; }

chip::Bytes receive_tensor() {
    uint64_t size;
    chip::require(receive(&size, sizeof size), "a request is cut short");
    chip::Bytes tensor(size + chip::SLACK_BYTES, chip::JUNK);
    chip::require(receive(tensor.data(), size), "a request is cut short");
    return tensor;
}

int main() {
    for (Request request; receive(&request, sizeof request);) {
        chip::launch = {request.cores, request.tiling_key, request.backwards != 0};
        while (request.tensors--) chip::launch.tensors.push_back(receive_tensor());
        if (request.cores < 1 || request.cores > request.chip_cores)
            chip::object("a launch asks for %u cores of %u", request.cores, request.chip_cores);
        chip::launch.kernel = kernel_named(request.kernel);
        chip::run_remaining_cores();
        for (const chip::Bytes& tensor : chip::launch.tensors)
            std::fwrite(tensor.data(), 1, tensor.size() - chip::SLACK_BYTES, stdout);
        std::fflush(stdout);
    }
}
