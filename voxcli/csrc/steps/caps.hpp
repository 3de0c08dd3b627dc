// Hard mode: renumbers the voxels by first appearance and drops the points over the caps.

// Moves the points that are under both caps to the front, and returns how many they are.
inline size_t drop_capped(const Segment segment, u32* places, u32 max_points, u32 max_voxels) {
  size_t i = 0, kept = 0;
  for (; i + kLanes <= segment.size; i += kLanes) {
    const Ints rows = load(segment.keys + i), points = load(segment.points + i), some = load(places + i);
    const u32 under = lanes_of(at_most(rows, splat(max_voxels - 1)) & at_most(some, splat(max_points - 1)));
    store(segment.keys + kept, compress(rows, under));
    store(segment.points + kept, compress(points, under));
    store(places + kept, compress(some, under));
    kept += count_lanes(under);
  }
  for (; i < segment.size; ++i) {
    const u32 row = segment.keys[kept] = segment.keys[i], place = places[kept] = places[i];
    segment.points[kept] = segment.points[i];
    kept += (row < max_voxels) & (place < max_points);
  }
  return kept;
}

class Capper {
 public:
  // Replaces `buckets` by one that holds the surviving points.
  void apply(std::vector<Bucket>& buckets, size_t cloud_points, size_t threads, u32 max_points, u32 max_voxels,
             Tally& tally) {
    if (buckets.size() > 1) merge(buckets, cloud_points, threads);
    Bucket& bucket = buckets[0];
    Segment& segment = bucket.segments[0];
    u32 *const rows = segment.keys, *const points = segment.points;
    Seen* const seen = seen_.reserve(tally.voxels + 1);
    std::memset(seen, 0, tally.voxels * sizeof(Seen));
    u32* const firsts = firsts_.reserve(tally.voxels + 1);  // by new row: the old row, or a point of a wide bucket
    u32* const places = places_.reserve(segment.size + 1);
    const u32* const identities = bucket.narrow ? rows : points;

    // No branch here depends on the data: whether a point opens a voxel is as good as random.
    u32 opened = 0;
    for (size_t i = 0, size = segment.size; i < size; ++i) {
      Seen& voxel = seen[rows[i]];
      const u32 place = voxel.points, opens = place == 0, row = voxel.row | (opened & (0 - opens));
      voxel = {row, place + 1};
      firsts[opened] = identities[i];
      opened += opens;
      rows[i] = row;
      places[i] = place;
    }
    u32 over_voxels = 0;
    for (size_t i = 0; opened > max_voxels && i < segment.size; ++i) over_voxels += rows[i] >= max_voxels;
    const size_t kept = drop_capped(segment, places, max_points, max_voxels);

    tally.voxels = std::min(opened, max_voxels);
    tally.over_max_voxels = over_voxels;
    tally.over_max_points = segment.size - kept - over_voxels;
    if (bucket.narrow)
      for (size_t row = 0; row < tally.voxels; ++row) firsts[row] = bucket.marks[firsts[row]];
    bucket.marks = firsts;
    bucket.voxels = tally.voxels;
    bucket.size = segment.size = kept;
  }

  // Each surviving point's place within its voxel.
  const u32* places() const { return places_.data(); }

 private:
  struct Seen {
    u32 row, points;
  };

  // First appearance is a matter of input order, across buckets.
  void merge(std::vector<Bucket>& buckets, size_t cloud_points, size_t threads) {
    u32 *const rows = rows_.reserve(cloud_points), *const points = points_.reserve(cloud_points);
    write_point_map(buckets, cloud_points, threads, reinterpret_cast<i32*>(rows));
    size_t kept = 0;
    for (size_t point = 0; point < cloud_points; ++point) {
      const u32 row = rows[kept] = rows[point];
      points[kept] = u32(point);
      kept += row != ~0u;
    }
    buckets.assign(1, Bucket{{{rows, points, kept}}, kept, false});
  }

  Buffer<Seen> seen_;
  Buffer<u32> firsts_, places_, rows_, points_;
};
