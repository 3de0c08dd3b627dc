// Views of the two memories. Every access goes through `span`, which checks it.
#pragma once

#include <cstring>

#include "chip.h"

namespace AscendC {

// A part of a core's 192 KiB. Each is an allocation of its own, so AddressSanitizer guards it as well.
struct Buffer {
    chip::Bytes bytes;
    size_t address;
    bool in_use = false;
};

template <typename T>
struct LocalTensor {
    Buffer* buffer = nullptr;
    size_t offset = 0;  // in bytes

    LocalTensor operator[](size_t index) const { return {buffer, offset + index * sizeof(T)}; }
    template <typename U>
    LocalTensor<U> ReinterpretCast() const { return {buffer, offset}; }
    T GetValue(size_t index) const { return *span(index, 1); }
    void SetValue(size_t index, T value) const { *span(index, 1) = value; }

    T* span(size_t first, size_t count) const {
        const size_t start = offset + first * sizeof(T), end = start + count * sizeof(T);
        if (end > buffer->bytes.size() || end < start)
            chip::object("bytes %zu to %zu overrun an on-chip buffer of %zu", start, end, buffer->bytes.size());
        return reinterpret_cast<T*>(buffer->bytes.data() + start);
    }

    // For copies and vector instructions. Only single values may be read and written anywhere.
    T* aligned_span(size_t first, size_t count) const {
        chip::require(offset % chip::BLOCK_BYTES == 0, "an on-chip operand is not aligned to 32 bytes");
        return span(first, count);
    }
};

template <typename T>
struct GlobalTensor {
    chip::Bytes* tensor = nullptr;
    size_t offset = 0;  // in bytes

    // The kernels go beyond the lengths that they declare here, so the bound is the tensor's allocation.
    void SetGlobalBuffer(T* start, uint64_t = 0) {
        for (chip::Bytes& candidate : chip::launch.tensors) {
            offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(candidate.data());
            tensor = &candidate;
            if (offset < candidate.size()) return;
        }
        chip::object("an address is in none of the kernel's tensors");
    }

    GlobalTensor operator[](size_t index) const { return {tensor, offset + index * sizeof(T)}; }
    T GetValue(size_t index) const { return *(*this)[index].span(1); }

    T* span(size_t count) const {
        const size_t end = offset + count * sizeof(T);
        if (end > tensor->size() || end < offset)
            chip::object("bytes %zu to %zu overrun a tensor's allocation of %zu", offset, end, tensor->size());
        return reinterpret_cast<T*>(tensor->data() + offset);
    }
};

}  // namespace AscendC
