// The vector instructions. One runs in repeats of up to 256 bytes, and after each repeat an operand moves on
// by its own number of blocks. Floats follow IEEE 754, and integers wrap around.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "tensors.h"

namespace AscendC {

struct UnaryRepeatParams {
    uint16_t dstBlkStride, srcBlkStride;
    uint8_t dstRepStride, srcRepStride;
};

struct BinaryRepeatParams {
    uint8_t dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride, src1RepStride;
};

struct GatherMaskParams {
    uint8_t src0BlockStride;
    uint16_t repeatTimes, src0RepeatStride;
    uint8_t src1RepeatStride;
};

enum class RoundMode { CAST_FLOOR, CAST_ROUND };
enum class CMPMODE { LT, GT, GE, EQ };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE };
constexpr uint64_t FULL_MASK = ~0ull, MASK_PLACEHOLDER = 0;

template <typename T>
void SetVectorMask(uint64_t high, uint64_t low) {
    chip::require(high == FULL_MASK && low == FULL_MASK, "a mask of single bits is not emulated");
    chip::core->lanes = chip::ALL_LANES;
}

// The lanes at work in each repeat. An instruction that sets no mask gets whichever was set last.
template <typename T, bool sets_mask>
size_t active_lanes(uint64_t mask) {
    constexpr size_t most = chip::REPEAT_BYTES / sizeof(T);
    if (sets_mask) {
        chip::require(mask >= 1 && mask <= most, "a mask is empty, or wider than a repeat");
        chip::core->lanes = mask;
    }
    return std::min(chip::core->lanes, most);
}

template <typename T>
struct Operand {
    LocalTensor<T> tensor;
    size_t block_stride, repeat_stride;

    T* at(size_t repeat, size_t lanes) const {
        chip::require(block_stride == 1, "gaps within a repeat are not emulated");
        return tensor.aligned_span(repeat * repeat_stride * chip::BLOCK_BYTES / sizeof(T), lanes);
    }
};

template <typename Function, typename... Values>
void each_lane(size_t lanes, Function function, auto* results, const Values*... values) {
    for (size_t lane = 0; lane < lanes; ++lane) results[lane] = function(values[lane]...);
}

// The form of an instruction with a mask, repeats and strides.
template <bool sets_mask, typename Function, typename T, typename... Sources>
void repeated(uint64_t mask, size_t repeats, Function function, Operand<T> to, Operand<Sources>... from) {
    chip::require(repeats <= chip::MOST_REPEATS, "an instruction has over 255 repeats");
    const size_t lanes = active_lanes<T, sets_mask>(mask);
    for (size_t repeat = 0; repeat < repeats; ++repeat)
        each_lane(lanes, function, to.at(repeat, lanes), from.at(repeat, lanes)...);
}

template <bool sets_mask, typename Function, typename T, typename U>
void unary(Function function, LocalTensor<T> to, LocalTensor<U> from, uint64_t mask, size_t repeats,
           UnaryRepeatParams strides) {
    repeated<sets_mask>(mask, repeats, function, Operand<T>{to, strides.dstBlkStride, strides.dstRepStride},
                        Operand<U>{from, strides.srcBlkStride, strides.srcRepStride});
}

template <bool sets_mask, typename Function, typename T>
void binary(Function function, LocalTensor<T> to, LocalTensor<T> left, LocalTensor<T> right, uint64_t mask,
            size_t repeats, BinaryRepeatParams strides) {
    repeated<sets_mask>(mask, repeats, function, Operand<T>{to, strides.dstBlkStride, strides.dstRepStride},
                        Operand<T>{left, strides.src0BlkStride, strides.src0RepStride},
                        Operand<T>{right, strides.src1BlkStride, strides.src1RepStride});
}

// The form of an instruction with a plain count of values.
template <typename Function, typename T, typename... Sources>
void counted(size_t count, Function function, LocalTensor<T> to, Sources... from) {
    each_lane(count, function, to.aligned_span(0, count), from.aligned_span(0, count)...);
    chip::core->lanes = chip::ALL_LANES;
}

template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint32_t, T>;

#define BINARY_INSTRUCTION(Name, result)                                                                  \
    template <typename T, bool sets_mask = true>                                                          \
    void Name(LocalTensor<T> to, LocalTensor<T> left, LocalTensor<T> right, uint64_t mask, size_t repeats, \
              BinaryRepeatParams strides) {                                                               \
        auto function = [](Wrapping<T> a, Wrapping<T> b) { return T(result); };                           \
        binary<sets_mask>(function, to, left, right, mask, repeats, strides);                             \
    }                                                                                                     \
    template <typename T>                                                                                 \
    void Name(LocalTensor<T> to, LocalTensor<T> left, LocalTensor<T> right, size_t count) {               \
        counted(count, [](Wrapping<T> a, Wrapping<T> b) { return T(result); }, to, left, right);          \
    }

BINARY_INSTRUCTION(Add, a + b)
BINARY_INSTRUCTION(Sub, a - b)
BINARY_INSTRUCTION(Div, a / b)
BINARY_INSTRUCTION(And, a & b)
BINARY_INSTRUCTION(Or, a | b)

#define SCALAR_INSTRUCTION(Name, result)                                                                   \
    template <typename T, bool sets_mask = true>                                                           \
    void Name(LocalTensor<T> to, LocalTensor<T> from, T b, uint64_t mask, size_t repeats,                  \
              UnaryRepeatParams strides) {                                                                 \
        unary<sets_mask>([b](T a) { return T(result); }, to, from, mask, repeats, strides);                \
    }                                                                                                      \
    template <typename T>                                                                                  \
    void Name(LocalTensor<T> to, LocalTensor<T> from, T b, size_t count) {                                 \
        counted(count, [b](T a) { return T(result); }, to, from);                                          \
    }

SCALAR_INSTRUCTION(Adds, a + b)
SCALAR_INSTRUCTION(Muls, a * b)
SCALAR_INSTRUCTION(ShiftLeft, Wrapping<T>(a) << b)
SCALAR_INSTRUCTION(ShiftRight, a >> b)

template <typename T>
void Not(LocalTensor<T> to, LocalTensor<T> from, size_t count) {
    counted(count, [](T value) { return T(~value); }, to, from);
}

template <typename T>
void Copy(LocalTensor<T> to, LocalTensor<T> from, uint64_t mask, size_t repeats, UnaryRepeatParams strides) {
    unary<true>([](T value) { return value; }, to, from, mask, repeats, strides);
}

// UBSan objects to a float that the integer cannot hold, so no result depends on what the chip makes of one.
template <typename T, typename U, bool sets_mask = true>
void Cast(LocalTensor<T> to, LocalTensor<U> from, RoundMode mode, uint64_t mask, size_t repeats,
          UnaryRepeatParams strides) {
    auto cast = [mode](U value) { return T(mode == RoundMode::CAST_FLOOR ? std::floor(value) : std::round(value)); };
    unary<sets_mask>(cast, to, from, mask, repeats, strides);
}

template <typename T, bool sets_mask = true>
void Duplicate(LocalTensor<T> to, T value, uint64_t mask, size_t repeats, size_t block_stride, size_t repeat_stride) {
    repeated<sets_mask>(mask, repeats, [value] { return value; }, Operand<T>{to, block_stride, repeat_stride});
}

template <typename T>
void Duplicate(LocalTensor<T> to, T value, size_t count) {
    counted(count, [value] { return value; }, to);
}

}  // namespace AscendC
