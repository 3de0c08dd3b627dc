// The steps before the cells, in one pass over a scan. Each gives the same bits as its module in voxcli/steps/.
// The loops are plain, over a block's columns, for the compiler to vectorise.

constexpr size_t kPrepared = 256;

struct PreparedBlock {
  size_t count;
  float stored[3][kPrepared];
  double moved[3][kPrepared];
  u32 kept[kPrepared];  // 1 or 0

  // Returns how many more points are dropped.
  template <class Test>
  VOXCLI_INLINE size_t keep_if(Test passes) {
    u32 dropped = 0;
    for (size_t i = 0; i < count; ++i) {
      const u32 stays = kept[i] & u32(passes(i));
      dropped += kept[i] - stays;
      kept[i] = stays;
    }
    return dropped;
  }
};

template <class T>
VOXCLI_INLINE T affine(const T* row, T x, T y, T z) { return ((row[0] * x + row[1] * y) + row[2] * z) + row[3]; }

// One row of a float32 matrix product, rounded as a BLAS with fused multiply-add rounds it.
VOXCLI_INLINE float chained(const float* row, float x, float y, float z) {
  return std::fma(row[2], z, std::fma(row[1], y, row[0] * x)) + row[3];
}

size_t keep_in_view(PreparedBlock& block, const Steps& steps) {
  const float *xs = block.stored[0], *ys = block.stored[1], *zs = block.stored[2];
  const auto m = steps.camera;
  const double width = steps.image[0], height = steps.image[1];
  if (steps.view == View::single) {
    std::array<float, 24> f;
    for (size_t i = 0; i < f.size(); ++i) f[i] = float(m[i]);
    return block.keep_if([=](size_t i) {
      const float x = chained(&f[0], xs[i], ys[i], zs[i]), y = chained(&f[4], xs[i], ys[i], zs[i]);
      const float z = chained(&f[8], xs[i], ys[i], zs[i]);
      const float u = chained(&f[12], x, y, z) / z, v = chained(&f[16], x, y, z) / z;
      return (u >= 0) & (u < float(width)) & (v >= 0) & (v < float(height)) & (chained(&f[20], x, y, z) - f[23] >= 0);
    });
  }
  const bool frustum = steps.view == View::frustum;
  const auto sees = [=](size_t i, auto in_frustum) {
    const double px = xs[i], py = ys[i], pz = zs[i];
    const double cx = affine(&m[0], px, py, pz), cy = affine(&m[4], px, py, pz), cz = affine(&m[8], px, py, pz);
    const double x = affine(&m[12], cx, cy, cz), y = affine(&m[16], cx, cy, cz), z = affine(&m[20], cx, cy, cz);
    const double depth = affine(&m[32], x, y, z), divisor = in_frustum ? depth : z;
    const double u = affine(&m[24], x, y, z) / divisor, v = affine(&m[28], x, y, z) / divisor;
    return (u < width) & (v < height) &
           (in_frustum ? (u > 0) & (v > 0) & (depth > 0.001) & (depth < 100) : (u >= 0) & (v >= 0) & (depth - m[35] >= 0));
  };
  return frustum ? block.keep_if([=](size_t i) { return sees(i, std::true_type()); })
                 : block.keep_if([=](size_t i) { return sees(i, std::false_type()); });
}

// The steps that drop points in the scan's own frame. Returns how many they drop.
size_t filter(PreparedBlock& block, const Steps& steps, Prepared& result) {
  const float *xs = block.stored[0], *ys = block.stored[1], *zs = block.stored[2];
  std::array<size_t, 4> dropped{};
  if (steps.min_range || steps.max_range) {
    double distances[kPrepared];
    const auto sensor = steps.sensor;
    for (size_t i = 0; i < block.count; ++i) {
      const double x = xs[i] - sensor[0], y = ys[i] - sensor[1], z = zs[i] - sensor[2];
      distances[i] = std::sqrt((x * x + y * y) + z * z);
    }
    const double least = steps.min_range.value_or(0), most = steps.max_range.value_or(0);
    if (steps.min_range) dropped[0] = block.keep_if([&](size_t i) { return distances[i] >= least; });
    if (steps.max_range) dropped[1] = block.keep_if([&](size_t i) { return distances[i] <= most; });
  }
  for (const auto& b : steps.drop_boxes) {
    dropped[2] += block.keep_if([=](size_t i) {
      return !((xs[i] > b[0]) & (xs[i] < b[3]) & (ys[i] > b[1]) & (ys[i] < b[4]) & (zs[i] > b[2]) & (zs[i] < b[5]));
    });
  }
  if (steps.view != View::none) dropped[3] = keep_in_view(block, steps);
  for (size_t cause = 0; cause < 4; ++cause) result.dropped[cause] += dropped[cause];
  return dropped[0] + dropped[1] + dropped[2] + dropped[3];
}

