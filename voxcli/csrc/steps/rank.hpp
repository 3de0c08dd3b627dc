// Each key's rank among the distinct keys, without sorting.
//
// The keys go into a tree of 64-bit occupancy words, six key bits a level, built from the top down. The top level
// is dense. Counting the set bits before a key's own gives its word on the next level, and on the last its rank.

class Level {
 public:
  struct View {
    VOXCLI_INLINE void set(size_t word, u64 key_bits) const { words[word] |= u64(1) << (key_bits & 63); }
    VOXCLI_INLINE u32 rank(size_t word, u64 key_bits) const {
      return before[word] + popcount(words[word] & ((u64(1) << (key_bits & 63)) - 1));
    }
    u64* words;
    u32* before;
  };

  View clear(size_t words) {
    size_ = words;
    std::memset(words_.reserve(words), 0, words * sizeof(u64));
    return {words_.data(), before_.reserve(words)};
  }

  // Prepares `rank`, and returns how many bits are set.
  u32 count() const {
    const u64* const words = words_.data();
    u32* const before = before_.data();
    u32 total = 0;
    for (size_t word = 0; word < size_; ++word) {
      before[word] = total;
      total += popcount(words[word]);
    }
    return total;
  }

 private:
  Buffer<u64> words_;
  Buffer<u32> before_;
  size_t size_ = 0;
};

class Ranker {
 public:
  // Writes each key's rank to `words`, which on the way holds its word on the current level. Returns how many
  // distinct keys there are.
  template <class Key>
  u32 rank(const Key* keys, size_t count, u32* words) {
    Key lowest = keys[0], highest = keys[0];
    for (size_t i = 0; i < count; ++i) {
      lowest = keys[i] < lowest ? keys[i] : lowest;
      highest = keys[i] > highest ? keys[i] : highest;
    }
    // Clearing and counting a word costs less than half of what another level costs a key.
    int shift = 0;
    while (u64(highest - lowest) >> shift >> 6 > 2 * count + 64) shift += 6;

    const Key first = lowest >> shift >> 6;
    for (size_t i = 0; i < count; ++i) words[i] = u32((keys[i] >> shift >> 6) - first);
    u32 occupied = u32((highest >> shift >> 6) - first + 1);
    for (; shift >= 0; shift -= 6) {
      const Level::View level = level_.clear(occupied);
      staged(count, [=](size_t i) { return words[i]; }, [=](size_t i, u32 word) { level.set(word, keys[i] >> shift); });
      occupied = level_.count();
      for (size_t i = 0; i < count; ++i) words[i] = level.rank(words[i], keys[i] >> shift);
    }
    return occupied;
  }

 private:
  Level level_;
};
