// Splits a large cloud into buckets: ranges of keys with few enough points to be worked on inside the cache.
// Buckets share no voxel and keep their points in input order, so any thread can take any bucket.

constexpr size_t kBucketPoints = 1 << 16;
constexpr size_t kMaxBuckets = 4096;
constexpr size_t kBlockPoints = 512;

// The sorted top bits of about one key in 1024.
template <class T>
std::vector<u32> sample_tops(const Table& xyz, const Lattice& lattice) {
  const size_t step = std::max<size_t>(1024, xyz.rows >> 17);
  const Rows<T> rows(xyz);
  const CellRule<T> rule(lattice);
  const KeyLayout layout(lattice);
  // The jitter keeps the sample from falling in step with a scanner's rows.
  const auto chosen = [&](size_t start) { return std::min(xyz.rows - 1, start + (start / step * 40503) % step); };
  std::vector<u32> tops;
  for (size_t start = 0; start < xyz.rows; start += step) {
    VOXCLI_PREFETCH(rows[chosen(start + 16 * step)]);
    u32 cell[3];
    if (rule.locate(rows[chosen(start)], cell)) tops.push_back(layout.slice(cell, layout.below_top));
  }
  std::sort(tops.begin(), tops.end());
  return tops;
}

// Maps a key's top bits to its bucket, through a table of equally wide bins. Only speed depends on the sample.
class Splitter {
 public:
  Splitter(const std::vector<u32>& sample, size_t points, const KeyLayout& layout, std::vector<Bucket>& buckets) {
    // Stray points must not stretch the bins, so keys beyond the sample's bulk get a bucket at either end.
    const size_t strays = sample.size() / 1024;
    lowest_ = sample.empty() ? 0 : sample[strays];
    const u32 span = sample.empty() ? 0 : sample[sample.size() - 1 - strays] - lowest_;
    shift_ = std::max(0, bit_width(span) - std::min(16, bit_width(points / 256)));
    bins_ = (span >> shift_) + 1;

    const size_t wanted = std::clamp<size_t>(points / kBucketPoints, 1, kMaxBuckets);
    const size_t share = std::max<size_t>(16, sample.size() / wanted);
    // Narrow buckets are faster, which is worth up to 256 more of them.
    const int bin_bits = shift_ + layout.below_top;
    const u64 narrow_bins = bin_bits <= 32 && layout.bits <= 64 ? u64(1) << (32 - bin_bits) : 0;
    const u64 most_bins = bins_ <= 256 * narrow_bins ? narrow_bins : bins_;

    buckets.assign(1, Bucket{});
    table_.assign(bins_ + 2, 0);
    auto next = sample.begin() + strays;
    for (u32 bin = 0; bin < bins_;) {
      const u32 first = bin;
      const auto start = next;
      while (bin < bins_ && bin - first < most_bins && size_t(next - start) < share) {
        table_[++bin] = u16(buckets.size());
        while (next != sample.end() && (*next - lowest_) >> shift_ < bin) ++next;
      }
      Bucket& bucket = buckets.emplace_back();
      bucket.narrow = bin - first <= narrow_bins;
      if (bucket.narrow) bucket.base = (lowest_ + (u64(first) << shift_)) << layout.below_top;
    }
    table_[bins_ + 1] = u16(buckets.size());
    buckets.emplace_back();
    buckets.front().narrow = buckets.back().narrow = layout.bits <= 32;
  }

  // Turns top bits into places in table().
  void bin(u32* tops, size_t count) const {
    const u32 lowest = lowest_, bins = bins_;
    const int shift = shift_;
    for (size_t i = 0; i < count; ++i) tops[i] = tops[i] < lowest ? 0 : std::min((tops[i] - lowest) >> shift, bins) + 1;
  }
  const u16* table() const { return table_.data(); }

 private:
  u32 lowest_, bins_;
  int shift_;
  std::vector<u16> table_;
};

