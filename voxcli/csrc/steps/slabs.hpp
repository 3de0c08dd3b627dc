// Partitions records into slabs by their keys, for streaming/partitioning.py. Each slab keeps its records in order.

// Neighbours in a scan mostly share a slab, so records are taken in groups. A group of one slab is moved at once.
constexpr size_t kRecordsAtOnce = 8;

inline bool is_one_slab(const u8* slabs) {
  u64 all;
  std::memcpy(&all, slabs, kRecordsAtOnce);
  return all == slabs[0] * 0x0101010101010101u;
}

// `slabs` and the padded `borders` leave room for a whole last group, and for a search that has no branch.
inline void find_slabs(const Partitioning& job, const std::vector<i64>& padded, u8* slabs, size_t* counts) {
  const i64* const borders = padded.data();
  const size_t last = job.border_count, half = padded.size() / 2;
  size_t usual = 0;
  for (size_t begin = 0; begin < job.count; begin += kRecordsAtOnce) {
    const size_t count = std::min(kRecordsAtOnce, job.count - begin);
    i64 keys[kRecordsAtOnce] = {};
    count == kRecordsAtOnce ? std::copy_n(job.keys + begin, kRecordsAtOnce, keys) : std::copy_n(job.keys + begin, count, keys);
    const i64 low = usual ? borders[usual - 1] : std::numeric_limits<i64>::min(), high = borders[usual];
    i64 strays = 0;
    for (const i64 key : keys) strays |= i64(key < low) | i64(key >= high);
    if (!strays) {
      std::memset(slabs + begin, int(usual), kRecordsAtOnce);
      counts[usual] += count;
      continue;
    }
    size_t found[kRecordsAtOnce] = {};
    for (size_t step = half; step; step /= 2)
      for (size_t i = 0; i < kRecordsAtOnce; ++i) found[i] += step & -size_t(borders[found[i] + step - 1] <= keys[i]);
    for (size_t i = 0; i < count; ++i) ++counts[usual = slabs[begin + i] = u8(std::min(found[i], last))];
  }
}

template <size_t kBytes>
void move_records(const Partitioning job, const u8* slabs, i64* next) {
  const size_t bytes = kBytes ? kBytes : job.record_bytes;
  const auto move = [=](size_t i, size_t count) {
    std::memcpy(job.partitioned + size_t(next[slabs[i]]) * bytes, job.records + i * bytes, count * bytes);
    next[slabs[i]] += i64(count);
  };
  for (size_t begin = 0; begin < job.count; begin += kRecordsAtOnce) {
    if (begin + kRecordsAtOnce <= job.count && is_one_slab(slabs + begin))
      move(begin, kRecordsAtOnce);
    else
      for (size_t i = begin; i < std::min(begin + kRecordsAtOnce, job.count); ++i) move(i, 1);
  }
}

inline void partition(const Partitioning& job, i64* ends) {
  std::vector<i64> padded(size_t(1) << bit_width(job.border_count), std::numeric_limits<i64>::max());
  std::copy_n(job.borders, job.border_count, padded.begin());
  Buffer<u8> room;
  u8* const slabs = room.reserve(job.count + kRecordsAtOnce);
  size_t counts[Partitioning::kMostSlabs] = {};
  find_slabs(job, padded, slabs, counts);
  for (size_t slab = 0, start = 0; slab <= job.border_count; start += counts[slab++]) ends[slab] = i64(start);
  switch (job.record_bytes) {
    case 4: return move_records<4>(job, slabs, ends);
    case 8: return move_records<8>(job, slabs, ends);
    case 16: return move_records<16>(job, slabs, ends);
    case 20: return move_records<20>(job, slabs, ends);
    case 32: return move_records<32>(job, slabs, ends);
    default: return move_records<0>(job, slabs, ends);
  }
}
