// The chip: its sizes, its cores and their one barrier, and how it objects.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

namespace chip {

constexpr size_t BUFFER_BYTES = 192 * 1024;  // of each core
constexpr size_t BLOCK_BYTES = 32;           // the unit of alignment, of plain copies and of strides
constexpr size_t REPEAT_BYTES = 256;         // what a vector instruction takes in one repeat
constexpr size_t MOST_REPEATS = 255;
constexpr size_t SLACK_BYTES = 32;  // what torch-npu's allocator adds to every tensor
constexpr size_t ALL_LANES = 128;
// Fills unwritten memory. As a float it is 1.3e36, which spoils any sum and wins any maximum.
constexpr uint8_t JUNK = 0x7b;

[[noreturn, gnu::format(printf, 1, 2)]] inline void object(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::fputs("the emulation objects: ", stderr);
    std::vfprintf(stderr, format, arguments);
    std::fputs("\n", stderr);
    std::abort();  // AddressSanitizer adds the kernel's lines
}

inline void require(bool holds, const char* otherwise) {
    if (!holds) object("%s", otherwise);
}

constexpr size_t round_up(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }

using Bytes = std::vector<uint8_t>;

enum class Atomic { NONE, ADD, MAX };

struct Core {
    uint32_t index;
    size_t bytes_taken = 0;
    size_t lanes = ALL_LANES;  // the mask register; the kernels only ever enable its first lanes
    Atomic atomic = Atomic::NONE;
    uint32_t raised_flags = 0;
    bool passed_barrier = false;
};

// One call of a kernel. Its cores take turns on one thread, so that a failure repeats.
struct Launch {
    uint32_t cores = 0, tiling_key = 0;
    bool backwards = false;  // the order of the turns, on which no result may depend
    std::vector<Bytes> tensors;
    std::function<void()> kernel;
    uint32_t started = 0, at_barrier = 0;
};

inline Launch launch;
inline Core* core = nullptr;

inline void run_remaining_cores() {
    Core* const waiting = core;
    while (launch.started < launch.cores) {
        const uint32_t turn = launch.started++;
        Core next{launch.backwards ? launch.cores - 1 - turn : turn};
        core = &next;
        launch.kernel();
    }
    core = waiting;
}

// A core waits by running the others from here. Once the last has arrived, they finish as the stack unwinds.
inline void barrier() {
    require(!core->passed_barrier, "a second barrier is not emulated");
    core->passed_barrier = true;
    ++launch.at_barrier;
    run_remaining_cores();
    require(launch.at_barrier == launch.cores, "a core never reaches the barrier");
}

}  // namespace chip
