// The sum_last_axis and trunc operators. A u16 holds a float16.

// The first `count` values, then zeros. It reads nothing at or past `end`.
template <class T>
VOXCLI_INLINE Floats load_first(const T* from, size_t count, const T* end) {
  if (size_t(end - from) >= kLanes) return below(lane_numbers(), splat(u32(count))) & load_floats(from);
  T padded[kLanes] = {};
  std::copy_n(from, count, padded);
  return load_floats(padded);
}

// Halves `kParts` vectors until one is left, spelled out at compile time so that they stay in registers.
template <size_t kStep, size_t kParts>
VOXCLI_INLINE Floats add_parts(const Floats* parts) {
  if constexpr (kStep == kParts)
    return parts[0];
  else
    return add_parts<2 * kStep, kParts>(parts) + add_parts<2 * kStep, kParts>(parts + kStep);
}

// The reference's order: value i goes into partial sum i % 32, and the halves of those are added until one is left.
template <class T>
void sum_rows(const T* values, size_t rows, size_t length, T* sums) {
  constexpr size_t kParts = 32 / kLanes;
  const T* const end = values + rows * length;
  for (size_t row = 0; row < rows; ++row, values += length) {
    Floats partial[kParts];
    for (Floats& part : partial) part = spread(0.0f);
    size_t i = 0;
    for (; i + 32 <= length; i += 32)
      for (size_t part = 0; part < kParts; ++part) partial[part] = partial[part] + load_floats(values + i + part * kLanes);
    for (size_t part = 0; part < kParts; ++part, i += kLanes)
      if (i < length) partial[part] = partial[part] + load_first(values + i, length - i, end);
    T total[kLanes];
    store_floats(total, add_halves(add_parts<1, kParts>(partial)));
    sums[row] = total[0];
  }
}

inline void sum_last_axis(const void* values, Type type, size_t rows, size_t length, void* sums) {
  if (type == Type::f32) return sum_rows(static_cast<const float*>(values), rows, length, static_cast<float*>(sums));
  sum_rows(static_cast<const u16*>(values), rows, length, static_cast<u16*>(sums));
}

template <class T>
void truncate_all(const T* values, size_t count, T* whole) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_floats(whole + i, round_to_zero(load_floats(values + i)));
  T rest[kLanes];
  store_floats(rest, round_to_zero(load_first(values + i, count - i, values + count)));
  std::copy_n(rest, count - i, whole + i);
}

inline void truncate(const void* values, Type type, size_t count, void* whole) {
  if (type == Type::f32) return truncate_all(static_cast<const float*>(values), count, static_cast<float*>(whole));
  truncate_all(static_cast<const u16*>(values), count, static_cast<u16*>(whole));
}
