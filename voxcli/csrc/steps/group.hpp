// Finds the voxels: every kept point gets its voxel's row, and every voxel a mark that says which cell it is.

// Below this, a cloud is one bucket on one thread: starting threads or partitioning points would cost more than it saves.
constexpr size_t kSmallCloud = 1 << 19;
constexpr size_t kMaxThreads = 64;

// Hands out room for the buckets' marks, to any thread.
class Marks {
 public:
  void reset(size_t most) {
    marks_.reserve(most);
    used_ = 0;
  }
  u32* take(size_t count) { return marks_.data() + used_.fetch_add(count); }

 private:
  Buffer<u32> marks_;
  std::atomic<size_t> used_{0};
};

// Gives each key of a bucket its voxel's row. Each thread has one, with its own scratch memory.
class BucketRanker {
 public:
  void rank_narrow(Bucket& bucket, Marks& marks) {
    u32 *const keys = keys_.reserve(bucket.size), *const rows = rows_.reserve(bucket.size);
    const size_t runs = runs_.collapse(bucket, keys);
    bucket.long_runs = runs * 16 < bucket.size;
    bucket.voxels = ranker_.plant(keys, runs, rows);
    u32* const marked = bucket.marks = marks.take(bucket.voxels);
    ranker_.read(keys, runs, rows, [=](u32 key, u32 row) { marked[row] = key; });
    runs_.restore(bucket, rows);
  }

  // The cells are worked out again. Ranking z and y first leaves room for x in 64 bits, whatever the grid.
  template <class T>
  void rank_wide(Bucket& bucket, Marks& marks, const Table& xyz, const Lattice& lattice) {
    const Rows<T> points(xyz);
    const CellRule<T> rule(lattice);
    const KeyLayout layout(lattice);
    u64* const keys = wide_keys_.reserve(bucket.size);
    u32 *const xs = keys_.reserve(bucket.size), *rows = rows_.reserve(bucket.size);
    size_t filled = 0;
    for (const Segment segment : bucket.segments) {
      for (size_t i = 0; i < segment.size; ++i) VOXCLI_PREFETCH(points[segment.points[i]]);
      for (size_t i = 0; i < segment.size; ++i, ++filled) {
        u32 cell[3];
        rule.locate(points[segment.points[i]], cell);
        keys[filled] = u64(cell[2]) << layout.width[1] | cell[1];
        xs[filled] = cell[0];
      }
    }
    ranker_.rank(keys, bucket.size, rows);
    for (size_t i = 0; i < bucket.size; ++i) keys[i] = u64(rows[i]) << layout.width[0] | xs[i];
    bucket.voxels = ranker_.rank(keys, bucket.size, rows);
    bucket.marks = marks.take(bucket.voxels);
    for (const Segment segment : bucket.segments)
      for (size_t i = 0; i < segment.size; ++i) bucket.marks[segment.keys[i] = *rows++] = segment.points[i];
  }

 private:
  Runs runs_;
  Ranker ranker_;
  Buffer<u32> keys_, rows_;
  Buffer<u64> wide_keys_;
};

class Grouper {
 public:
  // Fills `buckets`, in the order of their rows. They point into this object's memory.
  template <class T>
  Tally group(const Table& xyz, const Lattice& lattice, size_t threads, std::vector<Bucket>& buckets) {
    Tally tally;
    const auto start = std::chrono::steady_clock::now();
    tally.non_finite =
        xyz.rows < kSmallCloud ? fill_one<T>(xyz, lattice, buckets) : fill_many<T>(xyz, lattice, threads, buckets);
    tally.cells_seconds = seconds_since(start);
    marks_.reset(xyz.rows);
    rankers_.resize(std::max(rankers_.size(), threads));
    parallel_for(buckets.size(), threads, [&](size_t number, size_t worker) {
      Bucket& bucket = buckets[number];
      if (buckets.size() > 1) collect(bucket, number);
      if (bucket.size == 0) return;
      if (bucket.narrow)
        rankers_[worker].rank_narrow(bucket, marks_);
      else
        rankers_[worker].rank_wide<T>(bucket, marks_, xyz, lattice);
    });
    tally.out_of_range = xyz.rows - tally.non_finite;
    for (Bucket& bucket : buckets) {
      bucket.first_row = tally.voxels;
      tally.voxels += bucket.voxels;
      tally.out_of_range -= bucket.size;
    }
    return tally;
  }