void move(PreparedBlock& block, const Motion& motion) {
  const auto m = motion.matrix;
  double *xs = block.moved[0], *ys = block.moved[1], *zs = block.moved[2];
  if (!motion.rounds) {
    for (size_t i = 0; i < block.count; ++i) {
      const double x = xs[i], y = ys[i], z = zs[i];
      xs[i] = affine(&m[0], x, y, z), ys[i] = affine(&m[4], x, y, z), zs[i] = affine(&m[8], x, y, z);
    }
    return;
  }
  for (size_t i = 0; i < block.count; ++i) {
    const double x = xs[i], y = ys[i], z = zs[i];
    const auto row = [&](size_t at) { return double(float((m[at] * x + m[at + 1] * y) + m[at + 2] * z)) + m[at + 3]; };
    xs[i] = row(0), ys[i] = row(4), zs[i] = row(8);
  }
}

// Appends the kept points to `out`. To avoid a branch, a dropped point is written too, and then overwritten.
// kOthers is the number of columns after x, y, z, or -1 if it is only known at run time.
template <class T, int kOthers>
size_t write_kept(const PreparedBlock& block, const float* points, size_t stride, const Steps& steps, T* out, size_t end) {
  const size_t others = kOthers < 0 ? steps.columns.size() : size_t(kOthers), width = 3 + others;
  const int* const columns = steps.columns.data();
  const T lag = T(steps.time_lag);
  const auto place = [&](size_t i) { return out + std::exchange(end, end + block.kept[i]) * width; };
  staged(block.count, place, [&](size_t i, T* __restrict row) {
    for (size_t axis = 0; axis < 3; ++axis) row[axis] = T(block.moved[axis][i]);
    for (size_t other = 0; other < others; ++other)
      row[3 + other] = columns[other] < 0 ? lag : T(points[i * stride + size_t(columns[other])]);
  });
  return end;
}

// The commonest case, in a loop that vectorises: all points are kept, and their fourth column is the only other one.
template <class T>
void write_fours(const PreparedBlock& block, const float* __restrict points, T* __restrict out) {
  for (size_t i = 0, count = block.count; i < count; ++i) {
    for (size_t axis = 0; axis < 3; ++axis) out[4 * i + axis] = T(block.moved[axis][i]);
    out[4 * i + 3] = T(points[4 * i + 3]);
  }
}

// Whether the steps only move a scan of four columns by one pose, as in most maps.
inline bool only_poses(const Table& scan, const Steps& steps) {
  const bool drops = steps.min_range || steps.max_range || !steps.drop_boxes.empty() || steps.view != View::none || steps.crop;
  const bool has_fours = scan.stride == 4 && steps.columns.size() == 1 && steps.columns[0] == 3 && steps.factors.empty();
  return !drops && has_fours && steps.motions.size() == 1 && !steps.motions[0].rounds;
}

// Such a scan needs no blocks, and is twice as fast without.
template <class T>
void pose_fours(const float* __restrict points, size_t count, const Motion& pose, T* __restrict out) {
  constexpr size_t kAtOnce = 16, kBytesAhead = 2048;
  const auto m = pose.matrix;
  const auto move_some = [&](size_t first, size_t some) {
    for (size_t i = first; i < first + some; ++i) {
      const double x = points[4 * i], y = points[4 * i + 1], z = points[4 * i + 2];
      for (size_t axis = 0; axis < 3; ++axis) out[4 * i + axis] = T(affine(&m[4 * axis], x, y, z));
      out[4 * i + 3] = T(points[4 * i + 3]);
    }
  };
  size_t first = 0;
  for (; first + kAtOnce <= count; first += kAtOnce) {
    for (size_t line = 0; line < 4 * kAtOnce * sizeof(T); line += 64) prefetch_past(out + 4 * first, kBytesAhead + line);
    for (size_t line = 0; line < 4 * kAtOnce * sizeof(float); line += 64) prefetch_past(points + 4 * first, kBytesAhead + line);
    move_some(first, kAtOnce);
  }
  move_some(first, count - first);
}

// Copies the coordinates of a block of points into one array an axis. Returns how many points there are.
VOXCLI_INLINE size_t load_block(const Table& scan, size_t start, float (&columns)[3][kPrepared]) {
  const float* const points = static_cast<const float*>(scan.data) + start * scan.stride;
  const size_t count = std::min(kPrepared, scan.rows - start);
  size_t i = 0;
  for (; i + kLanes < count + (start + count < scan.rows); i += kLanes) {
    Floats axes[3];
    for (size_t lane = 0; lane < kLanes; lane += 4) prefetch_past(points + (i + lane) * scan.stride, kPrepared * scan.stride * sizeof(float));
    load_axes(points + i * scan.stride, scan.stride, axes);
    for (size_t axis = 0; axis < 3; ++axis) store_floats(columns[axis] + i, axes[axis]);
  }
  for (; i < count; ++i)
    for (size_t axis = 0; axis < 3; ++axis) columns[axis][i] = points[i * scan.stride + axis];
  return count;
}

