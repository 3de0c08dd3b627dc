// The lane layer for 64-bit Arm: four lanes. portable.hpp says what each operation means.

constexpr size_t kLanes = 4;

#include "orders.hpp"
constexpr Orders<4> kOrders;

struct Ints { uint32x4_t all; };
using Mask = Ints;

VOXCLI_INLINE Ints splat(u32 value) { return {vdupq_n_u32(value)}; }
VOXCLI_INLINE Ints load(const u32* from) { return {vld1q_u32(from)}; }
VOXCLI_INLINE Ints lane_numbers() {
  constexpr u32 kNumbers[] = {0, 1, 2, 3};
  return load(kNumbers);
}
VOXCLI_INLINE void store(u32* to, Ints values) { vst1q_u32(to, values.all); }
VOXCLI_INLINE void store_triples(i32* to, Ints a, Ints b, Ints c) {
  const uint32x4x3_t triples{{a.all, b.all, c.all}};
  vst3q_u32(reinterpret_cast<u32*>(to), triples);
}

VOXCLI_INLINE Ints operator+(Ints a, Ints b) { return {vaddq_u32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator-(Ints a, Ints b) { return {vsubq_u32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator*(Ints a, Ints b) { return {vmulq_u32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator&(Ints a, Ints b) { return {vandq_u32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator|(Ints a, Ints b) { return {vorrq_u32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator<<(Ints a, int count) { return {vshlq_u32(a.all, vdupq_n_s32(count))}; }
VOXCLI_INLINE Ints operator>>(Ints a, int count) { return a << -count; }
VOXCLI_INLINE int32x4_t as_signed(Ints a) { return vreinterpretq_s32_u32(a.all); }
VOXCLI_INLINE Ints high_half(Ints a) { return {vreinterpretq_u32_s32(vshrq_n_s32(as_signed(a), 16))}; }
VOXCLI_INLINE Ints smaller(Ints a, Ints b) { return {vreinterpretq_u32_s32(vminq_s32(as_signed(a), as_signed(b)))}; }

VOXCLI_INLINE Mask equal(Ints a, Ints b) { return {vceqq_u32(a.all, b.all)}; }
VOXCLI_INLINE Mask at_most(Ints a, Ints b) { return {vcleq_u32(a.all, b.all)}; }
VOXCLI_INLINE Mask below(Ints a, Ints b) { return {vcltq_s32(as_signed(a), as_signed(b))}; }
VOXCLI_INLINE Mask negative(Ints a) { return {vcltzq_s32(as_signed(a))}; }
VOXCLI_INLINE Ints unless(Mask mask, Ints a) { return {vbicq_u32(a.all, mask.all)}; }
VOXCLI_INLINE Ints add_if(Mask mask, Ints a, Ints b) { return a + (mask & b); }
VOXCLI_INLINE Ints subtract_if(Mask mask, Ints a, Ints b) { return a - (mask & b); }

VOXCLI_INLINE u32 lanes_of(Mask mask) {
  constexpr u32 kBits[] = {1, 2, 4, 8};
  return vaddvq_u32((mask & load(kBits)).all);
}
VOXCLI_INLINE u32 count_lanes(u32 lanes) { return u32(0x4332322132212110 >> 4 * lanes & 7); }  // a digit a set

VOXCLI_INLINE Ints reorder(Ints values, const u8* order) {
  return {vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(values.all), vld1q_u8(order)))};
}
VOXCLI_INLINE Ints compress(Ints values, u32 lanes) { return reorder(values, kOrders.compressing[lanes]); }
VOXCLI_INLINE Ints expand(Ints values, u32 lanes) { return reorder(values, kOrders.expanding[lanes]); }
VOXCLI_INLINE Mask repeats(Ints values) {
  return equal(values, {vextq_u32(values.all, values.all, 3)}) & below(splat(0), lane_numbers());
}

struct Floats { float32x4_t all; };
struct Doubles { float64x2_t low, high; };

VOXCLI_INLINE Floats spread(float value) { return {vdupq_n_f32(value)}; }
VOXCLI_INLINE Doubles spread(double value) { return {vdupq_n_f64(value), vdupq_n_f64(value)}; }
VOXCLI_INLINE void store_floats(float* to, Floats values) { vst1q_f32(to, values.all); }

VOXCLI_INLINE void load_axes(const float* row, size_t stride, Floats axes[3]) {
  float32x4_t rows[4];
  for (size_t i = 0; i < 4; ++i) rows[i] = vld1q_f32(row + i * stride);
  const float32x4_t xz01 = vuzp1q_f32(rows[0], rows[1]), xz23 = vuzp1q_f32(rows[2], rows[3]);
  axes[0] = {vuzp1q_f32(xz01, xz23)};
  axes[1] = {vuzp1q_f32(vuzp2q_f32(rows[0], rows[1]), vuzp2q_f32(rows[2], rows[3]))};
  axes[2] = {vuzp2q_f32(xz01, xz23)};
}

VOXCLI_INLINE void load_two(const double* row, size_t stride, float64x2_t& x, float64x2_t& y, float64x2_t& z) {
  const float64x2_t first = vld1q_f64(row), second = vld1q_f64(row + stride);
  x = vzip1q_f64(first, second);
  y = vzip2q_f64(first, second);
  z = vcombine_f64(vld1_f64(row + 2), vld1_f64(row + stride + 2));
}
VOXCLI_INLINE void load_axes(const double* row, size_t stride, Doubles axes[3]) {
  load_two(row, stride, axes[0].low, axes[1].low, axes[2].low);
  load_two(row + 2 * stride, stride, axes[0].high, axes[1].high, axes[2].high);
}

VOXCLI_INLINE Floats operator-(Floats a, Floats b) { return {vsubq_f32(a.all, b.all)}; }
VOXCLI_INLINE Floats operator*(Floats a, Floats b) { return {vmulq_f32(a.all, b.all)}; }
VOXCLI_INLINE Floats operator/(Floats a, Floats b) { return {vdivq_f32(a.all, b.all)}; }
VOXCLI_INLINE Floats round_down(Floats a) { return {vrndmq_f32(a.all)}; }
VOXCLI_INLINE Mask is_nan(Floats a) { return {vmvnq_u32(vceqq_f32(a.all, a.all))}; }
VOXCLI_INLINE Mask within(Floats a, Floats lowest, Floats beyond) {
  return {vandq_u32(vcgeq_f32(a.all, lowest.all), vcltq_f32(a.all, beyond.all))};
}
VOXCLI_INLINE Ints to_ints(Floats a) { return {vreinterpretq_u32_s32(vcvtq_s32_f32(a.all))}; }

VOXCLI_INLINE Doubles operator-(Doubles a, Doubles b) { return {vsubq_f64(a.low, b.low), vsubq_f64(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator*(Doubles a, Doubles b) { return {vmulq_f64(a.low, b.low), vmulq_f64(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator/(Doubles a, Doubles b) { return {vdivq_f64(a.low, b.low), vdivq_f64(a.high, b.high)}; }
VOXCLI_INLINE Doubles round_down(Doubles a) { return {vrndmq_f64(a.low), vrndmq_f64(a.high)}; }
VOXCLI_INLINE Mask low_halves(uint64x2_t low, uint64x2_t high) {
  return {vuzp1q_u32(vreinterpretq_u32_u64(low), vreinterpretq_u32_u64(high))};
}
VOXCLI_INLINE Mask is_nan(Doubles a) { return {vmvnq_u32(low_halves(vceqq_f64(a.low, a.low), vceqq_f64(a.high, a.high)).all)}; }
VOXCLI_INLINE Mask within(Doubles a, Doubles lowest, Doubles beyond) {
  return low_halves(vandq_u64(vcgeq_f64(a.low, lowest.low), vcltq_f64(a.low, beyond.low)),
                    vandq_u64(vcgeq_f64(a.high, lowest.high), vcltq_f64(a.high, beyond.high)));
}
VOXCLI_INLINE Ints to_ints(Doubles a) {
  return low_halves(vreinterpretq_u64_s64(vcvtq_s64_f64(a.low)), vreinterpretq_u64_s64(vcvtq_s64_f64(a.high)));
}

// All ones is a quiet NaN.
VOXCLI_INLINE Floats blank(Mask mask, Floats a) { return {vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a.all), mask.all))}; }
VOXCLI_INLINE Floats lower(Floats a, Floats best) { return {vminnmq_f32(a.all, best.all)}; }
VOXCLI_INLINE Floats higher(Floats a, Floats best) { return {vmaxnmq_f32(a.all, best.all)}; }

VOXCLI_INLINE u32 popcount(u64 word) { return vaddv_u8(vcnt_u8(vcreate_u8(word))); }

// For steps/elementwise.hpp, as in avx2.hpp.
#define VOXCLI_ELEMENTWISE 1
VOXCLI_INLINE Floats load_floats(const float* from) { return {vld1q_f32(from)}; }
VOXCLI_INLINE Floats load_floats(const u16* from) { return {vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)))}; }
VOXCLI_INLINE void store_floats(u16* to, Floats values) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(values.all))); }
VOXCLI_INLINE Floats operator+(Floats a, Floats b) { return {vaddq_f32(a.all, b.all)}; }
VOXCLI_INLINE Floats operator&(Mask mask, Floats a) { return {vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a.all), mask.all))}; }
VOXCLI_INLINE Floats round_to_zero(Floats a) { return {vrndq_f32(a.all)}; }
VOXCLI_INLINE Floats add_halves(Floats a) { return spread(vpadds_f32(vadd_f32(vget_low_f32(a.all), vget_high_f32(a.all)))); }
