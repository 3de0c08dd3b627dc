// The lane layer for AVX-512: sixteen lanes. portable.hpp says what each operation means.

constexpr size_t kLanes = 16;

struct Ints { __m512i all; };
struct Mask { __mmask16 all; };

VOXCLI_INLINE Ints splat(u32 value) { return {_mm512_set1_epi32(i32(value))}; }
VOXCLI_INLINE Ints lane_numbers() { return {_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)}; }
VOXCLI_INLINE Ints load(const u32* from) { return {_mm512_loadu_si512(from)}; }
VOXCLI_INLINE void store(u32* to, Ints values) { _mm512_storeu_si512(to, values.all); }

// For `store_triples`: the lane of a (from 0), of b (from 16) or of c (from 0 again) that each place takes.
struct Interleaving {
  constexpr Interleaving() {
    for (u32 place = 0; place < 3 * kLanes; ++place) lanes[place] = place / 3 + (place % 3 == 1 ? kLanes : 0);
  }
  u32 lanes[3 * kLanes] = {};
};
constexpr Interleaving kInterleaving;

VOXCLI_INLINE void store_triples(i32* to, Ints a, Ints b, Ints c) {
  constexpr __mmask16 kOfC[3] = {0x4924, 0x2492, 0x9249};
  for (size_t third = 0; third < 3; ++third) {
    const __m512i lanes = load(kInterleaving.lanes + third * kLanes).all;
    const __m512i pairs = _mm512_permutex2var_epi32(a.all, lanes, b.all);
    _mm512_storeu_si512(to + third * kLanes, _mm512_mask_permutexvar_epi32(pairs, kOfC[third], lanes, c.all));
  }
}