// Copies a block of points to `room`, with the steps' factors applied.
inline Table scaled_block(const Table& scan, size_t start, const Steps& steps, float* room) {
  const size_t count = std::min(kPrepared, scan.rows - start), stride = scan.stride;
  std::copy_n(static_cast<const float*>(scan.data) + start * stride, (count - 1) * stride + scan.columns, room);
  for (const auto& [column, factor] : steps.factors)
    for (float* value = room + column; value < room + count * stride; value += stride) *value = float(*value * factor);
  return {room, scan.type, count, scan.columns, stride};
}

template <class T>
Prepared prepare_as(const Table& scan, const u8* passing, const Steps& steps, T* out, i32* rows, i32 first_row) {
  if (!passing && only_poses(scan, steps)) {
    pose_fours(static_cast<const float*>(scan.data), scan.rows, steps.motions[0], out);
    if (rows) std::iota(rows, rows + scan.rows, first_row);
    return {scan.rows};
  }
  Prepared result;
  PreparedBlock block;
  const size_t others = steps.columns.size();
  std::vector<float> room(steps.factors.empty() ? 0 : (std::min(kPrepared, scan.rows) + 1) * scan.stride);
  for (size_t start = 0; start < scan.rows; start += kPrepared) {
    const bool scaled = !room.empty();
    const float* const points = scaled ? room.data() : static_cast<const float*>(scan.data) + start * scan.stride;
    block.count = load_block(scaled ? scaled_block(scan, start, steps, room.data()) : scan, scaled ? 0 : start, block.stored);
    std::fill_n(block.kept, block.count, 1u);
    const size_t failing = passing ? block.keep_if([=](size_t i) { return passing[start + i] != 0; }) : 0;
    const size_t filtered = failing + filter(block, steps, result);
    if (filtered == block.count) continue;

    for (size_t i = 0, bytes = block.count * (3 + others) * sizeof(T); i < bytes; i += 64)
      prefetch_past(out + result.kept * (3 + others), i);
    for (size_t axis = 0; axis < 3; ++axis) std::copy_n(block.stored[axis], block.count, block.moved[axis]);
    for (const Motion& motion : steps.motions) move(block, motion);
    for (size_t axis = 0; steps.crop && axis < 3; ++axis) {
      const float low = (*steps.crop)[axis], high = (*steps.crop)[axis + 3];
      const double* const values = block.moved[axis];
      if (std::isfinite(low) || std::isfinite(high))
        result.dropped[4] += block.keep_if([=](size_t i) { return (float(values[i]) > low) & (float(values[i]) < high); });
    }
    if (rows)
      for (size_t i = 0, end = result.kept; i < block.count; end += block.kept[i++]) rows[end] = first_row + i32(start + i);
    if (!filtered && !steps.crop && others == 1 && steps.columns[0] == 3 && scan.stride == 4) {
      write_fours(block, points, out + 4 * std::exchange(result.kept, result.kept + block.count));
      continue;
    }
    const auto write = others == 1 ? write_kept<T, 1> : others == 2 ? write_kept<T, 2> : write_kept<T, -1>;
    result.kept = write(block, points, scan.stride, steps, out, result.kept);
  }
  return result;
}

Prepared prepare(const Table& scan, const u8* passing, const Steps& steps, Type type, void* out, i32* rows, i32 first_row) {
  return type == Type::f32 ? prepare_as(scan, passing, steps, static_cast<float*>(out), rows, first_row)
                           : prepare_as(scan, passing, steps, static_cast<double*>(out), rows, first_row);
}

// Each float32 point's nearest cell, in rows of four floats, for cells/rules.py.
// `swap_xz` swaps x and z.
void nearest_cells(const Table& xyz, const Lattice& lattice, bool swap_xz, float* out) {
  float axes[3][kPrepared];
  for (size_t start = 0; start < xyz.rows; start += kPrepared, out += 4 * kPrepared) {
    const size_t count = load_block(xyz, start, axes);
    for (size_t axis = 0; axis < 3; ++axis) {
      const float anchor = float(lattice.anchor[axis]), size = float(lattice.size[axis]);
      for (size_t i = 0; i < count; ++i) axes[axis][i] = std::rint((axes[axis][i] - anchor) / size);
    }
    const float *first = axes[swap_xz ? 2 : 0], *last = axes[swap_xz ? 0 : 2];
    for (size_t i = 0; i < count; ++i)
      out[4 * i] = first[i], out[4 * i + 1] = axes[1][i], out[4 * i + 2] = last[i], out[4 * i + 3] = 0;
  }
}
