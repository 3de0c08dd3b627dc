// A scanner's neighbouring points often share their voxel, so a bucket has about half as many runs of equal keys
// as it has keys. Only the runs are ranked.

class Runs {
 public:
  // Writes each run's key, less the bucket's base, and returns how many there are.
  size_t collapse(const Bucket& bucket, u32* keys) {
    const u32 base = u32(bucket.base);
    Set* starts = starts_.reserve(bucket.size / kLanes);
    size_t runs = 0;
    for (const Segment segment : bucket.segments) {
      size_t i = 0;
      if (segment.size) keys[runs++] = segment.keys[i++] - base;
      for (; i + kLanes <= segment.size; i += kLanes) {
        const Ints some = load(segment.keys + i);
        const u32 starting = lanes_of(equal(some, load(segment.keys + i - 1))) ^ kAllLanes;
        *starts++ = Set(starting);
        store(keys + runs, compress(some - splat(base), starting));
        runs += count_lanes(starting);
      }
      for (; i < segment.size; ++i) keys[runs++] = segment.keys[i] - base;
    }
    return runs;
  }

  // Replaces each of the bucket's keys by its run's row.
  void restore(const Bucket& bucket, const u32* rows) const {
    const Set* starts = starts_.data();
    for (const Segment segment : bucket.segments) {
      size_t i = 0;
      if (segment.size) segment.keys[i++] = *rows++;
      for (; i + kLanes <= segment.size; i += kLanes) {
        const u32 starting = *starts++;
        store(segment.keys + i, expand(load(rows - (~starting & 1)), starting));
        rows += count_lanes(starting);
      }
      for (; i < segment.size; ++i) segment.keys[i] = *rows++;
    }
  }

 private:
  using Set = std::conditional_t<kLanes <= 8, u8, u16>;
  Buffer<Set> starts_;
};
