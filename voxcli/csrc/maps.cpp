// The loops here wait for memory, so one version serves every instruction set.
#include "maps.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

#include "steps/folds.hpp"
#include "steps/widen.hpp"

// Records of one size, in pages, so that growing neither moves them nor holds two copies.
class Pages {
 public:
  explicit Pages(size_t record_bytes) : record_bytes_(record_bytes) {
    while (shift_ > 0 && record_bytes << (shift_ - 1) >= kPageBytes) --shift_;
  }

  // New records are not initialised.
  void grow_to(size_t records) {
    while (starts_.size() << shift_ < records) starts_.push_back(pages_.emplace_back().reserve(record_bytes_ << shift_));
  }

  VOXCLI_INLINE u8* operator[](size_t record) const {
    return starts_[record >> shift_] + (record & ((size_t(1) << shift_) - 1)) * record_bytes_;
  }

  size_t record_bytes() const { return record_bytes_; }

 private:
  static constexpr size_t kPageBytes = 8 << 20;  // large enough for the system's huge pages
  size_t record_bytes_;
  int shift_ = 21;
  std::vector<Buffer<u8>> pages_;
  std::vector<u8*> starts_;
};

// A hash table of tiles of 4 x 4 cells in x and y. A tile's rows fill one cache line, which neighbouring points share.
class TiledIndex final : public CellIndex {
 public:
  void number(const i32* zyx, size_t count, i32* rows) override {
    for (size_t start = 0; start < count; start += kBatch) number_batch(zyx + 3 * start, std::min(kBatch, count - start), rows + start);
  }

  void drain(i32* zyx, i32* rows) override {
    Slot* const slots = slots_.data();
    Slot* const end = std::remove_if(slots, slots + capacity_, [](const Slot& slot) { return slot.tile == kFree; });
    sort_tiles(slots, end);
    for (const Slot *first = slots, *last = slots; first < end; first = last) {
      while (last < end && last->strip == first->strip) ++last;
      for (u32 y = 0; y < 4; ++y) {
        for (const Slot* slot = first; slot < last; ++slot) {
          if (y == 0 && end - slot > 16) VOXCLI_PREFETCH(tile(slot[16].tile));
          for (u32 x = 0; x < 4; ++x) {
            const i32 row = tile(slot->tile)[4 * y + x];
            if (row < 0) continue;
            *rows++ = row;
            *zyx++ = i32(slot->strip >> 32), *zyx++ = i32(u32(slot->strip) << 2 | y), *zyx++ = i32(slot->x << 2 | x);
          }
        }
      }
    }
    *this = TiledIndex();
  }

  size_t size() const override { return size_; }
  size_t bytes() const override { return capacity_ * sizeof(Slot) + tile_count_ * kTileBytes; }

 private:
  static constexpr size_t kBatch = 512, kTileBytes = 16 * sizeof(i32);
  static constexpr u32 kFree = ~u32(0);

  struct Slot {
    u64 strip;  // z, and then the tile's place in y
    u32 x, tile;
  };

  i32* tile(u32 number) const { return reinterpret_cast<i32*>(tiles_[number]); }

  VOXCLI_INLINE size_t home(const Slot& slot) const {
    constexpr u64 kOdd = 0x9E3779B97F4A7C15;
    const u64 mixed = slot.strip * kOdd + slot.x;
    return size_t((mixed ^ mixed >> 32) * kOdd >> (64 - bits_));
  }

  VOXCLI_INLINE Slot& find(const Slot& wanted, size_t place) const {
    for (Slot* const slots = slots_.data();; place = (place + 1) & (capacity_ - 1))
      if (((slots[place].strip == wanted.strip) & (slots[place].x == wanted.x)) | (slots[place].tile == kFree)) return slots[place];
  }

  void double_slots() {
    Buffer<Slot> other;
    const size_t before = capacity_, after = size_t(2) << bits_;
    std::fill_n(other.reserve(after), after, Slot{0, 0, kFree});
    std::swap(other, slots_);
    capacity_ = after, ++bits_;
    for (const Slot* slot = other.data(); slot < other.data() + before; ++slot)
      if (slot->tile != kFree) find(*slot, home(*slot)) = *slot;
  }

