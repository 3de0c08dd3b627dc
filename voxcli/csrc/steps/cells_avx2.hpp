// The cell rule, eight points at a time.

constexpr size_t kLanes = 8;

VOXCLI_INLINE __m256i splat(u32 value) { return _mm256_set1_epi32(i32(value)); }
VOXCLI_INLINE void store(void* to, __m256i values) { _mm256_storeu_si256(static_cast<__m256i*>(to), values); }
VOXCLI_INLINE __m256i load(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
VOXCLI_INLINE u32 lane_mask(__m256i mask) { return u32(_mm256_movemask_ps(_mm256_castsi256_ps(mask))); }
VOXCLI_INLINE __m256i lane_numbers() { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }

// By mask: the numbers of the lanes whose bit is set, a byte each.
constexpr std::array<u64, 256> make_compactions() {
  std::array<u64, 256> table{};
  for (u32 mask = 0; mask < 256; ++mask)
    for (u32 lane = 0, filled = 0; lane < 8; ++lane)
      if (mask >> lane & 1) table[mask] |= u64(lane) << 8 * filled++;
  return table;
}
constexpr std::array<u64, 256> kCompactions = make_compactions();

// A byte into each lane.
VOXCLI_INLINE __m256i widen(const u64& bytes) {
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(&bytes)));
}

// Both loaders read four values from each row, so the table's last row is never theirs.
VOXCLI_INLINE void load_axes(const float* row, size_t stride, __m256 axes[3]) {
  __m256 pairs[4];
  for (size_t i = 0; i < 4; ++i)
    pairs[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(row + i * stride)),
                                    _mm_loadu_ps(row + (i + 4) * stride), 1);
  const __m256 xy01 = _mm256_unpacklo_ps(pairs[0], pairs[1]), xy23 = _mm256_unpacklo_ps(pairs[2], pairs[3]);
  const __m256 z01 = _mm256_unpackhi_ps(pairs[0], pairs[1]), z23 = _mm256_unpackhi_ps(pairs[2], pairs[3]);
  axes[0] = _mm256_shuffle_ps(xy01, xy23, 0x44);
  axes[1] = _mm256_shuffle_ps(xy01, xy23, 0xee);
  axes[2] = _mm256_shuffle_ps(z01, z23, 0x44);
}

VOXCLI_INLINE void load_axes(const double* row, size_t stride, __m256d axes[3]) {
  __m256d rows[4];
  for (size_t i = 0; i < 4; ++i) rows[i] = _mm256_loadu_pd(row + i * stride);
  const __m256d xz01 = _mm256_unpacklo_pd(rows[0], rows[1]), xz23 = _mm256_unpacklo_pd(rows[2], rows[3]);
  const __m256d y01 = _mm256_unpackhi_pd(rows[0], rows[1]), y23 = _mm256_unpackhi_pd(rows[2], rows[3]);
  axes[0] = _mm256_permute2f128_pd(xz01, xz23, 0x20);
  axes[1] = _mm256_permute2f128_pd(y01, y23, 0x20);
  axes[2] = _mm256_permute2f128_pd(xz01, xz23, 0x31);
}

// All ones in the lanes whose point has a NaN or an infinity.
VOXCLI_INLINE __m256 non_finite_lanes(const __m256 axes[3]) {
  const __m256 zero = _mm256_mul_ps(_mm256_mul_ps(_mm256_mul_ps(axes[0], _mm256_setzero_ps()), axes[1]), axes[2]);
  return _mm256_cmp_ps(zero, zero, _CMP_UNORD_Q);
}

VOXCLI_INLINE __m256d non_finite_lanes(const __m256d axes[3]) {
  const __m256d zero = _mm256_mul_pd(_mm256_mul_pd(_mm256_mul_pd(axes[0], _mm256_setzero_pd()), axes[1]), axes[2]);
  return _mm256_cmp_pd(zero, zero, _CMP_UNORD_Q);
}