 private:
  template <class T>
  size_t fill_one(const Table& xyz, const Lattice& lattice, std::vector<Bucket>& buckets) {
    u32 *const keys = keys_.reserve(xyz.rows + kSlack), *const points = points_.reserve(xyz.rows + kSlack);
    const KeyLayout layout(lattice);
    const Keyed keyed = make_keys<T, false>(xyz, LaneCellRule<T>(lattice), layout, 0, xyz.rows, points, keys, nullptr);
    buckets.assign(1, Bucket{{{keys, points, keyed.kept}}, keyed.kept, layout.bits <= 32});
    return keyed.non_finite;
  }

  template <class T>
  size_t fill_many(const Table& xyz, const Lattice& lattice, size_t threads, std::vector<Bucket>& buckets) {
    const Splitter splitter(sample_tops<T>(xyz, lattice), xyz.rows, KeyLayout(lattice), buckets);
    parts_.resize(std::min(threads, xyz.rows / (kSmallCloud / 2)));
    parallel_for(parts_.size(), threads, [&](size_t part, size_t) {
      const size_t begin = xyz.rows * part / parts_.size(), end = xyz.rows * (part + 1) / parts_.size();
      parts_[part].add<T>(xyz, lattice, begin, end, splitter, buckets.size());
    });
    size_t non_finite = 0;
    for (const Part& part : parts_) non_finite += part.non_finite;
    return non_finite;
  }

  // The parts follow each other in the input, so their chains joined end to end are in input order.
  void collect(Bucket& bucket, size_t number) const {
    for (const Part& part : parts_) {
      for (const Segment segment : part.segments[number]) {
        bucket.segments.push_back(segment);
        bucket.size += segment.size;
      }
    }
  }

  Buffer<u32> keys_, points_;
  std::vector<Part> parts_;
  std::vector<BucketRanker> rankers_;
  Marks marks_;
};

inline void write_point_map(const Bucket& bucket, i32* point_to_voxel) {
  const u32 first_row = u32(bucket.first_row);
  for (const Segment segment : bucket.segments)
    for (size_t i = 0; i < segment.size; ++i) point_to_voxel[segment.points[i]] = i32(first_row + segment.keys[i]);
}

inline void write_point_map(const std::vector<Bucket>& buckets, size_t points, size_t threads, i32* point_to_voxel) {
  if (points && buckets.size() == 1 && buckets[0].segments.size() == 1 && buckets[0].segments[0].size == points) {
    std::memcpy(point_to_voxel, buckets[0].segments[0].keys, points * sizeof(i32));  // all are there, in their order
    return;
  }
  parallel_for((points + kSmallCloud - 1) / kSmallCloud, threads, [&](size_t slice, size_t) {
    const size_t begin = slice * kSmallCloud;
    std::fill_n(point_to_voxel + begin, std::min(kSmallCloud, points - begin), -1);
  });
  parallel_for(buckets.size(), threads, [&](size_t number, size_t) { write_point_map(buckets[number], point_to_voxel); });
}

// Writes the cell of each of the bucket's voxels. `axes` names the axis of each column.
template <class T>
void write_coords(const Bucket& bucket, const Table& xyz, const Lattice& lattice, const int axes[3], i32* coords) {
  if (!bucket.narrow) {
    const Rows<T> points(xyz);
    const CellRule<T> rule(lattice);
    for (size_t row = 0; row < bucket.voxels; ++row) {
      u32 cell[3];
      rule.locate(points[bucket.marks[row]], cell);
      for (int column = 0; column < 3; ++column) coords[3 * row + column] = i32(cell[axes[column]]);
    }
    return;
  }
  const KeyLayout layout(lattice);
  const u32* const marks = bucket.marks;
  const u64 base = bucket.base;
  int shifts[3];
  u32 masks[3];
  for (int column = 0; column < 3; ++column) {
    shifts[column] = layout.shift[axes[column]];
    masks[column] = (u32(1) << layout.width[axes[column]]) - 1;
  }
  size_t row = 0;
  for (const size_t voxels = bucket.voxels; row + kLanes <= voxels; row += kLanes) {
    const Ints mark = load(marks + row), low = splat(u32(base)) + mark;
    const Ints high = subtract_if(at_most(mark, low), splat(u32(base >> 32) + 1), splat(1));  // less one where nothing is carried
    Ints cells[3];
    for (int column = 0; column < 3; ++column) {
      const int shift = shifts[column];
      cells[column] = (low >> shift | high << std::max(0, 32 - shift) >> std::max(0, shift - 32)) & splat(masks[column]);
    }
    store_triples(coords + 3 * row, cells[0], cells[1], cells[2]);
  }
  for (; row < bucket.voxels; ++row)
    for (int column = 0; column < 3; ++column)
      coords[3 * row + column] = i32((base + marks[row]) >> shifts[column] & masks[column]);
}
