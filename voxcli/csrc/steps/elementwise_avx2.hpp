// The sum_last_axis and trunc operators. A u16 holds a float16.

VOXCLI_INLINE __m256 load_floats(const float* from) { return _mm256_loadu_ps(from); }
VOXCLI_INLINE __m256 load_floats(const u16* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
VOXCLI_INLINE void store_floats(float* to, __m256 values) { _mm256_storeu_ps(to, values); }
VOXCLI_INLINE void store_floats(u16* to, __m256 values) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

// The first `count` values, then zeros. It reads nothing at or past `end`.
template <class T>
VOXCLI_INLINE __m256 load_first(const T* from, size_t count, const T* end) {
  if (size_t(end - from) >= kLanes)
    return _mm256_and_ps(load_floats(from), _mm256_castsi256_ps(_mm256_cmpgt_epi32(splat(u32(count)), lane_numbers())));
  T padded[kLanes] = {};
  std::copy_n(from, count, padded);
  return load_floats(padded);
}

// The reference's order: value i goes into partial sum i % 32, and the halves of those are added until one is left.
template <class T>
void sum_rows(const T* values, size_t rows, size_t length, T* sums) {
  const T* const end = values + rows * length;
  for (size_t row = 0; row < rows; ++row, values += length) {
    __m256 partial[4] = {};
    size_t i = 0;
    for (; i + 4 * kLanes <= length; i += 4 * kLanes)
      for (size_t part = 0; part < 4; ++part)
        partial[part] = _mm256_add_ps(partial[part], load_floats(values + i + part * kLanes));
    for (size_t part = 0; part < 4; ++part, i += kLanes)
      if (i < length) partial[part] = _mm256_add_ps(partial[part], load_first(values + i, length - i, end));
    const __m256 eight = _mm256_add_ps(_mm256_add_ps(partial[0], partial[2]), _mm256_add_ps(partial[1], partial[3]));
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    const __m128 one = _mm_add_ss(two, _mm_movehdup_ps(two));
    if constexpr (std::is_same_v<T, float>)
      sums[row] = _mm_cvtss_f32(one);
    else
      sums[row] = u16(_mm_cvtsi128_si32(_mm_cvtps_ph(one, _MM_FROUND_TO_NEAREST_INT)));
  }
}

inline void sum_last_axis(const void* values, Type type, size_t rows, size_t length, void* sums) {
  if (type == Type::f32) return sum_rows(static_cast<const float*>(values), rows, length, static_cast<float*>(sums));
  sum_rows(static_cast<const u16*>(values), rows, length, static_cast<u16*>(sums));
}

template <class T>
void truncate_all(const T* values, size_t count, T* whole) {
  constexpr int kTowardZero = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_floats(whole + i, _mm256_round_ps(load_floats(values + i), kTowardZero));
  T rest[kLanes];
  store_floats(rest, _mm256_round_ps(load_first(values + i, count - i, values + count), kTowardZero));
  std::copy_n(rest, count - i, whole + i);
}

inline void truncate(const void* values, Type type, size_t count, void* whole) {
  if (type == Type::f32) return truncate_all(static_cast<const float*>(values), count, static_cast<float*>(whole));
  truncate_all(static_cast<const u16*>(values), count, static_cast<u16*>(whole));
}
