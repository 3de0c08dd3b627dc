// Moves points that lie on a cell's border into the upper cell, by the rule in cells/borders.py.

inline void lift_block(const Border border, size_t count, double* values) {
  const auto slack = [=](double value) { return std::abs(value) * border.relative + border.absolute; };
  if (border.pushes) {
    for (size_t i = 0; i < count; ++i) values[i] += slack(values[i]);
    return;
  }
  const double per_cell = 1 / border.size;
  u64 lifted[kBlock], any = 0;  // few points are, so they are moved later and this loop vectorises
  for (size_t i = 0; i < count; ++i) {
    const double steps = (values[i] - border.anchor) * per_cell;
    const double away = std::abs(steps - std::nearbyint(steps)), room = slack(values[i]);
    const bool on_border = (away < border.near) & (away * border.size <= room) & (room < border.size / 8);
    lifted[i] = on_border;
    any |= on_border;
  }
  for (size_t i = 0; any && i < count; ++i)
    if (lifted[i]) values[i] = (std::nearbyint((values[i] - border.anchor) * per_cell) + 0.5) * border.size + border.anchor;
}

template <class T>
void place_points(const Column xyz[3], const Border borders[3], size_t points, T* table) {
  double block[3][kBlock];
  for (size_t begin = 0; begin < points; begin += kBlock) {
    const size_t count = std::min(kBlock, points - begin);
    for (int axis = 0; axis < 3; ++axis) {
      read_block(xyz[axis], begin, count, block[axis]);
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
