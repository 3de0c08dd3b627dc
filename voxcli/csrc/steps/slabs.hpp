// Deals records into slabs by their keys, for streaming/slabs.py. Each slab keeps its records in order.

template <size_t kBytes>
void move_records(const Deal& job, const u8* slabs, i64* next) {
  const size_t bytes = kBytes ? kBytes : job.record_bytes;
  const char* const records = job.records;
  char* const dealt = job.dealt;
  staged(job.count, [=](size_t i) { return size_t(slabs[i]); },
         [=](size_t i, size_t slab) { std::memcpy(dealt + size_t(next[slab]++) * bytes, records + i * bytes, bytes); });
}

inline void deal(const Deal& job, i64* ends) {
  // Padded to a power of two, so that a search has no branch.
  const int levels = bit_width(job.border_count);
  std::vector<i64> padded(size_t(1) << levels, std::numeric_limits<i64>::max());
  std::copy_n(job.borders, job.border_count, padded.begin());
  const i64 *const borders = padded.data(), *const keys = job.keys;
  const size_t last = job.border_count;
  Buffer<u8> room;
  u8* const slabs = room.reserve(job.count);
  size_t counts[Deal::kMostSlabs] = {};
  constexpr size_t kAtOnce = 8;  // one search alone would wait for each of its loads
  for (size_t begin = 0; begin < job.count; begin += kAtOnce) {
    i64 own[kAtOnce];
    size_t found[kAtOnce] = {};
    for (size_t i = 0; i < kAtOnce; ++i) own[i] = keys[std::min(begin + i, job.count - 1)];
    for (size_t step = padded.size() / 2; step; step /= 2)
      for (size_t i = 0; i < kAtOnce; ++i) found[i] += step & -size_t(borders[found[i] + step - 1] <= own[i]);
    for (size_t i = 0; i < std::min(kAtOnce, job.count - begin); ++i)
      ++counts[slabs[begin + i] = u8(std::min(found[i], last))];
  }
  for (size_t slab = 0, start = 0; slab <= last; start += counts[slab++]) ends[slab] = i64(start);
  switch (job.record_bytes) {
    case 4: return move_records<4>(job, slabs, ends);
    case 8: return move_records<8>(job, slabs, ends);
    case 16: return move_records<16>(job, slabs, ends);
    case 20: return move_records<20>(job, slabs, ends);
    default: return move_records<0>(job, slabs, ends);
  }
}
