// The pass over the points: a key for each one inside the grid, or every point's cell.

// Vector stores may run this many values past the last one that counts.
constexpr size_t kSlack = kLanes;

struct Keyed {
  size_t kept = 0, non_finite = 0;
};

// For the points in [begin, end) that are inside, in order: the point's number, its key's lowest 32 bits and,
// if kWithTop, its highest 32.
template <class T, bool kWithTop>
Keyed make_keys(const Table& xyz, const LaneCellRule<T> rule, const KeyLayout layout, size_t begin, size_t end,
                u32* points, u32* lows, u32* tops) {
  const Rows<T> rows(xyz);
  const size_t ahead = std::min<size_t>(256 * rows.stride * sizeof(T), 32 * rows.stride * sizeof(T) + 4096);
  size_t point = begin, kept = 0, non_finite = 0;
  for (const size_t stop = std::min(end + 1, xyz.rows); rule.applies() && point + kLanes < stop; point += kLanes) {
    typename LaneCellRule<T>::Real axes[3];
    for (size_t lane = 0; lane < kLanes; lane += 4) prefetch_past(rows[point + lane], ahead);
    load_axes(rows[point], rows.stride, axes);
    // These branches are easy to foresee, since a scanner stays inside or outside the grid for long.
    const u32 inside = lanes_of(rule.inside(axes));
    if (inside != kAllLanes) {
      non_finite += count_lanes(lanes_of(non_finite_lanes<T>(axes)));
      if (!inside) continue;
    }
    Ints cells[3];
    rule.locate_lanes(axes, cells);
    const auto put = [&](u32* to, Ints values) { store(to + kept, inside == kAllLanes ? values : compress(values, inside)); };
    put(points, lane_numbers() + splat(u32(point)));
    put(lows, layout.slice(cells, 0));
    if constexpr (kWithTop) put(tops, layout.slice(cells, layout.below_top));
    kept += count_lanes(inside);
  }
  for (; point < end; ++point) {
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
void write_cells(const Table& xyz, const LaneCellRule<T> rule, i32* zyx) {
  const Rows<T> rows(xyz);
  size_t point = 0;
  for (const size_t count = xyz.rows; rule.applies() && point + kLanes < count; point += kLanes) {
    typename LaneCellRule<T>::Real axes[3];
    Ints cells[3];
    load_axes(rows[point], rows.stride, axes);
    rule.locate_lanes(axes, cells);
    const Ints outside = unless(rule.inside(axes), splat(~0u));
    store_triples(zyx + 3 * point, cells[2] | outside, cells[1] | outside, cells[0] | outside);
  }
  for (; point < xyz.rows; ++point) {
    u32 cell[3];
    const bool inside = rule.locate(rows[point], cell);
    for (int axis = 0; axis < 3; ++axis) zyx[3 * point + 2 - axis] = inside ? i32(cell[axis]) : -1;
  }
}

inline void dynamic_voxelize(const Table& xyz, const Lattice& lattice, i32* zyx) {
  with_type(xyz, [&](auto value) { write_cells(xyz, LaneCellRule<decltype(value)>(lattice), zyx); });
}
