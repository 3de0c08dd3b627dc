// Occupancy: marks the cells that beams cross. backends/beams.py states the rule.
//
// A beam walks from cell to cell in whole numbers, a beam a lane. Neighbouring beams are mostly in the same cell,
// so only the lanes that differ from their neighbour go to the grid.

constexpr int kTickBits = 16;  // a cell is 2^16 ticks wide
constexpr i64 kTicks = i64(1) << kTickBits;
constexpr double kLongestBeam = 0x1p45;
constexpr i64 kLongestInLanes = i64(1) << 29;
constexpr u8 kFree = 1, kOccupied = 2;

// The lane operations that a walk needs, for one beam that 32 bits cannot hold.
VOXCLI_INLINE i64 below(i64 a, i64 b) { return -i64(a < b); }
VOXCLI_INLINE i64 negative(i64 a) { return -i64(a < 0); }
VOXCLI_INLINE i64 unless(i64 mask, i64 a) { return ~mask & a; }
VOXCLI_INLINE i64 add_if(i64 mask, i64 a, i64 b) { return a + (mask & b); }
VOXCLI_INLINE i64 subtract_if(i64 mask, i64 a, i64 b) { return a - (mask & b); }
VOXCLI_INLINE i64 smaller(i64 a, i64 b) { return std::min(a, b); }

template <class Number>
VOXCLI_INLINE Number constant(i64 value) {
  if constexpr (std::is_same_v<Number, Ints>)
    return splat(u32(value));
  else
    return value;
}

// (a * b - c * d + e) / kTicks, rounded down, and made odd unless it is exact. Steps change a lag by even numbers,
// so of the fraction it only matters whether there is any.
VOXCLI_INLINE i64 lag_of(i64 a, i64 b, i64 c, i64 d, i64 e) {
  const i64 ticks = i64(u64(a) * u64(b) - u64(c) * u64(d)) + e;
  return ticks >> kTickBits | i64((ticks & (kTicks - 1)) != 0);
}

// The same for `a` and `c` from 0 to kTicks, in halves that 32 bits hold.
VOXCLI_INLINE Ints lag_of(Ints a, Ints b, Ints c, Ints d, Ints e) {
  const Ints half = splat(kTicks - 1), first = a * (b & half), second = c * (d & half);
  const Ints rest = (first & half) - (second & half) + e;
  const Ints whole = a * high_half(b) - c * high_half(d) + (first >> kTickBits) - (second >> kTickBits) + high_half(rest);
  return whole | smaller(rest & half, splat(1));
}

// A beam in its first cell inside the grid. Triples are x, y, z.
template <class Number>
struct Aim {
  Number cell[3];
  Number sensor[3];  // in ticks from that cell's lowest corner
  Number way[3];     // from the sensor to the point, in ticks
  Number ahead[3];   // the point's cell less this one
};

template <class Number>
struct Walk {
  Walk() = default;

  VOXCLI_INLINE Walk(const Aim<Number>& aim, const i64 shape[3], const i64 strides[3]) : cell(constant<Number>(0)) {
    Number border[3], delay[3];
    for (int axis = 0; axis < 3; ++axis) {
      const auto down = negative(aim.way[axis]);
      const auto either = [down](Number upward, Number downward) { return add_if(down, unless(down, upward), downward); };
      const auto forward = [down](Number value) { return subtract_if(down, value, value + value); };
      const Number own = aim.cell[axis];
      border[axis] = either(constant<Number>(kTicks) - aim.sensor[axis], aim.sensor[axis]);
      // A border belongs to the cell above it, so going down, a beam crosses it an instant later than going up.
      delay[axis] = either(constant<Number>(0), constant<Number>(1));
      cell = cell + own * constant<Number>(strides[axis]);
      span[axis] = forward(aim.way[axis] + aim.way[axis]);
      stride[axis] = forward(constant<Number>(strides[axis]));
      left[axis] = smaller(forward(aim.ahead[axis]), either(constant<Number>(shape[axis] - 1) - own, own));
    }
    for (int axis = 0; axis < 3; ++axis) {
      const int next = (axis + 1) % 3;
      lag[axis] = lag_of(border[axis], span[next], border[next], span[axis], delay[axis] - delay[next]);
    }
  }

