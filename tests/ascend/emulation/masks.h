// The vector instructions that write or read a mask: a bit for each lane, the lowest first, with no gaps.
#pragma once

#include "vector.h"

namespace AscendC {

inline uint64_t& bits_of_repeat(LocalTensor<uint8_t> bits, size_t repeat) {
    return *bits.ReinterpretCast<uint64_t>().aligned_span(repeat, 1);
}

inline bool holds(CMPMODE mode, float a, float b) {
    return mode == CMPMODE::LT ? a < b : mode == CMPMODE::GT ? a > b : mode == CMPMODE::GE ? a >= b : a == b;
}

// The one read that may leave its buffer: `max` compares whole repeats, however short its rows are. It has to
// stay within the core's memory, and what it finds there is junk.
inline float compared_value(const Operand<float>& operand, size_t repeat, size_t lane) {
    const auto& [buffer, offset] = operand.tensor;
    const size_t start = offset + repeat * operand.repeat_stride * chip::BLOCK_BYTES + lane * sizeof(float);
    chip::require(buffer->address + start < chip::BUFFER_BYTES, "a comparison reads past a core's 192 KiB");
    float value;
    std::memset(&value, chip::JUNK, sizeof value);
    if (start < buffer->bytes.size()) std::memcpy(&value, &buffer->bytes[start], sizeof value);
    return value;
}

inline void Compare(LocalTensor<uint8_t> bits, LocalTensor<float> left, LocalTensor<float> right, CMPMODE mode,
                    uint64_t mask, size_t repeats, BinaryRepeatParams strides) {
    chip::require(repeats <= chip::MOST_REPEATS, "an instruction has over 255 repeats");
    const Operand<float> a{left, strides.src0BlkStride, strides.src0RepStride};
    const Operand<float> b{right, strides.src1BlkStride, strides.src1RepStride};
    a.at(0, 1), b.at(0, 1);  // each starts in its buffer, and aligned
    const size_t lanes = active_lanes<float, true>(mask);
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
        uint64_t found = 0;
        for (size_t lane = 0; lane < lanes; ++lane)
            found |= uint64_t(holds(mode, compared_value(a, repeat, lane), compared_value(b, repeat, lane))) << lane;
        bits_of_repeat(bits, repeat) = found;
    }
}

template <typename T, typename Bits, bool sets_mask>
void CompareScalar(LocalTensor<Bits> bits, LocalTensor<T> from, T scalar, CMPMODE mode, uint64_t mask,
                   size_t repeats, UnaryRepeatParams strides) {
    chip::require(repeats <= chip::MOST_REPEATS, "an instruction has over 255 repeats");
    const size_t lanes = active_lanes<T, sets_mask>(mask);
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
        const T* values = Operand<T>{from, strides.srcBlkStride, strides.srcRepStride}.at(repeat, lanes);
        uint64_t found = 0;
        for (size_t lane = 0; lane < lanes; ++lane) found |= uint64_t(holds(mode, values[lane], scalar)) << lane;
        bits_of_repeat(bits, repeat) = found;
    }
}

// Keeps a value whose bit is set, and puts the scalar in the place of any other.
template <typename T, typename Bits, bool sets_mask = true>
void Select(LocalTensor<T> to, LocalTensor<Bits> bits, LocalTensor<T> from, T scalar, SELMODE, uint64_t mask,
            size_t repeats, BinaryRepeatParams strides) {
    chip::require(repeats <= chip::MOST_REPEATS, "an instruction has over 255 repeats");
    const size_t lanes = active_lanes<T, sets_mask>(mask);
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
        const T* values = Operand<T>{from, strides.src0BlkStride, strides.src0RepStride}.at(repeat, lanes);
        T* results = Operand<T>{to, strides.dstBlkStride, strides.dstRepStride}.at(repeat, lanes);
        const uint64_t kept = bits_of_repeat(bits, repeat);
        for (size_t lane = 0; lane < lanes; ++lane) results[lane] = kept >> lane & 1 ? values[lane] : scalar;
    }
}

// Packs those of the first `count` values whose bits are set.
template <typename T, typename Bits>
void GatherMask(LocalTensor<T> to, LocalTensor<T> from, LocalTensor<Bits> bits, bool by_count, uint32_t count,
                GatherMaskParams params, uint64_t& packed) {
    chip::require(by_count && params.repeatTimes == 1, "this kind of gathering is not emulated");
    constexpr size_t word = 8 * sizeof(Bits);
    const T* values = Operand<T>{from, params.src0BlockStride, params.src0RepeatStride}.at(0, count);
    const Bits* kept = bits.aligned_span(0, chip::round_up(count, word) / word);
    packed = 0;
    for (size_t i = 0; i < count; ++i)
        if (kept[i / word] >> i % word & 1) *to.aligned_span(packed++, 1) = values[i];
}

}  // namespace AscendC
