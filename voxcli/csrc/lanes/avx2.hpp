// The lane layer for AVX2: eight lanes. portable.hpp says what each operation means.

constexpr size_t kLanes = 8;

#include "orders.hpp"
constexpr Orders<1> kOrders;

struct Ints { __m256i all; };
using Mask = Ints;

VOXCLI_INLINE Ints splat(u32 value) { return {_mm256_set1_epi32(i32(value))}; }
VOXCLI_INLINE Ints lane_numbers() { return {_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)}; }
VOXCLI_INLINE Ints load(const u32* from) { return {_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))}; }
VOXCLI_INLINE void store(u32* to, Ints values) { _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), values.all); }
VOXCLI_INLINE void store_triples(i32* to, Ints a, Ints b, Ints c) {
  // One rotation each puts every value in the lane it has in one of the three interleaved vectors.
  const __m256i p = _mm256_permutevar8x32_epi32(a.all, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
  const __m256i q = _mm256_permutevar8x32_epi32(b.all, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
  const __m256i r = _mm256_permutevar8x32_epi32(c.all, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
  __m256i* const vectors = reinterpret_cast<__m256i*>(to);
  _mm256_storeu_si256(vectors, _mm256_blend_epi32(_mm256_blend_epi32(p, q, 0x92), r, 0x24));
  _mm256_storeu_si256(vectors + 1, _mm256_blend_epi32(_mm256_blend_epi32(r, p, 0x92), q, 0x24));
  _mm256_storeu_si256(vectors + 2, _mm256_blend_epi32(_mm256_blend_epi32(q, r, 0x92), p, 0x24));
}

VOXCLI_INLINE Ints operator+(Ints a, Ints b) { return {_mm256_add_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator-(Ints a, Ints b) { return {_mm256_sub_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator*(Ints a, Ints b) { return {_mm256_mullo_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator&(Ints a, Ints b) { return {_mm256_and_si256(a.all, b.all)}; }
VOXCLI_INLINE Ints operator|(Ints a, Ints b) { return {_mm256_or_si256(a.all, b.all)}; }
VOXCLI_INLINE Ints operator<<(Ints a, int count) { return {_mm256_sllv_epi32(a.all, _mm256_set1_epi32(count))}; }
VOXCLI_INLINE Ints operator>>(Ints a, int count) { return {_mm256_srlv_epi32(a.all, _mm256_set1_epi32(count))}; }
VOXCLI_INLINE Ints high_half(Ints a) { return {_mm256_srai_epi32(a.all, 16)}; }
VOXCLI_INLINE Ints smaller(Ints a, Ints b) { return {_mm256_min_epi32(a.all, b.all)}; }

VOXCLI_INLINE Mask equal(Ints a, Ints b) { return {_mm256_cmpeq_epi32(a.all, b.all)}; }
VOXCLI_INLINE Mask at_most(Ints a, Ints b) { return equal({_mm256_min_epu32(a.all, b.all)}, a); }
VOXCLI_INLINE Mask below(Ints a, Ints b) { return {_mm256_cmpgt_epi32(b.all, a.all)}; }
VOXCLI_INLINE Mask negative(Ints a) { return {_mm256_srai_epi32(a.all, 31)}; }
VOXCLI_INLINE Ints unless(Mask mask, Ints a) { return {_mm256_andnot_si256(mask.all, a.all)}; }
VOXCLI_INLINE Ints add_if(Mask mask, Ints a, Ints b) { return a + (mask & b); }
VOXCLI_INLINE Ints subtract_if(Mask mask, Ints a, Ints b) { return a - (mask & b); }

VOXCLI_INLINE u32 lanes_of(Mask mask) { return u32(_mm256_movemask_ps(_mm256_castsi256_ps(mask.all))); }
VOXCLI_INLINE u32 count_lanes(u32 lanes) { return u32(_mm_popcnt_u32(lanes)); }

VOXCLI_INLINE Ints reorder(Ints values, const u8* order) {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(order));
  return {_mm256_permutevar8x32_epi32(values.all, _mm256_cvtepu8_epi32(bytes))};
}
VOXCLI_INLINE Ints compress(Ints values, u32 lanes) { return reorder(values, kOrders.compressing[lanes]); }
VOXCLI_INLINE Ints expand(Ints values, u32 lanes) { return reorder(values, kOrders.expanding[lanes]); }
VOXCLI_INLINE Mask repeats(Ints values) {
  const Ints before{_mm256_permutevar8x32_epi32(values.all, _mm256_setr_epi32(0, 0, 1, 2, 3, 4, 5, 6))};
  return equal(values, before) & below(splat(0), lane_numbers());
}

struct Floats { __m256 all; };
struct Doubles { __m256d low, high; };

VOXCLI_INLINE Floats spread(float value) { return {_mm256_set1_ps(value)}; }
VOXCLI_INLINE Doubles spread(double value) { return {_mm256_set1_pd(value), _mm256_set1_pd(value)}; }
VOXCLI_INLINE void store_floats(float* to, Floats values) { _mm256_storeu_ps(to, values.all); }

VOXCLI_INLINE void load_axes(const float* row, size_t stride, Floats axes[3]) {
  __m256 pairs[4];
  for (size_t i = 0; i < 4; ++i)
    pairs[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(row + i * stride)),
                                    _mm_loadu_ps(row + (i + 4) * stride), 1);
  const __m256 xy01 = _mm256_unpacklo_ps(pairs[0], pairs[1]), xy23 = _mm256_unpacklo_ps(pairs[2], pairs[3]);
  const __m256 z01 = _mm256_unpackhi_ps(pairs[0], pairs[1]), z23 = _mm256_unpackhi_ps(pairs[2], pairs[3]);
  axes[0] = {_mm256_shuffle_ps(xy01, xy23, 0x44)};
  axes[1] = {_mm256_shuffle_ps(xy01, xy23, 0xee)};
  axes[2] = {_mm256_shuffle_ps(z01, z23, 0x44)};
}

VOXCLI_INLINE void load_four(const double* row, size_t stride, __m256d& x, __m256d& y, __m256d& z) {
  __m256d rows[4];
  for (size_t i = 0; i < 4; ++i) rows[i] = _mm256_loadu_pd(row + i * stride);
  const __m256d xz01 = _mm256_unpacklo_pd(rows[0], rows[1]), xz23 = _mm256_unpacklo_pd(rows[2], rows[3]);
  x = _mm256_permute2f128_pd(xz01, xz23, 0x20);
  y = _mm256_permute2f128_pd(_mm256_unpackhi_pd(rows[0], rows[1]), _mm256_unpackhi_pd(rows[2], rows[3]), 0x20);
  z = _mm256_permute2f128_pd(xz01, xz23, 0x31);
}
VOXCLI_INLINE void load_axes(const double* row, size_t stride, Doubles axes[3]) {
  load_four(row, stride, axes[0].low, axes[1].low, axes[2].low);
  load_four(row + 4 * stride, stride, axes[0].high, axes[1].high, axes[2].high);
}

VOXCLI_INLINE Floats operator-(Floats a, Floats b) { return {_mm256_sub_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats operator*(Floats a, Floats b) { return {_mm256_mul_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats operator/(Floats a, Floats b) { return {_mm256_div_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats round_down(Floats a) { return {_mm256_floor_ps(a.all)}; }
VOXCLI_INLINE Mask is_nan(Floats a) { return {_mm256_castps_si256(_mm256_cmp_ps(a.all, a.all, _CMP_UNORD_Q))}; }
VOXCLI_INLINE Mask within(Floats a, Floats lowest, Floats beyond) {
  return {_mm256_castps_si256(
      _mm256_and_ps(_mm256_cmp_ps(a.all, lowest.all, _CMP_GE_OQ), _mm256_cmp_ps(a.all, beyond.all, _CMP_LT_OQ)))};
}
VOXCLI_INLINE Ints to_ints(Floats a) { return {_mm256_cvttps_epi32(a.all)}; }

VOXCLI_INLINE Doubles operator-(Doubles a, Doubles b) { return {_mm256_sub_pd(a.low, b.low), _mm256_sub_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator*(Doubles a, Doubles b) { return {_mm256_mul_pd(a.low, b.low), _mm256_mul_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator/(Doubles a, Doubles b) { return {_mm256_div_pd(a.low, b.low), _mm256_div_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles round_down(Doubles a) { return {_mm256_floor_pd(a.low), _mm256_floor_pd(a.high)}; }
VOXCLI_INLINE Mask join_masks(__m256d low, __m256d high) {
  const __m256 mixed = _mm256_shuffle_ps(_mm256_castpd_ps(low), _mm256_castpd_ps(high), 0x88);
  return {_mm256_permute4x64_epi64(_mm256_castps_si256(mixed), 0xd8)};
}
VOXCLI_INLINE Mask is_nan(Doubles a) {
  return join_masks(_mm256_cmp_pd(a.low, a.low, _CMP_UNORD_Q), _mm256_cmp_pd(a.high, a.high, _CMP_UNORD_Q));
}
VOXCLI_INLINE __m256d within(__m256d a, __m256d lowest, __m256d beyond) {
  return _mm256_and_pd(_mm256_cmp_pd(a, lowest, _CMP_GE_OQ), _mm256_cmp_pd(a, beyond, _CMP_LT_OQ));
}
VOXCLI_INLINE Mask within(Doubles a, Doubles lowest, Doubles beyond) {
  return join_masks(within(a.low, lowest.low, beyond.low), within(a.high, lowest.high, beyond.high));
}
VOXCLI_INLINE Ints to_ints(Doubles a) { return {_mm256_set_m128i(_mm256_cvttpd_epi32(a.high), _mm256_cvttpd_epi32(a.low))}; }

// All ones is a NaN, and given one, min and max return their second argument.
VOXCLI_INLINE Floats blank(Mask mask, Floats a) { return {_mm256_or_ps(a.all, _mm256_castsi256_ps(mask.all))}; }
VOXCLI_INLINE Floats lower(Floats a, Floats best) { return {_mm256_min_ps(a.all, best.all)}; }
VOXCLI_INLINE Floats higher(Floats a, Floats best) { return {_mm256_max_ps(a.all, best.all)}; }

VOXCLI_INLINE u32 popcount(u64 word) { return u32(_mm_popcnt_u64(word)); }

// For steps/elementwise.hpp, which plain C++ leaves to NumPy. A u16 holds a float16.
#define VOXCLI_ELEMENTWISE 1
VOXCLI_INLINE Floats load_floats(const float* from) { return {_mm256_loadu_ps(from)}; }
VOXCLI_INLINE Floats load_floats(const u16* from) {
  return {_mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)))};
}
VOXCLI_INLINE void store_floats(u16* to, Floats values) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(values.all, _MM_FROUND_TO_NEAREST_INT));
}
VOXCLI_INLINE Floats operator+(Floats a, Floats b) { return {_mm256_add_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats operator&(Mask mask, Floats a) { return {_mm256_and_ps(a.all, _mm256_castsi256_ps(mask.all))}; }
VOXCLI_INLINE Floats round_to_zero(Floats a) { return {_mm256_round_ps(a.all, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC)}; }
// Adds the upper half of the lanes to the lower until one is left: lane 0 of the result.
VOXCLI_INLINE Floats add_halves(Floats a) {
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(a.all), _mm256_extractf128_ps(a.all, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return {_mm256_broadcastss_ps(_mm_add_ss(two, _mm_movehdup_ps(two)))};
}