  // Crosses the nearest border, or all that are equally near. Returns the mask of the beams that have ended.
  VOXCLI_INLINE auto step() {
    const Number one = constant<Number>(1);
    decltype(negative(one)) crosses[3];
    for (int axis = 0; axis < 3; ++axis) {
      crosses[axis] = unless(negative(lag[(axis + 2) % 3]), below(lag[axis], one));
      cell = add_if(crosses[axis], cell, stride[axis]);
      left[axis] = subtract_if(crosses[axis], left[axis], one);
    }
    for (int axis = 0; axis < 3; ++axis) {
      const int next = (axis + 1) % 3;
      lag[axis] = subtract_if(crosses[next], add_if(crosses[axis], lag[axis], span[next]), span[axis]);
    }
    return negative(left[0] | left[1] | left[2]);
  }

  Number cell;       // its place in the grid
  Number lag[3];     // positive if the beam meets this axis's next border after the next axis's; zero at a tie
  Number span[3];    // twice the beam's extent in ticks
  Number stride[3];  // what a step adds to `cell`
  Number left[3];    // steps before the beam ends or leaves the grid
};

// floor(a * b / divisor) and whether it is exact. The estimate is off by at most one, so the remainder fits.
inline std::pair<i64, bool> scaled(i64 a, i64 b, i64 divisor) {
  const i64 estimate = i64(std::floor(double(a) * double(b) / double(divisor)));
  const i64 rest = i64(u64(a) * u64(b) - u64(estimate) * u64(divisor));
  return {estimate + (rest >= divisor) - (rest < 0), rest % divisor == 0};
}

template <class T>
class BeamRule {
 public:
  explicit BeamRule(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      size_[axis] = T(lattice.size[axis]);
      anchor_[axis] = T(lattice.anchor[axis]);
      offset_[axis] = lattice.offset[axis] * kTicks;
      shape_[axis] = lattice.shape[axis];
      stride_[axis] = axis ? stride_[axis - 1] * shape_[axis - 1] : 1;
    }
  }

  i64 cells() const { return stride_[2] * shape_[2]; }

  template <class Number>
  VOXCLI_INLINE Walk<Number> walk(const Aim<Number>& aim) const { return {aim, shape_, stride_}; }

  // For a finite point. False if the beam has no cell inside the grid.
  VOXCLI_INLINE bool take_aim(const i64* sensor, const T* point, Aim<i64>& aim) const {
    double ticks[3], longest = 0;
    for (int axis = 0; axis < 3; ++axis) {
      ticks[axis] = in_ticks((point[axis] - anchor_[axis]) / size_[axis], axis) - double(sensor[axis]);
      longest = std::max(longest, std::abs(ticks[axis]));
    }
    if (longest > kLongestBeam) shorten(sensor, point, ticks);
    for (int axis = 0; axis < 3; ++axis) aim.way[axis] = i64(ticks[axis]), aim.cell[axis] = sensor[axis] >> kTickBits;
    if (!inside(aim.cell) && !enter(sensor, aim.way, aim.cell)) return false;
    for (int axis = 0; axis < 3; ++axis) {
      aim.sensor[axis] = sensor[axis] - aim.cell[axis] * kTicks;
      aim.ahead[axis] = (aim.sensor[axis] + aim.way[axis]) >> kTickBits;
    }
    return true;
  }

  // The same for a point in each lane. False unless the sensor is inside, and all points are finite and near it.
  VOXCLI_INLINE bool take_aim(const i64* sensor, const T* points, size_t stride, Aim<Ints>& aim) const {
    constexpr T kNear = (kLongestInLanes >> kTickBits) - 2;
    const i64 cell[3] = {sensor[0] >> kTickBits, sensor[1] >> kTickBits, sensor[2] >> kTickBits};
    if (!inside(cell)) return false;
    decltype(spread(T())) axes[3];
    load_axes(points, stride, axes);
    u32 near = kAllLanes;
    for (int axis = 0; axis < 3; ++axis) {
      const double offset = offset_[axis] / kTicks;
      const T own = T(offset + double(cell[axis]));
      if (own - offset != double(cell[axis])) return false;
      // Cells and ticks are taken apart, since a float holds each exactly but not their sum.
      const auto ticks = round_down((axes[axis] - spread(anchor_[axis])) / spread(size_[axis]) * spread(T(kTicks)));
      const auto cells = round_down(ticks * spread(T(1) / kTicks)), ahead = cells - spread(own);
      near &= lanes_of(within(ahead, spread(-kNear), spread(kNear)));
      aim.cell[axis] = splat(u32(cell[axis]));
      aim.sensor[axis] = splat(u32(sensor[axis] & (kTicks - 1)));
      aim.ahead[axis] = to_ints(ahead);
      aim.way[axis] = (aim.ahead[axis] << kTickBits) + to_ints(ticks - cells * spread(T(kTicks))) - aim.sensor[axis];
    }
    return near == kAllLanes;
  }

 private:
  VOXCLI_INLINE double in_ticks(double cells, int axis) const { return std::floor(cells * kTicks) - offset_[axis]; }

  VOXCLI_INLINE bool inside(const i64 cell[3]) const {
    return (u64(cell[0]) < u64(shape_[0])) & (u64(cell[1]) < u64(shape_[1])) & (u64(cell[2]) < u64(shape_[2]));
  }

  void shorten(const i64* sensor, const T* point, double ticks[3]) const {
    double longest = 0;
    for (int axis = 0; axis < 3; ++axis) {
      double cells = (point[axis] - anchor_[axis]) / size_[axis];
      if (std::isinf(cells)) cells = (double(point[axis]) - anchor_[axis]) / size_[axis];
      ticks[axis] = in_ticks(std::clamp(cells, -1e300, 1e300), axis) - double(sensor[axis]);
      longest = std::max(longest, std::abs(ticks[axis]));
    }
    for (int axis = 0; axis < 3; ++axis)
      ticks[axis] = std::copysign(std::ceil(std::abs(ticks[axis]) * (kLongestBeam / longest)), ticks[axis]);
  }

  // Jumps to where the beam has come within the grid's span on each axis in turn.
  bool enter(const i64* sensor, const i64 way[3], i64 cell[3]) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (u64(cell[axis]) < u64(shape_[axis])) continue;
      const bool down = cell[axis] > 0;
      const i64 last = (sensor[axis] + way[axis]) >> kTickBits;
      if (down ? last >= shape_[axis] : last < 0) return false;
      const i64 distance = down ? sensor[axis] - shape_[axis] * kTicks : -sensor[axis];
      for (int other = 0; other < 3; ++other) {
        const auto [moved, exact] = scaled(way[other], distance, std::abs(way[axis]));
        cell[other] = (sensor[other] + moved - (down && exact && way[other] < 0)) >> kTickBits;
      }
    }
    return inside(cell);
  }

  T size_[3], anchor_[3];
  double offset_[3];
  i64 shape_[3], stride_[3];
};

