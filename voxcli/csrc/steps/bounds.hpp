// The bounds of the finite points, to which a grid with no range is fitted.

struct Box {
  void include(int axis, double lowest, double highest) {
    low[axis] = std::min(low[axis], lowest);
    high[axis] = std::max(high[axis], highest);
  }
  double low[3] = {kInfinity, kInfinity, kInfinity}, high[3] = {-kInfinity, -kInfinity, -kInfinity};
};

template <class T>
Box bounds_of(const Table& xyz, size_t point, size_t end) {
  const Rows<T> rows(xyz);
  Box box;
  if constexpr (std::is_same_v<T, float>) {
    Floats low[3], high[3];
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = spread(float(kInfinity));
      high[axis] = spread(-float(kInfinity));
    }
    for (; point + kLanes < end; point += kLanes) {
      Floats axes[3];
      load_axes(rows[point], rows.stride, axes);
      const Mask spoiled = non_finite_lanes<T>(axes);
      for (int axis = 0; axis < 3; ++axis) {
        low[axis] = lower(blank(spoiled, axes[axis]), low[axis]);
        high[axis] = higher(blank(spoiled, axes[axis]), high[axis]);
      }
    }
    for (int axis = 0; axis < 3; ++axis) {
      float lows[kLanes], highs[kLanes];
      store_floats(lows, low[axis]);
      store_floats(highs, high[axis]);
      for (size_t lane = 0; lane < kLanes; ++lane) box.include(axis, lows[lane], highs[lane]);
    }
  }
  const auto include = [&](size_t one) {
    if (is_finite(rows[one]))
      for (int axis = 0; axis < 3; ++axis) box.include(axis, rows[one][axis], rows[one][axis]);
  };
  if constexpr (std::is_same_v<T, double>) {
    for (; point + kLanes < end; point += kLanes) {  // most lie within the bounds so far
      Doubles axes[3];
      load_axes(rows[point], rows.stride, axes);
      const auto holds = [&](int axis) { return within(axes[axis], spread(box.low[axis]), spread(box.high[axis])); };
      if (lanes_of(holds(0) & holds(1) & holds(2)) != kAllLanes)
        for (size_t lane = 0; lane < kLanes; ++lane) include(point + lane);
    }
  }
  for (; point < end; ++point) include(point);
  return box;
}

inline void bounds(const Table& xyz, int threads, double low[3], double high[3]) {
  constexpr size_t kSlice = 1 << 19;
  std::vector<Box> slices((xyz.rows + kSlice - 1) / kSlice);
  parallel_for(slices.size(), size_t(threads), [&](size_t slice, size_t) {
    const size_t begin = slice * kSlice, end = std::min(begin + kSlice, xyz.rows);
    slices[slice] = with_type(xyz, [&](auto value) { return bounds_of<decltype(value)>(xyz, begin, end); });
  });
  Box whole;
  for (int axis = 0; axis < 3; ++axis) {
    for (const Box& slice : slices) whole.include(axis, slice.low[axis], slice.high[axis]);
    low[axis] = whole.low[axis] + 0.0;  // never -0.0
    high[axis] = whole.high[axis] + 0.0;
  }
}
