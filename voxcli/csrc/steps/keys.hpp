// The pass over the points: a key for each one inside the grid, or every point's cell.

// Vector stores may run this many values past the last one that counts.
constexpr size_t kSlack = 8;

struct Keyed {
  size_t kept = 0, non_finite = 0;
};

// For the points in [begin, end) that are inside, in order: the point's number, its key's lowest 32 bits and,
// if kWithTop, its highest 32.
template <class T, bool kWithTop>
Keyed make_keys(const Table& xyz, const Lattice& lattice, size_t begin, size_t end, u32* points, u32* lows,
                u32* tops) {
  const Rows<T> rows(xyz);
  const KeyLayout layout(lattice);
  size_t point = begin, kept = 0, non_finite = 0;
#ifdef VOXCLI_AVX2
  if (const VectorCellRule<T> rule(lattice); rule.applies()) {
    // The way from a point to its place is too long for the processor to overlap, so it is two loops.
    constexpr size_t kGroups = 32;
    __m256i low[kGroups], top[kGroups];
    u32 inside[kGroups];
    for (const size_t stop = std::min(end + 1, xyz.rows); point + kLanes < stop;) {
      const size_t groups = std::min(kGroups, (stop - 1 - point) / kLanes);
      for (size_t group = 0; group < groups; ++group) {
        const EightCells cells = rule.locate(rows[point + group * kLanes], rows.stride);
        low[group] = slice_keys(layout, cells.axes, 0);
        if constexpr (kWithTop) top[group] = slice_keys(layout, cells.axes, layout.below_top);
        inside[group] = lane_mask(cells.inside);
        non_finite += _mm_popcnt_u32(cells.non_finite);
      }
      for (size_t group = 0; group < groups; ++group, point += kLanes) {
        const __m256i front = widen(kCompactions[inside[group]]);
        store(points + kept, _mm256_add_epi32(front, splat(u32(point))));
        store(lows + kept, _mm256_permutevar8x32_epi32(low[group], front));
        if constexpr (kWithTop) store(tops + kept, _mm256_permutevar8x32_epi32(top[group], front));
        kept += _mm_popcnt_u32(inside[group]);
      }
    }
  }
#endif
  for (const CellRule<T> rule(lattice); point < end; ++point) {
    u32 cell[3];
    const bool inside = rule.locate(rows[point], cell);
    points[kept] = u32(point);
    lows[kept] = layout.slice(cell, 0);
    if constexpr (kWithTop) tops[kept] = layout.slice(cell, layout.below_top);
    kept += inside;
    non_finite += !is_finite(rows[point]);
  }
  return {kept, non_finite};
}

template <class T>
void write_cells(const Table& xyz, const Lattice& lattice, i32* zyx) {
  const Rows<T> rows(xyz);
  size_t point = 0;
#ifdef VOXCLI_AVX2
  if (const VectorCellRule<T> rule(lattice); rule.applies()) {
    for (; point + kLanes < xyz.rows; point += kLanes) {
      const EightCells cells = rule.locate(rows[point], rows.stride);
      const __m256i outside = _mm256_xor_si256(cells.inside, splat(~0u));
      // One rotation an axis puts every value in the lane it has in one of the three interleaved vectors.
      const auto spread = [&](int axis, __m256i lanes) {
        return _mm256_permutevar8x32_epi32(_mm256_or_si256(cells.axes[axis], outside), lanes);
      };
      const __m256i z = spread(2, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
      const __m256i y = spread(1, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
      const __m256i x = spread(0, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
      store(zyx + 3 * point, _mm256_blend_epi32(_mm256_blend_epi32(z, y, 0x92), x, 0x24));
      store(zyx + 3 * point + 8, _mm256_blend_epi32(_mm256_blend_epi32(x, z, 0x92), y, 0x24));
      store(zyx + 3 * point + 16, _mm256_blend_epi32(_mm256_blend_epi32(y, x, 0x92), z, 0x24));
    }
  }
#endif
  for (const CellRule<T> rule(lattice); point < xyz.rows; ++point) {
    u32 cell[3];
    const bool inside = rule.locate(rows[point], cell);
    for (int axis = 0; axis < 3; ++axis) zyx[3 * point + 2 - axis] = inside ? i32(cell[axis]) : -1;
  }
}

inline void dynamic_voxelize(const Table& xyz, const Lattice& lattice, i32* zyx) {
  with_type(xyz, [&](auto value) { write_cells<decltype(value)>(xyz, lattice, zyx); });
}
