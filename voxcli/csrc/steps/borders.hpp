// Moves points that lie on a cell's border into the upper cell, by the rule in cells/borders.py.

class BorderRule {
 public:
  BorderRule(const Border& border) : border_(border), per_cell_(1 / border.size) {}

  // All bits if the value is near enough to a border that it may have to move, and else none.
  VOXCLI_INLINE u64 near_mask(double value) const { return away(value) * border_.size <= slack(value) ? ~u64(0) : 0; }

  void lift(size_t count, double* __restrict values) const {
    if (border_.pushes) {
      for (size_t i = 0; i < count; ++i) values[i] += slack(values[i]);
      return;
    }
    u64 any = 0;  // few points are on a border, so they are moved later and this loop vectorises
    for (size_t i = 0; i < count; ++i) any |= near_mask(values[i]);
    for (size_t i = 0; any && i < count; ++i) {
      const double value = values[i], above = (std::nearbyint(steps_to(value)) + 0.5) * border_.size + border_.anchor;
      values[i] = (away(value) < border_.near) & (near_mask(value) != 0) & (slack(value) < border_.size / 8) ? above : value;
    }
  }

 private:
  VOXCLI_INLINE double slack(double value) const { return std::abs(value) * border_.relative + border_.absolute; }
  VOXCLI_INLINE double steps_to(double value) const { return (value - border_.anchor) * per_cell_; }
  VOXCLI_INLINE double away(double value) const { return std::abs(steps_to(value) - std::nearbyint(steps_to(value))); }

  Border border_;
  double per_cell_;
};

using BorderRules = std::array<BorderRule, 3>;

// Whether the axes are the first three of four doubles, as in a posed scan.
inline bool are_rows_of_four(const Column xyz[3]) {
  bool all = reinterpret_cast<std::uintptr_t>(xyz[0].data) % sizeof(double) == 0;
  for (int axis = 0; axis < 3; ++axis)
    all &= xyz[axis].type == 'd' && !xyz[axis].scaled && xyz[axis].stride == 32 && xyz[axis].data == xyz[0].data + 8 * axis;
  return all;
}

// Writes such points as float32, in one loop. Returns false if some may have to move.
inline bool narrow_rows(const double* __restrict points, size_t count, const BorderRules rules, float* __restrict table) {
  u64 any = 0;
  for (size_t i = 0; i < count; ++i)
    for (size_t axis = 0; axis < 3; ++axis)
      any |= rules[axis].near_mask(points[4 * i + axis]), table[3 * i + axis] = float(points[4 * i + axis]);
  return !any;
}

template <class T>
void place_points(const Column xyz[3], const Border borders[3], size_t points, T* table) {
  constexpr size_t kFew = 128;  // so that the next ones can arrive from memory meanwhile
  const BorderRules rules{borders[0], borders[1], borders[2]};
  const bool may_only_narrow = are_rows_of_four(xyz) && !(borders[0].pushes || borders[1].pushes || borders[2].pushes);
  double block[3][kFew];
  for (size_t begin = 0; begin < points; begin += kFew) {
    const size_t count = std::min(kFew, points - begin);
    if constexpr (std::is_same_v<T, float>)
      if (may_only_narrow && narrow_rows(reinterpret_cast<const double*>(xyz[0].data) + 4 * begin, count, rules, table + 3 * begin)) continue;
    for (int axis = 0; axis < 3; ++axis) {
      read_block(xyz[axis], begin, count, block[axis]);
      // The axes are mostly in the same records, so each asks for a third of the next ones.
      const char* const next = xyz[axis].data + i64(begin) * xyz[axis].stride;
      for (size_t i = kFew + size_t(axis) * 2; i < 2 * kFew; i += 6) prefetch_past(next, i * size_t(xyz[axis].stride));
      rules[size_t(axis)].lift(count, block[axis]);
    }
    for (size_t i = 0; i < count; ++i)
      for (int axis = 0; axis < 3; ++axis) table[3 * (begin + i) + axis] = T(block[axis][i]);
  }
}

inline void places(const Column xyz[3], const Border borders[3], size_t points, Type type, void* table) {
  type == Type::f32 ? place_points(xyz, borders, points, static_cast<float*>(table))
                    : place_points(xyz, borders, points, static_cast<double*>(table));
}
