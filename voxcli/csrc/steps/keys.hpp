// The pass over the points: a key for each one inside the grid, or every point's cell.

// Vector stores may run this many values past the last one that counts.
constexpr size_t kSlack = kLanes;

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
  if (const LaneCellRule<T> rule(lattice); rule.applies()) {
    // The way from a point to its place is too long for the processor to overlap, so it is two loops.
    constexpr size_t kGroups = 32;
    Ints low[kGroups], top[kGroups];
    u32 inside[kGroups];
    for (const size_t stop = std::min(end + 1, xyz.rows); point + kLanes < stop;) {
      const size_t groups = std::min(kGroups, (stop - 1 - point) / kLanes);
      for (size_t group = 0; group < groups; ++group) {
        const LaneCells cells = rule.locate(rows[point + group * kLanes], rows.stride);
        low[group] = layout.slice(cells.axes, 0);
        if constexpr (kWithTop) top[group] = layout.slice(cells.axes, layout.below_top);
        inside[group] = lanes_of(cells.inside);
        non_finite += count_lanes(lanes_of(cells.non_finite));
      }
      for (size_t group = 0; group < groups; ++group, point += kLanes) {
        const u32 lanes = inside[group];
        store(points + kept, compress(lane_numbers() + splat(u32(point)), lanes));
        store(lows + kept, compress(low[group], lanes));
        if constexpr (kWithTop) store(tops + kept, compress(top[group], lanes));
        kept += count_lanes(lanes);
      }
    }
  }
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
  if (const LaneCellRule<T> rule(lattice); rule.applies()) {
    for (; point + kLanes < xyz.rows; point += kLanes) {
      const LaneCells cells = rule.locate(rows[point], rows.stride);
      const Ints outside = unless(cells.inside, splat(~0u));
      store_triples(zyx + 3 * point, cells.axes[2] | outside, cells.axes[1] | outside, cells.axes[0] | outside);
    }
  }
  for (const CellRule<T> rule(lattice); point < xyz.rows; ++point) {
    u32 cell[3];
    const bool inside = rule.locate(rows[point], cell);
    for (int axis = 0; axis < 3; ++axis) zyx[3 * point + 2 - axis] = inside ? i32(cell[axis]) : -1;
  }
}

inline void dynamic_voxelize(const Table& xyz, const Lattice& lattice, i32* zyx) {
  with_type(xyz, [&](auto value) { write_cells<decltype(value)>(xyz, lattice, zyx); });
}
