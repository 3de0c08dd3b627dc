// Moves points that lie on a cell's border into the upper cell, by the rule in cells/borders.py.

inline void lift_block(const Border border, size_t count, double* values) {
  const auto slack = [=](double value) { return std::abs(value) * border.relative + border.absolute; };
  if (border.pushes) {
    for (size_t i = 0; i < count; ++i) values[i] += slack(values[i]);
    return;
  }
  const double per_cell = 1 / border.size;
  const auto steps_to = [=](double value) { return (value - border.anchor) * per_cell; };
  const auto away = [=](double value) { return std::abs(steps_to(value) - std::nearbyint(steps_to(value))); };
  u64 any = 0;  // few points are on a border, so they are moved later and this loop vectorises
  for (size_t i = 0; i < count; ++i) any |= away(values[i]) * border.size <= slack(values[i]) ? ~u64(0) : 0;
  for (size_t i = 0; any && i < count; ++i) {
    const double value = values[i], room = slack(value), above = (std::nearbyint(steps_to(value)) + 0.5) * border.size + border.anchor;
    values[i] = (away(value) < border.near) & (away(value) * border.size <= room) & (room < border.size / 8) ? above : value;
  }
}

template <class T>
void place_points(const Column xyz[3], const Border borders[3], size_t points, T* table) {
  constexpr size_t kFew = 128;  // so that the next ones can arrive from memory meanwhile
  double block[3][kFew];
  for (size_t begin = 0; begin < points; begin += kFew) {
    const size_t count = std::min(kFew, points - begin);
    for (int axis = 0; axis < 3; ++axis) {
      read_block(xyz[axis], begin, count, block[axis]);
      // The axes are mostly in the same records, so each asks for a third of the next ones.
      const char* const next = xyz[axis].data + i64(begin) * xyz[axis].stride;
      for (size_t i = kFew + size_t(axis) * 2; i < 2 * kFew; i += 6) prefetch_past(next, i * size_t(xyz[axis].stride));
      lift_block(borders[axis], count, block[axis]);
    }
    for (size_t i = 0; i < count; ++i)
      for (int axis = 0; axis < 3; ++axis) table[3 * (begin + i) + axis] = T(block[axis][i]);
  }
}

inline void places(const Column xyz[3], const Border borders[3], size_t points, Type type, void* table) {
  type == Type::f32 ? place_points(xyz, borders, points, static_cast<float*>(table))
                    : place_points(xyz, borders, points, static_cast<double*>(table));
}