VOXCLI_INLINE Ints operator+(Ints a, Ints b) { return {_mm512_add_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator-(Ints a, Ints b) { return {_mm512_sub_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator*(Ints a, Ints b) { return {_mm512_mullo_epi32(a.all, b.all)}; }
VOXCLI_INLINE Ints operator&(Ints a, Ints b) { return {_mm512_and_si512(a.all, b.all)}; }
VOXCLI_INLINE Ints operator|(Ints a, Ints b) { return {_mm512_or_si512(a.all, b.all)}; }
VOXCLI_INLINE Ints operator<<(Ints a, int count) { return {_mm512_sllv_epi32(a.all, _mm512_set1_epi32(count))}; }
VOXCLI_INLINE Ints operator>>(Ints a, int count) { return {_mm512_srlv_epi32(a.all, _mm512_set1_epi32(count))}; }
VOXCLI_INLINE Ints high_half(Ints a) { return {_mm512_srai_epi32(a.all, 16)}; }
VOXCLI_INLINE Ints smaller(Ints a, Ints b) { return {_mm512_min_epi32(a.all, b.all)}; }

VOXCLI_INLINE Mask equal(Ints a, Ints b) { return {_mm512_cmpeq_epi32_mask(a.all, b.all)}; }
VOXCLI_INLINE Mask at_most(Ints a, Ints b) { return {_mm512_cmple_epu32_mask(a.all, b.all)}; }
VOXCLI_INLINE Mask below(Ints a, Ints b) { return {_mm512_cmplt_epi32_mask(a.all, b.all)}; }
VOXCLI_INLINE Mask negative(Ints a) { return {_mm512_movepi32_mask(a.all)}; }
VOXCLI_INLINE Mask operator&(Mask a, Mask b) { return {_kand_mask16(a.all, b.all)}; }
VOXCLI_INLINE Mask operator|(Mask a, Mask b) { return {_kor_mask16(a.all, b.all)}; }
VOXCLI_INLINE Mask unless(Mask mask, Mask a) { return {_kandn_mask16(mask.all, a.all)}; }
VOXCLI_INLINE Ints unless(Mask mask, Ints a) { return {_mm512_maskz_mov_epi32(_knot_mask16(mask.all), a.all)}; }
VOXCLI_INLINE Ints add_if(Mask mask, Ints a, Ints b) { return {_mm512_mask_add_epi32(a.all, mask.all, a.all, b.all)}; }
VOXCLI_INLINE Ints subtract_if(Mask mask, Ints a, Ints b) { return {_mm512_mask_sub_epi32(a.all, mask.all, a.all, b.all)}; }

VOXCLI_INLINE u32 lanes_of(Mask mask) { return mask.all; }
VOXCLI_INLINE u32 count_lanes(u32 lanes) { return u32(_mm_popcnt_u32(lanes)); }

// Merging into `values` avoids a false dependency that Zen 4 and 5 have in the zeroing form.
VOXCLI_INLINE Ints compress(Ints values, u32 lanes) { return {_mm512_mask_compress_epi32(values.all, __mmask16(lanes), values.all)}; }
VOXCLI_INLINE Ints expand(Ints values, u32 lanes) {
  // Each lane's source is the number of the set's lanes from 1 up to itself, counted four bits at a time.
  const __m512i counts = _mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
  const Ints up_to = splat(lanes) & (Ints{_mm512_sllv_epi32(splat(2).all, lane_numbers().all)} - splat(2));
  const Ints nibbles = (up_to | up_to << 12) & splat(0x0f0f0f0f);
  const Ints bytes{_mm512_shuffle_epi8(counts, nibbles.all)};
  const __m512i sums = _mm512_madd_epi16(_mm512_maddubs_epi16(bytes.all, _mm512_set1_epi8(1)), _mm512_set1_epi16(1));
  return {_mm512_permutexvar_epi32(sums, values.all)};
}
VOXCLI_INLINE Mask repeats(Ints values) {
  return {_mm512_mask_cmpeq_epi32_mask(0xfffe, values.all, _mm512_alignr_epi32(values.all, values.all, 15))};
}

struct Floats { __m512 all; };
struct Doubles { __m512d low, high; };

VOXCLI_INLINE Floats spread(float value) { return {_mm512_set1_ps(value)}; }
VOXCLI_INLINE Doubles spread(double value) { return {_mm512_set1_pd(value), _mm512_set1_pd(value)}; }
VOXCLI_INLINE void store_floats(float* to, Floats values) { _mm512_storeu_ps(to, values.all); }

// The first four values of each of four rows.
VOXCLI_INLINE __m512 load_rows(const float* row, size_t stride) {
  if (stride == 4) return _mm512_loadu_ps(row);
  __m512 rows = _mm512_castps128_ps512(_mm_loadu_ps(row));
  rows = _mm512_insertf32x4(rows, _mm_loadu_ps(row + stride), 1);
  rows = _mm512_insertf32x4(rows, _mm_loadu_ps(row + 2 * stride), 2);
  return _mm512_insertf32x4(rows, _mm_loadu_ps(row + 3 * stride), 3);
}
VOXCLI_INLINE void load_axes(const float* row, size_t stride, Floats axes[3]) {
  const __m512i xs_and_ys = _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 1, 5, 9, 13, 17, 21, 25, 29);
  __m512 xy[2], zw[2];
  for (size_t half = 0; half < 2; ++half) {
    const __m512 first = load_rows(row + 8 * half * stride, stride), second = load_rows(row + (8 * half + 4) * stride, stride);
    xy[half] = _mm512_permutex2var_ps(first, xs_and_ys, second);
    zw[half] = _mm512_permutex2var_ps(first, (Ints{xs_and_ys} + splat(2)).all, second);
  }
  axes[0] = {_mm512_shuffle_f32x4(xy[0], xy[1], 0x44)};
  axes[1] = {_mm512_shuffle_f32x4(xy[0], xy[1], 0xee)};
  axes[2] = {_mm512_shuffle_f32x4(zw[0], zw[1], 0x44)};
}

VOXCLI_INLINE __m512d load_rows(const double* row, size_t stride) {
  return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(row)), _mm256_loadu_pd(row + stride), 1);
}
VOXCLI_INLINE void load_eight(const double* row, size_t stride, __m512d& x, __m512d& y, __m512d& z) {
  const __m512i xs_and_ys = _mm512_setr_epi64(0, 4, 8, 12, 1, 5, 9, 13), zs_and_ws = _mm512_setr_epi64(2, 6, 10, 14, 3, 7, 11, 15);
  __m512d xy[2], zw[2];
  for (size_t half = 0; half < 2; ++half) {
    const __m512d first = load_rows(row + 4 * half * stride, stride), second = load_rows(row + (4 * half + 2) * stride, stride);
    xy[half] = _mm512_permutex2var_pd(first, xs_and_ys, second);
    zw[half] = _mm512_permutex2var_pd(first, zs_and_ws, second);
  }
  x = _mm512_shuffle_f64x2(xy[0], xy[1], 0x44);
  y = _mm512_shuffle_f64x2(xy[0], xy[1], 0xee);
  z = _mm512_shuffle_f64x2(zw[0], zw[1], 0x44);
}
VOXCLI_INLINE void load_axes(const double* row, size_t stride, Doubles axes[3]) {
  load_eight(row, stride, axes[0].low, axes[1].low, axes[2].low);
  load_eight(row + 8 * stride, stride, axes[0].high, axes[1].high, axes[2].high);
}

constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;

VOXCLI_INLINE Floats operator-(Floats a, Floats b) { return {_mm512_sub_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats operator*(Floats a, Floats b) { return {_mm512_mul_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats operator/(Floats a, Floats b) { return {_mm512_div_ps(a.all, b.all)}; }
VOXCLI_INLINE Floats round_down(Floats a) { return {_mm512_roundscale_ps(a.all, kDown)}; }
VOXCLI_INLINE Mask is_nan(Floats a) { return {_mm512_cmp_ps_mask(a.all, a.all, _CMP_UNORD_Q)}; }
VOXCLI_INLINE Mask within(Floats a, Floats lowest, Floats beyond) {
  return {_mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(a.all, lowest.all, _CMP_GE_OQ), a.all, beyond.all, _CMP_LT_OQ)};
}
VOXCLI_INLINE Ints to_ints(Floats a) { return {_mm512_cvttps_epi32(a.all)}; }

VOXCLI_INLINE Doubles operator-(Doubles a, Doubles b) { return {_mm512_sub_pd(a.low, b.low), _mm512_sub_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator*(Doubles a, Doubles b) { return {_mm512_mul_pd(a.low, b.low), _mm512_mul_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles operator/(Doubles a, Doubles b) { return {_mm512_div_pd(a.low, b.low), _mm512_div_pd(a.high, b.high)}; }
VOXCLI_INLINE Doubles round_down(Doubles a) { return {_mm512_roundscale_pd(a.low, kDown), _mm512_roundscale_pd(a.high, kDown)}; }
template <int kHow>
VOXCLI_INLINE Mask compare(Doubles a, Doubles b) {
  return {_mm512_kunpackb(_mm512_cmp_pd_mask(a.high, b.high, kHow), _mm512_cmp_pd_mask(a.low, b.low, kHow))};
}
VOXCLI_INLINE Mask is_nan(Doubles a) { return compare<_CMP_UNORD_Q>(a, a); }
VOXCLI_INLINE Mask within(Doubles a, Doubles lowest, Doubles beyond) {
  return compare<_CMP_GE_OQ>(a, lowest) & compare<_CMP_LT_OQ>(a, beyond);
}
VOXCLI_INLINE Ints to_ints(Doubles a) {
  return {_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvttpd_epi32(a.low)), _mm512_cvttpd_epi32(a.high), 1)};
}

// Given a NaN, min and max return their second argument.
VOXCLI_INLINE Floats blank(Mask mask, Floats a) {
  return {_mm512_mask_mov_ps(a.all, mask.all, _mm512_set1_ps(std::numeric_limits<float>::quiet_NaN()))};
}
VOXCLI_INLINE Floats lower(Floats a, Floats best) { return {_mm512_min_ps(a.all, best.all)}; }
VOXCLI_INLINE Floats higher(Floats a, Floats best) { return {_mm512_max_ps(a.all, best.all)}; }

VOXCLI_INLINE u32 popcount(u64 word) { return u32(_mm_popcnt_u64(word)); }