// Threads share the grid, but all that write to a cell at one time write the same.
static_assert(sizeof(std::atomic<u8>) == 1);

// Most cells are known already. Leaving those alone keeps threads from taking lines of the cache from each other.
template <class Place>
VOXCLI_INLINE void mark_free(std::atomic<u8>* state, Place* cells, size_t count) {
  size_t unknown = 0;
  staged(count, [=](size_t i) { return std::pair(cells[i], state[cells[i]].load(std::memory_order_relaxed)); },
         [&](size_t, std::pair<Place, u8> seen) {
           cells[unknown] = seen.first;
           unknown += seen.second == 0;
         });
  staged(unknown, [=](size_t i) { return cells[i]; },
         [=](size_t, Place cell) { state[cell].store(kFree, std::memory_order_relaxed); });
}

// Takes walks a lane each, and frees their cells.
class Walker {
 public:
  explicit Walker(std::atomic<u8>* state) : state_(state) {}

  VOXCLI_INLINE void take(Walk<Ints> walk) {
    size_t filled = filled_;
    Mask ended = negative(splat(0));
    do {
      if (filled >= kCells) mark_free(state_, cells_, std::exchange(filled, 0));
      const Ints cells = unless(ended, walk.cell + splat(1));
      const u32 fresh = lanes_of(repeats(cells) | ended) ^ kAllLanes;
      store(cells_ + filled, compress(walk.cell, fresh));
      filled += count_lanes(fresh);
      ended = walk.step();
    } while (lanes_of(ended) != kAllLanes);
    filled_ = filled;
  }

  // It waits until there are enough for all lanes.
  void add(const Walk<i64>& walk) {
    waiting_[0][count_] = u32(walk.cell);
    for (int axis = 0; axis < 3; ++axis) {
      waiting_[1 + axis][count_] = u32(walk.lag[axis]);
      waiting_[4 + axis][count_] = u32(walk.span[axis]);
      waiting_[7 + axis][count_] = u32(walk.stride[axis]);
      waiting_[10 + axis][count_] = u32(walk.left[axis]);
    }
    if (++count_ == kBatch) take_waiting();
  }

  void finish() {
    take_waiting();
    mark_free(state_, cells_, std::exchange(filled_, 0));
  }

 private:
  static constexpr size_t kBatch = 64, kCells = 1024;

