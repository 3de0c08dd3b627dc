// Copies between tensors and on-chip buffers. `DataCopy` counts in blocks of 32 bytes, `DataCopyPad` in bytes.
#pragma once

#include <algorithm>
#include <cmath>

#include "tensors.h"

namespace AscendC {

// The widths matter: a length that does not fit its field is cut, as on the chip.
struct DataCopyParams {
    uint16_t blockCount = 1, blockLen = 0, srcStride = 0, dstStride = 0;
};

struct DataCopyExtParams {
    uint16_t blockCount = 1;
    uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

template <typename T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = 0;
};
using DataCopyPadParams = DataCopyPadExtParams<uint64_t>;

template <typename T>
void SetAtomicAdd() { chip::core->atomic = chip::Atomic::ADD; }
template <typename T>
void SetAtomicMax() { chip::core->atomic = chip::Atomic::MAX; }
inline void SetAtomicNone() { chip::core->atomic = chip::Atomic::NONE; }

template <typename T, typename Params>
size_t copied_count(const Params& params, size_t unit_bytes) {
    chip::require(params.blockCount == 1, "a copy of several runs is not emulated");
    chip::require(params.blockLen > 0, "a copy has no length");
    return params.blockLen * unit_bytes / sizeof(T);
}

template <typename T>
void store(const GlobalTensor<T>& to, const LocalTensor<T>& from, size_t count) {
    const T* values = from.aligned_span(0, count);
    T* stored = to.span(count);
    if (chip::core->atomic == chip::Atomic::NONE) {
        std::memcpy(stored, values, count * sizeof(T));
        return;
    }
    const bool adding = chip::core->atomic == chip::Atomic::ADD;
    for (size_t i = 0; i < count; ++i) stored[i] = adding ? stored[i] + values[i] : std::max(stored[i], values[i]);
}

template <typename T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, const DataCopyParams& params) {
    const size_t count = copied_count<T>(params, chip::BLOCK_BYTES);
    std::memcpy(to.aligned_span(0, count), from.span(count), count * sizeof(T));
}

template <typename T>
void DataCopy(const GlobalTensor<T>& to, const LocalTensor<T>& from, const DataCopyParams& params) {
    store(to, from, copied_count<T>(params, chip::BLOCK_BYTES));
}

// On the chip's side it still fills whole blocks: the values, then the padding, then anything.
template <typename T, typename Params, typename Padding>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Params& params, const Padding& padding) {
    chip::require(padding.isPad && !padding.leftPadding, "this kind of padding is not emulated");
    const size_t count = copied_count<T>(params, 1);
    const size_t bytes = chip::round_up((count + padding.rightPadding) * sizeof(T), chip::BLOCK_BYTES);
    T* filled = to.aligned_span(0, bytes / sizeof(T));
    std::memset(filled, chip::JUNK, bytes);
    std::memcpy(filled, from.span(count), count * sizeof(T));
    std::fill_n(filled + count, padding.rightPadding, T(padding.paddingValue));
}

template <typename T, typename Params>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from, const Params& params) {
    store(to, from, copied_count<T>(params, 1));
}

template <typename T>
void InitOutput(const GlobalTensor<T>& tensor, uint32_t count, T value) {
    std::fill_n(tensor.span(count), count, value);
}

}  // namespace AscendC