  // In stages, each of which asks for the memory that the next one needs.
  void number_batch(const i32* zyx, size_t count, i32* rows) {
    if (size_ + count > size_t(std::numeric_limits<i32>::max())) throw std::length_error("there are too many cells");
    if (10 * (tile_count_ + count) > 7 * capacity_) double_slots();
    tiles_.grow_to(tile_count_ + count);

    Slot runs[kBatch + 1];  // of points in one tile
    u32 run_of[kBatch], places[kBatch];
    size_t run_count = 0;
    Slot last{0, kFree, 0};
    for (size_t i = 0; i < count; ++i) {
      const u32 z = u32(zyx[3 * i]), y = u32(zyx[3 * i + 1]), x = u32(zyx[3 * i + 2]);
      const Slot own{u64(z) << 32 | y >> 2, x >> 2, 0};
      runs[run_count] = own;
      run_count += (own.strip != last.strip) | (own.x != last.x);
      last = own;
      run_of[i] = u32(run_count - 1);
      places[i] = i32(x) < 0 ? kFree : (y & 3) << 2 | (x & 3);
    }
    size_t homes[kBatch];
    for (size_t run = 0; run < run_count; ++run) VOXCLI_PREFETCH(slots_.data() + (homes[run] = home(runs[run])));
    i32* tiles[kBatch];
    for (size_t run = 0; run < run_count; ++run) {
      if (i32(runs[run].x << 2) < 0) continue;
      Slot& slot = find(runs[run], homes[run]);
      if (slot.tile == kFree) {
        slot = {runs[run].strip, runs[run].x, u32(tile_count_++)};
        std::memset(tile(slot.tile), 0xFF, kTileBytes);
      }
      VOXCLI_PREFETCH(tiles[run] = tile(slot.tile));
    }
    i32 next = i32(size_);
    for (size_t i = 0; i < count; ++i) {
      if (places[i] == kFree) {
        rows[i] = -1;
        continue;
      }
      i32& held = tiles[run_of[i]][places[i]];
      const i32 is_new = held >> 31;  // all bits or none: a branch would be mispredicted
      rows[i] = held = (held & ~is_new) | (next & is_new);
      next -= is_new;
    }
    size_ = size_t(next);
  }

  // A radix sort, on the bits in which the tiles differ from the lowest.
  static void sort_tiles(Slot* begin, Slot* end) {
    constexpr int kDigit = 11;
    const size_t count = size_t(end - begin);
    Buffer<Slot> room;
    Slot *from = begin, *to = room.reserve(count);
    for (int axis = 0; axis < 3; ++axis) {
      const auto value = [=](const Slot& slot) { return axis ? u32(slot.strip >> 32 * (axis - 1)) : slot.x; };
      u32 low = kFree, high = 0;
      for (size_t i = 0; i < count; ++i) low = std::min(low, value(from[i])), high = std::max(high, value(from[i]));
      for (int shift = 0; count && shift < bit_width(high - low); shift += kDigit, std::swap(from, to)) {
        const auto digit = [=](const Slot& slot) { return (value(slot) - low) >> shift & ((1 << kDigit) - 1); };
        std::vector<size_t> starts((1 << kDigit) + 1);
        for (size_t i = 0; i < count; ++i) ++starts[digit(from[i]) + 1];
        for (size_t next = 1; next < starts.size(); ++next) starts[next] += starts[next - 1];
        for (size_t i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
      }
    }
    if (from != begin) std::copy_n(from, count, begin);
  }

  Buffer<Slot> slots_;
  int bits_ = 11;
  size_t capacity_ = 0, tile_count_ = 0, size_ = 0;
  Pages tiles_{kTileBytes};
};

// A record is a count and then the values, with no gaps, so the values may not be aligned.
template <class T>
class RunningRecords final : public Running {
 public:
  RunningRecords(size_t channel_count, Reduce how) : how_(how), records_(sizeof(i32) + channel_count * sizeof(T)) {
    type = sizeof(T) == 4 ? Type::f32 : Type::f64, channels = channel_count;
  }

