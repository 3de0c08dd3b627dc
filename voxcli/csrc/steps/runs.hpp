// A scanner's neighbouring points often share their voxel, so a bucket has about half as many runs of equal keys
// as it has keys. Only the runs are ranked. Without vector instructions, each key is a run of its own.

#ifdef VOXCLI_AVX2
// By the mask of the lanes that start a run: each lane's run, counted from that of lane 0, a byte each.
constexpr std::array<u64, 256> make_expansions() {
  std::array<u64, 256> table{};
  for (u32 mask = 0; mask < 256; ++mask)
    for (u32 lane = 1, run = 0; lane < 8; ++lane) table[mask] |= u64(run += mask >> lane & 1) << 8 * lane;
  return table;
}
constexpr std::array<u64, 256> kExpansions = make_expansions();
#endif

class Runs {
 public:
  // Writes each run's key, less the bucket's base, and returns how many there are.
  size_t collapse(const Bucket& bucket, u32* keys) {
    const u32 base = u32(bucket.base);
    [[maybe_unused]] u8* starts = starts_.reserve(bucket.size / 8);
    size_t runs = 0;
    for (const Segment segment : bucket.segments) {
      size_t i = 0;
#ifdef VOXCLI_AVX2
      if (segment.size) keys[runs++] = segment.keys[i++] - base;
      for (; i + kLanes <= segment.size; i += kLanes) {
        const __m256i eight = load(segment.keys + i);
        const u32 starting = *starts++ = u8(~lane_mask(_mm256_cmpeq_epi32(eight, load(segment.keys + i - 1))));
        store(keys + runs, _mm256_permutevar8x32_epi32(_mm256_sub_epi32(eight, splat(base)), widen(kCompactions[starting])));
        runs += _mm_popcnt_u32(starting);
      }
#endif
      for (; i < segment.size; ++i) keys[runs++] = segment.keys[i] - base;
    }
    return runs;
  }

  // Replaces each of the bucket's keys by its run's row.
  void expand(const Bucket& bucket, const u32* rows) const {
    [[maybe_unused]] const u8* starts = starts_.data();
    for (const Segment segment : bucket.segments) {
      size_t i = 0;
#ifdef VOXCLI_AVX2
      if (segment.size) segment.keys[i++] = *rows++;
      for (; i + kLanes <= segment.size; i += kLanes) {
        const u32 starting = *starts++;
        store(segment.keys + i, _mm256_permutevar8x32_epi32(load(rows - (~starting & 1)), widen(kExpansions[starting])));
        rows += _mm_popcnt_u32(starting);
      }
#endif
      for (; i < segment.size; ++i) segment.keys[i] = *rows++;
    }
  }

 private:
  Buffer<u8> starts_;
};
