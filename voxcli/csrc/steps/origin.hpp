// The quick search for missed returns, for steps/missed_returns.py.

// False only if no float32 point is at 0,0,0. A subnormal number may count as 0.
inline bool may_have_origin(const Table& xyz) {
  constexpr float kLeast = std::numeric_limits<float>::min();
  const Rows<float> rows(xyz);
  size_t point = 0;
  for (; point + kLanes < xyz.rows; point += kLanes) {
    Floats axes[3];
    load_axes(rows[point], rows.stride, axes);
    const auto is_zero = [&](int axis) { return within(axes[axis], spread(0.0f), spread(kLeast)); };
    if (lanes_of(is_zero(0) & is_zero(1) & is_zero(2))) return true;
  }
  for (; point < xyz.rows; ++point)
    if (rows[point][0] == 0 && rows[point][1] == 0 && rows[point][2] == 0) return true;
  return false;
}