  void take_waiting() {
    for (; count_ % kLanes; ++count_)
      for (auto& row : waiting_) row[count_] = row[count_ - 1];
    for (size_t first = 0; first < count_; first += kLanes) {
      Walk<Ints> walk;
      walk.cell = load(waiting_[0] + first);
      for (int axis = 0; axis < 3; ++axis) {
        walk.lag[axis] = load(waiting_[1 + axis] + first);
        walk.span[axis] = load(waiting_[4 + axis] + first);
        walk.stride[axis] = load(waiting_[7 + axis] + first);
        walk.left[axis] = load(waiting_[10 + axis] + first);
      }
      take(walk);
    }
    count_ = 0;
  }

  std::atomic<u8>* state_;
  u32 waiting_[13][kBatch], cells_[kCells + kLanes];
  size_t count_ = 0, filled_ = 0;
};

// Returns how many of the points are not finite.
template <class T>
size_t free_cells(const Beams& beams, const Lattice& lattice, size_t begin, size_t end, std::atomic<u8>* state) {
  const Rows<T> rows(beams.xyz);
  const BeamRule<T> rule(lattice);
  const bool fits_lanes = rule.cells() < i64(1) << 31;
  const auto sensor_of = [&](size_t point) { return beams.sensors + (beams.which ? 3 * size_t(beams.which[point]) : 0); };
  const auto have_one_sensor = [&](size_t first) {
    return !beams.which || std::equal(beams.which + first + 1, beams.which + first + kLanes, beams.which + first);
  };
  Walker walker(state);
  size_t non_finite = 0;
  for (size_t first = begin; first < end; first += kLanes) {
    Aim<Ints> aims;
    if (fits_lanes && first + kLanes <= std::min(end, beams.xyz.rows - 1) && have_one_sensor(first) &&
        rule.take_aim(sensor_of(first), rows[first], rows.stride, aims)) {
      walker.take(rule.walk(aims));
      continue;
    }
    for (size_t point = first; point < std::min(end, first + kLanes); ++point) {
      Aim<i64> aim;
      const bool has_beam = is_finite(rows[point]);
      non_finite += !has_beam;
      if (!has_beam || !rule.take_aim(sensor_of(point), rows[point], aim)) continue;
      Walk<i64> walk = rule.walk(aim);
      if (fits_lanes && (walk.span[0] | walk.span[1] | walk.span[2]) < 2 * kLongestInLanes)
        walker.add(walk);
      else
        do mark_free(state, &walk.cell, 1);
        while (!walk.step());
    }
  }
  walker.finish();
  return non_finite;
}

// Returns how many of the points are inside.
template <class T>
size_t occupy_cells(const Table& xyz, const Lattice& lattice, size_t begin, size_t end, std::atomic<u8>* state) {
  constexpr size_t kBatch = 512;
  const LaneCellRule<T> rule(lattice);
  size_t inside = 0;
  for (; begin < end; begin += kBatch) {
    const size_t count = std::min(kBatch, end - begin);
    i32 zyx[3 * kBatch];
    write_cells<T>({Rows<T>(xyz)[begin], xyz.type, count, 3, xyz.stride}, rule, zyx);
    for (const i32* cell = zyx; cell < zyx + 3 * count; cell += 3) {
      if (cell[0] < 0) continue;
      const size_t row = size_t(cell[0]) * lattice.shape[1] + size_t(cell[1]);
      state[row * lattice.shape[0] + size_t(cell[2])].store(kOccupied, std::memory_order_relaxed);
      ++inside;
    }
  }
  return inside;
}

inline Tally trace_beams(const Beams& beams, const Lattice& lattice, int threads, u8* grid) {
  constexpr size_t kSlice = 2048;
  auto* const state = reinterpret_cast<std::atomic<u8>*>(grid);
  const size_t points = beams.xyz.rows, slices = (points + kSlice - 1) / kSlice;
  std::atomic<size_t> non_finite{0}, inside{0};
  with_type(beams.xyz, [&](auto value) {
    using T = decltype(value);
    // One after the other, so that no thread frees a cell while another occupies it.
    parallel_apart(beams.hits ? slices : 0, size_t(threads), [&](size_t slice) {
      inside += occupy_cells<T>(beams.xyz, lattice, slice * kSlice, std::min(points, (slice + 1) * kSlice), state);
    });
    parallel_apart(slices, size_t(threads), [&](size_t slice) {
      non_finite += free_cells<T>(beams, lattice, slice * kSlice, std::min(points, (slice + 1) * kSlice), state);
    });
  });
  Tally tally;
  tally.non_finite = non_finite;
  tally.out_of_range = points - non_finite - inside;
  return tally;
}