// One thread's share of the points, partitioned into a chain of blocks for each bucket.
class Part {
 public:
  template <class T>
  void add(const Table& xyz, const Lattice& lattice, size_t begin, size_t end, const Splitter& splitter,
           size_t buckets) {
    u32* const arena = arena_.reserve(2 * kBlockPoints * ((end - begin) / kFull + buckets + 1));
    const u16* const table = splitter.table();
    unused_ = 0;
    segments.assign(buckets, {});
    cursors_.resize(buckets);
    for (size_t bucket = 0; bucket < buckets; ++bucket) open_block(bucket);

    const LaneCellRule<T> rule(lattice);
    const KeyLayout layout(lattice);
    constexpr size_t kBatch = 1024;
    u32 points[kBatch + kSlack] = {}, lows[kBatch + kSlack] = {}, tops[kBatch + kSlack] = {}, starts[kBatch + kSlack];
    non_finite = 0;
    for (; begin < end; begin += kBatch) {
      const Keyed keyed = make_keys<T, true>(xyz, rule, layout, begin, std::min(end, begin + kBatch), points, lows, tops);
      non_finite += keyed.non_finite;
      splitter.bin(tops, keyed.kept);
      const size_t pieces = cut(tops, keyed.kept, starts);
      if (2 * pieces < keyed.kept) {
        for (size_t piece = 0; piece < pieces; ++piece) {
          const size_t first = starts[piece], place = take_room(table[tops[first]], starts[piece + 1] - first);
          store(arena + place, load(lows + first));
          store(arena + place + kBlockPoints, load(points + first));
        }
        continue;
      }
      size_t places[kBatch];
      staged(keyed.kept, [&](size_t i) { return table[tops[i]]; }, [&](size_t i, size_t bucket) { places[i] = take_room(bucket, 1); });
      staged(keyed.kept, [&](size_t i) { return places[i]; }, [&](size_t i, size_t place) {
        arena[place] = lows[i];
        arena[place + kBlockPoints] = points[i];
      });
    }
    for (size_t bucket = 0; bucket < buckets; ++bucket) close_block(bucket);
  }

  std::vector<std::vector<Segment>> segments;  // by bucket
  size_t non_finite = 0;

 private:
  static constexpr size_t kFull = kBlockPoints - kLanes + 1;  // a whole vector must fit behind a cursor

  // A block holds its keys and then its points. A bucket's cursor is the place of its next key.
  void open_block(size_t bucket) {
    u32* const block = arena_.data() + unused_;
    segments[bucket].push_back({block, block + kBlockPoints, 0});
    cursors_[bucket] = unused_;
    unused_ += 2 * kBlockPoints;
  }
  void close_block(size_t bucket) { segments[bucket].back().size = cursors_[bucket] % (2 * kBlockPoints); }

  VOXCLI_INLINE size_t take_room(size_t bucket, size_t count) {
    const size_t place = cursors_[bucket];
    if ((cursors_[bucket] = place + count) % (2 * kBlockPoints) >= kFull) {
      close_block(bucket);
      open_block(bucket);
    }
    return place;
  }

  // Most points go where the point before went, so they move in pieces: up to a vector of points in one bin.
  // Writes where each piece starts and where the last ends, and returns how many there are.
  static size_t cut(const u32* bins, size_t count, u32* starts) {
    size_t pieces = 0;
    for (size_t i = 0; i < count; i += kLanes) {
      const u32 starting = ~lanes_of(repeats(load(bins + i))) & kAllLanes >> (kLanes - std::min(kLanes, count - i));
      store(starts + pieces, compress(lane_numbers(), starting) + splat(u32(i)));
      pieces += count_lanes(starting);
    }
    starts[pieces] = u32(count);
    return pieces;
  }

  Buffer<u32> arena_;
  std::vector<size_t> cursors_;
  size_t unused_ = 0;
};
