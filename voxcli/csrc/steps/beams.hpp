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
VOXCLI_INLINE i64 positive(i64 a) { return -i64(a > 0); }
VOXCLI_INLINE i64 negative(i64 a) { return -i64(a < 0); }
VOXCLI_INLINE i64 unless(i64 mask, i64 a) { return ~mask & a; }

template <class Number>
struct Walk {
  // Crosses the nearest border, or all that are equally near. Returns the mask of the beams that have ended.
  VOXCLI_INLINE Number step(Number one) {
    Number waits[3];
    for (int axis = 0; axis < 3; ++axis) {
      waits[axis] = positive(lag[axis]) | negative(lag[(axis + 2) % 3]);
      cell = cell + unless(waits[axis], stride[axis]);
      left[axis] = left[axis] - unless(waits[axis], one);
    }
    for (int axis = 0; axis < 3; ++axis) {
      const int next = (axis + 1) % 3;
      lag[axis] = lag[axis] + (unless(waits[axis], span[next]) - unless(waits[next], span[axis]));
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

  // The way from the sensor to a finite point, in ticks.
  VOXCLI_INLINE void aim(const i64* sensor, const T* point, i64 way[3]) const {
    double ticks[3], longest = 0;
    for (int axis = 0; axis < 3; ++axis) {
      ticks[axis] = in_ticks((point[axis] - anchor_[axis]) / size_[axis], axis) - double(sensor[axis]);
      longest = std::max(longest, std::abs(ticks[axis]));
    }
    if (longest > kLongestBeam) shorten(sensor, point, ticks);
    for (int axis = 0; axis < 3; ++axis) way[axis] = i64(ticks[axis]);
  }

  // Puts the walk in the beam's first cell inside the grid. False if it has none.
  VOXCLI_INLINE bool start(const i64* sensor, const i64 way[3], Walk<i64>& walk) const {
    i64 cell[3], border[3], extent[3];
    for (int axis = 0; axis < 3; ++axis) cell[axis] = sensor[axis] >> kTickBits;
    if (!inside(cell) && !enter(sensor, way, cell)) return false;
    walk.cell = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const i64 back = negative(way[axis]);
      const auto forward = [back](i64 value) { return (value ^ back) - back; };
      const i64 last = std::clamp<i64>((sensor[axis] + way[axis]) >> kTickBits, 0, shape_[axis] - 1);
      extent[axis] = forward(way[axis]);
      border[axis] = forward((cell[axis] + 1 + back) * kTicks - sensor[axis]);
      walk.cell += cell[axis] * stride_[axis];
      walk.span[axis] = 2 * extent[axis];
      walk.stride[axis] = forward(stride_[axis]);
      walk.left[axis] = forward(last - cell[axis]);
    }
    for (int axis = 0; axis < 3; ++axis) {
      const int next = (axis + 1) % 3;
      // A border belongs to the cell above it, so going down, a beam crosses it an instant later than going up.
      const i64 lag = 2 * i64(u64(border[axis]) * u64(extent[next]) - u64(border[next]) * u64(extent[axis])) +
                      (way[axis] < 0) - (way[next] < 0);
      // Steps change it by whole cells, so of the ticks it only matters whether there are any.
      walk.lag[axis] = lag >> kTickBits | i64((lag & (kTicks - 1)) != 0);
    }
    return true;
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

// Gathers walks, and takes them a lane each.
class Walker {
 public:
  explicit Walker(std::atomic<u8>* state) : state_(state) {}

  VOXCLI_INLINE void add(const Walk<i64>& walk) {
    waiting_[0][count_] = u32(walk.cell);
    for (int axis = 0; axis < 3; ++axis) {
      waiting_[1 + axis][count_] = u32(walk.lag[axis]);
      waiting_[4 + axis][count_] = u32(walk.span[axis]);
      waiting_[7 + axis][count_] = u32(walk.stride[axis]);
      waiting_[10 + axis][count_] = u32(walk.left[axis]);
    }
    if (++count_ == kBatch) finish();
  }

  void finish() {
    for (; count_ % kLanes; ++count_)
      for (auto& row : waiting_) row[count_] = row[count_ - 1];
    for (size_t first = 0; first < count_; first += kLanes) take(first);
    count_ = 0;
  }

 private:
  static constexpr size_t kBatch = 64, kCells = 1024;

  void take(size_t first) {
    Walk<Ints> walk;
    walk.cell = load(waiting_[0] + first);
    for (int axis = 0; axis < 3; ++axis) {
      walk.lag[axis] = load(waiting_[1 + axis] + first);
      walk.span[axis] = load(waiting_[4 + axis] + first);
      walk.stride[axis] = load(waiting_[7 + axis] + first);
      walk.left[axis] = load(waiting_[10 + axis] + first);
    }
    std::atomic<u8>* const state = state_;
    Ints ended = splat(0);
    while (lanes_of(ended) != kAllLanes) {
      u32 cells[kCells + kLanes];
      size_t filled = 0;
      do {
        const u32 fresh = lanes_of(repeats(walk.cell | ended) | ended) ^ kAllLanes;
        store(cells + filled, compress(walk.cell, fresh));
        filled += count_lanes(fresh);
        ended = walk.step(splat(1));
      } while (lanes_of(ended) != kAllLanes && filled < kCells);
      mark_free(state, cells, filled);
    }
  }

  std::atomic<u8>* state_;
  u32 waiting_[13][kBatch];
  size_t count_ = 0;
};

// Returns how many of the points are not finite.
template <class T>
size_t free_cells(const Beams& beams, const Lattice& lattice, size_t begin, size_t end, std::atomic<u8>* state) {
  const Rows<T> rows(beams.xyz);
  const BeamRule<T> rule(lattice);
  const i64 widest = rule.cells() < i64(1) << 31 ? 2 * kLongestInLanes : 0;
  Walker walker(state);
  size_t non_finite = 0;
  for (size_t point = begin; point < end; ++point) {
    if (!is_finite(rows[point])) {
      ++non_finite;
      continue;
    }
    const i64* const sensor = beams.sensors + (beams.which ? 3 * size_t(beams.which[point]) : 0);
    i64 way[3];
    Walk<i64> walk;
    rule.aim(sensor, rows[point], way);
    if (!rule.start(sensor, way, walk)) continue;
    if ((walk.span[0] | walk.span[1] | walk.span[2]) < widest)
      walker.add(walk);
    else
      do mark_free(state, &walk.cell, 1);
      while (!walk.step(1));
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