  void add(const Column* columns, const i32* rows, size_t count, size_t voxels, const Running* base) override {
    with_fold(how_, [&](auto fold) { add_by<decltype(fold)>(columns, rows, count, voxels, base); });
  }

  void take(const i32* rows, size_t count, void* values, i32* counts) const override {
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) prefetch(rows[i + kAhead]);
      const u8* const record = records_[checked(rows[i])];
      counts[i] = read<i32>(record);
      for (size_t c = 0; values && c < channels; ++c) static_cast<T*>(values)[i * channels + c] = read<T>(record + at(c));
    }
  }

  size_t bytes() const override { return rows_held * records_.record_bytes(); }

 private:
  template <class> friend class RunningRecords;
  static constexpr size_t kAhead = 24;

  static constexpr size_t at(size_t channel) { return sizeof(i32) + channel * sizeof(T); }

  template <class Value>
  VOXCLI_INLINE static Value read(const u8* place) {
    Value value;
    std::memcpy(&value, place, sizeof value);
    return value;
  }

  template <class Value>
  VOXCLI_INLINE static void write(u8* place, Value value) { std::memcpy(place, &value, sizeof value); }

  VOXCLI_INLINE size_t checked(i32 row) const {
    if (u32(row) >= rows_held) throw std::out_of_range("a point's row is not that of a voxel");
    return u32(row);
  }

  VOXCLI_INLINE void prefetch(i32 row) const {
    if (u32(row) < rows_held) VOXCLI_PREFETCH(records_[u32(row)]);
  }

  void grow_to(size_t voxels, T start) {
    records_.grow_to(voxels);
    for (; rows_held < voxels; ++rows_held) {
      u8* const record = records_[rows_held];
      write(record, i32(0));
      for (size_t c = 0, width = channels; c < width; ++c) write(record + at(c), start);
    }
  }

  // Finds a block's records, and asks for their memory. A dropped point gets `spare`.
  void locate(const i32* rows, size_t count, u8* spare, u8** records) const {
    const size_t last_byte = records_.record_bytes() - 1;
    for (size_t i = 0; i < count; ++i) {
      records[i] = rows[i] < 0 ? spare : records_[checked(rows[i])];
      VOXCLI_PREFETCH(records[i]);
      VOXCLI_PREFETCH(records[i] + last_byte);
    }
  }

  // A channel at a time, over a block of points whose records stay in the cache.
  template <class Fold>
  void add_by(const Column* columns, const i32* rows, size_t count, size_t voxels, const Running* base) {
    constexpr size_t kPoints = 256;
    grow_to(voxels, T(Fold::kStart));
    const auto* const bases = static_cast<const RunningRecords<double>*>(base);
    std::vector<u8> spare(RunningRecords<double>::at(channels));
    u8 *records[kPoints], *base_records[kPoints];
    i32 before[kPoints];
    double values[kPoints];
    for (size_t start = 0; start < count; start += kPoints) {
      const size_t size = std::min(kPoints, count - start);
      locate(rows + start, size, spare.data(), records);
      if (bases) bases->locate(rows + start, size, spare.data(), base_records);
      for (size_t i = 0; i < size; ++i) write(records[i], u32(before[i] = read<i32>(records[i])) + 1);
      for (size_t c = 0; c < channels; ++c) {
        read_block(columns[c], start, size, values);
        for (size_t i = 0, based = bases && c < bases->channels ? size : 0; i < based; ++i) {
          const double own = read<double>(base_records[i] + bases->at(c));
          if (std::isfinite(own)) values[i] -= own;
        }
        for (size_t i = 0; i < size; ++i)
          write(records[i] + at(c), Fold::step(read<T>(records[i] + at(c)), T(values[i]), before[i]));
      }
    }
  }

  Reduce how_;
  Pages records_;
};

}  // namespace

std::unique_ptr<CellIndex> CellIndex::make() { return std::make_unique<TiledIndex>(); }

std::unique_ptr<Running> Running::make(Type type, size_t channels, Reduce how) {
  if (type == Type::f32) return std::make_unique<RunningRecords<float>>(channels, how);
  return std::make_unique<RunningRecords<double>>(channels, how);
}

}  // namespace voxcli
