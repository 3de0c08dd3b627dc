// Each key's rank among the distinct keys, without sorting.
//
// The keys go into a tree of 64-bit occupancy words, six key bits a level, built from the top down. The top level
// is dense. Counting the set bits before a key's own gives its word on the next level, and on the last its rank.

class Level {
 public:
  struct View {
    VOXCLI_INLINE void set(size_t word, u64 key_bits) const { words[word] |= u64(1) << (key_bits & 63); }
    VOXCLI_INLINE u32 rank(size_t word, u64 key_bits) const { return ends[word] - popcount(words[word] >> (key_bits & 63)); }
    u64* words;
    u32* ends;  // the bits set up to and with each word; only where it has any
  };

  View clear(size_t words) {
    size_ = (words + kStride - 1) / kStride * kStride;
    std::memset(words_.reserve(size_), 0, size_ * sizeof(u64));
    ends_.reserve(size_);
    return view();
  }
  View view() const { return {words_.data(), ends_.data()}; }

  // Prepares `rank`, and returns how many bits are set.
  u32 count() const {
    const auto [words, ends] = view();
    u32 total = 0;
    for (size_t first = 0, size = size_; first < size; first += kStride) {
      u64 any = 0;
      for (size_t i = 0; i < kStride; ++i) any |= words[first + i];
      if (!any) continue;  // most of the top level is empty
      for (size_t i = 0; i < kStride; ++i) ends[first + i] = total += popcount(words[first + i]);
    }
    return total;
  }

 private:
  static constexpr size_t kStride = 16;
  Buffer<u64> words_;
  Buffer<u32> ends_;
  size_t size_ = 0;
};

class Ranker {
 public:
  // Builds the tree, and leaves each key's word on its last level in `words`. Returns how many keys differ.
  template <class Key>
  u32 plant(const Key* keys, size_t count, u32* words) {
    Key lowest = keys[0], highest = keys[0];
    for (size_t i = 0; i < count; ++i) {
      lowest = keys[i] < lowest ? keys[i] : lowest;
      highest = keys[i] > highest ? keys[i] : highest;
    }
    // Clearing and counting a word costs a fraction of what another level costs a key.
    int shift = 0;
    while (u64(highest - lowest) >> shift >> 6 > 4 * count + 64) shift += 6;

    const u64 first = u64(lowest) >> shift >> 6;
    const Level::View top = levels_[last_ = 0].clear(size_t((u64(highest) >> shift >> 6) - first + 1));
    staged(count, [=](size_t i) { return u64(keys[i]) >> shift; }, [=](size_t i, u64 bits) {
      const size_t word = size_t((bits >> 6) - first);
      if (shift == 0) words[i] = u32(word);
      top.set(word, bits);
    });
    for (bool below_top = true; shift > 0; shift -= 6, below_top = false) {
      const Level& upper = levels_[last_];
      const Level::View above = upper.view(), below = levels_[last_ ^= 1].clear(upper.count());
      const auto descend = [=](auto word_of) {
        staged(count, [=](size_t i) { return above.rank(word_of(i), keys[i] >> shift); }, [=](size_t i, u32 word) {
          below.set(word, keys[i] >> (shift - 6));
          words[i] = word;
        });
      };
      if (below_top)
        descend([=](size_t i) { return size_t((u64(keys[i] >> shift) >> 6) - first); });
      else
        descend([=](size_t i) { return words[i]; });
    }
    return levels_[last_].count();
  }

  // Turns what `plant` left in `words` into ranks, and calls found(key, rank) for each.
  template <class Key, class Found>
  void read(const Key* keys, size_t count, u32* words, Found found) const {
    const Level::View level = levels_[last_].view();
    staged(count, [=](size_t i) { return level.rank(words[i], keys[i]); }, [=](size_t i, u32 rank) {
      found(keys[i], rank);
      words[i] = rank;
    });
  }

  template <class Key>
  u32 rank(const Key* keys, size_t count, u32* ranks) {
    const u32 distinct = plant(keys, count, ranks);
    read(keys, count, ranks, [](Key, u32) {});
    return distinct;
  }

 private:
  Level levels_[2];
  size_t last_ = 0;
};