struct EightCells {
  __m256i axes[3];
  __m256i inside;
  u32 non_finite;  // a bit a lane
};

template <class T>
class VectorCellRule {
 public:
  explicit VectorCellRule(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      size_[axis] = T(lattice.size[axis]);
      anchor_[axis] = T(lattice.anchor[axis]);
      offset_[axis] = lattice.offset[axis];
      shape_[axis] = lattice.shape[axis];
    }
  }

  // float32 goes through int32 before the offset is taken off, so the cells must be inside int32's range.
  bool applies() const {
    for (int axis = 0; axis < 3; ++axis)
      if (std::is_same_v<T, float> && (offset_[axis] <= -0x1p31 || offset_[axis] + shape_[axis] >= 0x1p31))
        return false;
    return true;
  }

  VOXCLI_INLINE EightCells locate(const T* row, size_t stride) const {
    EightCells cells;
    convert(row, stride, cells);
    // NaN and overflow convert to INT32_MIN, which ends up outside the shape like any negative cell.
    __m256i within = splat(~0u), negative = _mm256_setzero_si256();
    for (int axis = 0; axis < 3; ++axis) {
      within = _mm256_and_si256(within, _mm256_cmpgt_epi32(splat(shape_[axis]), cells.axes[axis]));
      negative = _mm256_or_si256(negative, cells.axes[axis]);
    }
    cells.inside = _mm256_andnot_si256(_mm256_srai_epi32(negative, 31), within);
    return cells;
  }

 private:
  VOXCLI_INLINE void convert(const float* row, size_t stride, EightCells& cells) const {
    __m256 axes[3];
    load_axes(row, stride, axes);
    cells.non_finite = u32(_mm256_movemask_ps(non_finite_lanes(axes)));
    for (int axis = 0; axis < 3; ++axis) {
      const __m256 moved = _mm256_sub_ps(axes[axis], _mm256_set1_ps(anchor_[axis]));
      const __m256 steps = _mm256_floor_ps(_mm256_div_ps(moved, _mm256_set1_ps(size_[axis])));
      cells.axes[axis] = _mm256_sub_epi32(_mm256_cvttps_epi32(steps), _mm256_set1_epi32(i32(offset_[axis])));
    }
  }

  VOXCLI_INLINE void convert(const double* row, size_t stride, EightCells& cells) const {
    __m128i halves[2][3];
    cells.non_finite = 0;
    for (int half = 0; half < 2; ++half) {
      __m256d axes[3];
      load_axes(row + 4 * half * stride, stride, axes);
      cells.non_finite |= u32(_mm256_movemask_pd(non_finite_lanes(axes))) << 4 * half;
      for (int axis = 0; axis < 3; ++axis) {
        const __m256d moved = _mm256_sub_pd(axes[axis], _mm256_set1_pd(anchor_[axis]));
        const __m256d steps = _mm256_floor_pd(_mm256_div_pd(moved, _mm256_set1_pd(size_[axis])));
        halves[half][axis] = _mm256_cvttpd_epi32(_mm256_sub_pd(steps, _mm256_set1_pd(offset_[axis])));
      }
    }
    for (int axis = 0; axis < 3; ++axis) cells.axes[axis] = _mm256_set_m128i(halves[1][axis], halves[0][axis]);
  }

  T size_[3], anchor_[3];
  double offset_[3];
  u32 shape_[3];
};

// KeyLayout::slice for eight cells. A vector shift by 32 or more gives zero.
VOXCLI_INLINE __m256i slice_keys(const KeyLayout& layout, const __m256i axes[3], int from) {
  __m256i keys = _mm256_setzero_si256();
  for (int axis = 0; axis < 3; ++axis) {
    const int left = layout.shift[axis] - from;
    const __m256i lowered = from ? _mm256_srlv_epi32(axes[axis], splat(u32(std::max(0, -left)))) : axes[axis];
    keys = _mm256_or_si256(keys, _mm256_sllv_epi32(lowered, splat(u32(std::max(0, left)))));
  }
  return keys;
}
