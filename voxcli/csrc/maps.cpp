// The loops here wait for memory, so one version serves every instruction set.
#include "maps.hpp"

#include <map>

#include "support.hpp"

namespace voxcli {
namespace {

#include "steps/folds.hpp"
#include "steps/staged.hpp"

template <class Value>
VOXCLI_INLINE Value read(const void* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class Value>
VOXCLI_INLINE void write(u8* place, Value value) { std::memcpy(place, &value, sizeof value); }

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

  // A copy for a loop, which would otherwise read the members again after each of its stores.
  struct View {
    VOXCLI_INLINE u8* operator[](size_t record) const { return starts[record >> shift] + (record & within) * record_bytes; }
    u8* const* starts;
    size_t record_bytes, within;
    int shift;
  };
  VOXCLI_INLINE View view() const { return {starts_.data(), record_bytes_, (size_t(1) << shift_) - 1, shift_}; }
  VOXCLI_INLINE u8* operator[](size_t record) const { return view()[record]; }

  size_t record_bytes() const { return record_bytes_; }

 private:
  static constexpr size_t kPageBytes = 8 << 20;  // large enough for the system's huge pages
  size_t record_bytes_;
  int shift_ = 21;
  std::vector<Buffer<u8>> pages_;
  std::vector<u8*> starts_;
};

// Space is split into bricks of 32 x 32 x 8 cells, and those into tiles of 4 x 4 x 1, each made when a point first hits
// it. A tile's rows fill one cache line, which neighbouring points share.
class TiledIndex final : public CellIndex {
 public:
  size_t number(const i32* zyx, size_t count, i32* rows, u8* lengths) override {
    size_t runs = 0, unsearched = 0;
    for (size_t first = 0; first < count; first += kBatch) {
      const size_t size = std::min(kBatch, count - first);
      u32 starts[kBatch + 1];
      size_t found = unsearched ? size : find_runs(zyx + 3 * first, size, starts);
      if (!unsearched && 16 * found > 15 * size) unsearched = 16;  // shuffled points have no runs worth finding
      if (unsearched) {
        --unsearched;
        found = size;
        std::iota(starts, starts + size + 1, 0u);
      }
      for (size_t run = 0; run < found; ++run) lengths[runs + run] = u8(starts[run + 1] - starts[run]);
      number_batch(zyx + 3 * first, starts, found, rows + runs);
      runs += found;
    }
    return runs;
  }

  void sorted(const std::array<i32, 3>& shift, i32* zyx, i32* rows) const override {
    const std::vector<Brick> all(bricks_.begin(), bricks_.end());
    const auto end_of_run = [](const Brick* first, const Brick* end, size_t axis) {
      return std::find_if(first, end, [=](const Brick& brick) { return brick.first[axis] != first->first[axis]; });
    };
    Written written{shift, zyx, rows};
    for (const Brick *layer = all.data(), *end = layer + all.size(), *layer_end; layer < end; layer = layer_end) {
      layer_end = end_of_run(layer, end, 0);
      for (u32 z = 0; z < 8; ++z) {
        for (const Brick *line = layer, *line_end; line < layer_end; line = line_end) {
          line_end = end_of_run(line, layer_end, 1);
          for (u32 y = 0; y < 32; y += 4) write_strip(line, line_end, z, y, written);
        }
      }
    }
  }

  size_t size() const override { return size_; }
  size_t bytes() const override { return bricks_.size() * kBrickBytes + tile_count_ * kTileBytes; }

 private:
  static constexpr size_t kBatch = 1024, kLongestRun = 128, kTileBytes = 16 * sizeof(i32), kBrickBytes = 512 * sizeof(u32);
  static constexpr int kRecentBits = 15;

  using Place = std::array<u32, 3>;      // of a brick, as z, y, x
  using Brick = std::pair<Place, u32*>;  // with the number of each of its tiles, or 0

  struct Written {
    std::array<i32, 3> shift;
    i32 *zyx, *rows;
    size_t count = 0;
    std::vector<std::pair<u32, const i32*>> strip = {};  // each tile's x, and its rows
  };

  i32* tile(u32 number) const { return reinterpret_cast<i32*>(tiles_[number]); }
  static size_t slot_of(u32 z, u32 y, u32 x) { return (z & 7) << 6 | (y & 28) << 1 | (x & 28) >> 2; }

  // A small hash table spares nearly every search of the tree.
  u32* brick_at(const Place& place) {
    Brick& recent = recent_[(place[0] * 0x9E3779B1u + place[1] * 0x85EBCA77u + place[2] * 0xC2B2AE3Du) >> (32 - kRecentBits)];
    const Place& own = recent.first;
    if (recent.second && ((own[0] ^ place[0]) | (own[1] ^ place[1]) | (own[2] ^ place[2])) == 0) return recent.second;
    brick_pages_.grow_to(bricks_.size() + 1);
    const auto [found, is_new] = bricks_.try_emplace(place, reinterpret_cast<u32*>(brick_pages_[bricks_.size()]));
    if (is_new) std::memset(found->second, 0, kBrickBytes);
    recent = *found;
    return recent.second;
  }

  // Writes where each run of equal cells starts and where the last ends, and returns how many there are.
  static size_t find_runs(const i32* zyx, size_t count, u32* starts) {
    size_t runs = 0;
    for (size_t first = 0; first < count; first += kLongestRun) {
      starts[runs++] = u32(first);
      for (size_t i = first + 1, end = std::min(count, first + kLongestRun); i < end; ++i) {
        const i32* const cell = zyx + 3 * i;
        prefetch_past(cell, 3 * kBatch * sizeof(i32));
        starts[runs] = u32(i);
        runs += ((read<u64>(cell) ^ read<u64>(cell - 3)) | u32(cell[2] ^ cell[-1])) != 0;
      }
    }
    starts[runs] = u32(count);
    return runs;
  }

  // Numbers the cells at `starts`, in stages, each of which asks for the memory that the next one needs.
  void number_batch(const i32* zyx, const u32* starts, size_t count, i32* rows) {
    if (size_ + count > size_t(std::numeric_limits<i32>::max())) throw std::length_error("there are too many cells");
    tiles_.grow_to(tile_count_ + count);
    u32 *slots[kBatch], *brick = nullptr;
    u32 places[kBatch], last_z = 0, last_y = 0, last_x = 0;
    for (size_t i = 0; i < count; ++i) {
      const i32* const cell = zyx + 3 * starts[i];
      const u32 z = u32(cell[0]), y = u32(cell[1]), x = u32(cell[2]);
      places[i] = (y & 3) << 2 | (x & 3);
      slots[i] = nullptr;
      if (i32(x) < 0) continue;
      if (!brick || ((z ^ last_z) >> 3 | ((y ^ last_y) | (x ^ last_x)) >> 5)) brick = brick_at({z >> 3, y >> 5, x >> 5});
      last_z = z, last_y = y, last_x = x;
      VOXCLI_PREFETCH_NEAR(slots[i] = brick + slot_of(z, y, x));
    }
    i32 *cells[kBatch], dropped = std::numeric_limits<i32>::max();  // no row, and not new either
    const Pages::View tiles = tiles_.view();
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] && !*slots[i]) std::memset(tiles[*slots[i] = u32(tile_count_++)], 0xFF, kTileBytes);
      VOXCLI_PREFETCH_NEAR(cells[i] = slots[i] ? reinterpret_cast<i32*>(tiles[*slots[i]]) + places[i] : &dropped);
    }
    i32 next = i32(size_);
    staged(count, [&](size_t i) { return cells[i]; }, [&](size_t i, i32* cell) {
      const i32 is_new = *cell >> 31;  // all bits or none: a branch would be mispredicted
      *cell = (*cell & ~is_new) | (next & is_new);
      rows[i] = cell == &dropped ? -1 : *cell;
      next -= is_new;
    });
    size_ = size_t(next);
  }

  // The cells of four neighbouring y at one z, through a line of bricks.
  void write_strip(const Brick* line, const Brick* end, u32 z, u32 first_y, Written& written) const {
    written.strip.clear();
    for (const Brick* brick = line; brick < end; ++brick) {
      for (u32 x = 0; x < 32; x += 4) {
        if (const u32 number = brick->second[slot_of(z, first_y, x)]) {
          VOXCLI_PREFETCH(tile(number));
          written.strip.emplace_back(brick->first[2] << 5 | x, tile(number));
        }
      }
    }
    const auto [shift, zyx, rows] = std::tuple(written.shift, written.zyx, written.rows);
    size_t count = written.count;
    for (u32 y = 0; y < 4; ++y) {
      const i32 cell_z = i32((line->first[0] << 3 | z) + u32(shift[0])), cell_y = i32((line->first[1] << 5 | first_y | y) + u32(shift[1]));
      for (const auto& [first_x, held] : written.strip) {
        i32 four[4];
        std::memcpy(four, held + 4 * y, sizeof four);
        // To avoid a branch, an empty cell is written too, and then overwritten.
        for (u32 x = 0; x < 4 && count < size_; count += four[x++] >= 0) {
          rows[count] = four[x];
          if (zyx) zyx[3 * count] = cell_z, zyx[3 * count + 1] = cell_y, zyx[3 * count + 2] = i32(first_x + x + u32(shift[2]));
        }
      }
    }
    written.count = count;
  }

  std::map<Place, u32*> bricks_;
  std::vector<Brick> recent_ = std::vector<Brick>(size_t(1) << kRecentBits);
  Pages brick_pages_{kBrickBytes}, tiles_{kTileBytes};
  size_t tile_count_ = 1, size_ = 0;  // no tile has the number 0
};

// A record is a count and then the values, with no gaps, so the values may not be aligned.
template <class T>
class RunningRecords final : public Running {
 public:
  RunningRecords(size_t channel_count, Reduce how) : how_(how), records_(sizeof(i32) + channel_count * sizeof(T)) {
    type = sizeof(T) == 4 ? Type::f32 : Type::f64, channels = channel_count;
  }

  void add(const Table& points, const RowRuns& runs, size_t voxels, const Running* base) override {
    const auto* const bases = static_cast<const RunningRecords*>(base);
    with_fold(how_, [&](auto fold) {
      using Fold = decltype(fold);
      grow_to(voxels, T(Fold::kStart));
      // The usual cases are unrolled: x, y, z and an intensity, and the two passes of a mean in float64.
      if constexpr (std::is_same_v<Fold, Add>) {
        if (channels == 4 && !base) return add_by<Fold, 4, 0>(points, runs, bases);
        if (channels == 4 && base->channels == 3) return add_by<Fold, 4, 3>(points, runs, bases);
      } else if constexpr (std::is_same_v<Fold, Smallest>) {
        if (channels == 3 && !base) return add_by<Fold, 3, 0>(points, runs, bases);
      }
      add_by<Fold, 0, 0>(points, runs, bases);
    });
  }

  void take(const i32* rows, size_t count, int threads, void* values, i32* counts) const override {
    constexpr size_t kSlice = 1 << 14;
    parallel_for((count + kSlice - 1) / kSlice, size_t(threads), [&](size_t slice, size_t) {
      const size_t end = std::min(count, (slice + 1) * kSlice), width = values ? channels : 0;
      for (size_t i = slice * kSlice; i < end; ++i) {
        if (i + kAhead < end && u32(rows[i + kAhead]) < rows_held) prefetch_record(records_[u32(rows[i + kAhead])], width);
        const u8* const record = records_[checked(rows[i], rows_held)];
        counts[i] = read<i32>(record);
        for (size_t c = 0; c < width; ++c) static_cast<T*>(values)[i * width + c] = read<T>(record + at(c));
      }
    });
  }

  size_t bytes() const override { return rows_held * records_.record_bytes(); }

 private:
  static constexpr size_t kAhead = 32, kBytesAhead = 2048, kBatch = 1024;

  static constexpr size_t at(size_t channel) { return sizeof(i32) + channel * sizeof(T); }

  VOXCLI_INLINE static size_t checked(i32 row, size_t held) {
    if (u32(row) >= held) throw std::out_of_range("a point's row is not that of a voxel");
    return u32(row);
  }

  VOXCLI_INLINE static void prefetch_record(const u8* record, size_t width) {
    VOXCLI_PREFETCH_NEAR(record);
    VOXCLI_PREFETCH_NEAR(record + at(width) - 1);
  }

  void grow_to(size_t voxels, T start) {
    records_.grow_to(voxels);
    const Pages::View pages = records_.view();
    for (size_t row = rows_held, width = channels; row < voxels; ++row) {
      u8* const record = pages[row];
      write(record, i32(0));
      for (size_t c = 0; c < width; ++c) write(record + at(c), start);
    }
    rows_held = std::max(rows_held, voxels);
  }

  // A run of dropped points gets `spare`, and so do the kAhead places after the last run.
  void locate(const i32* rows, size_t count, u8* spare, u8** records) const {
    const Pages::View pages = records_.view();
    const size_t held = rows_held;
    for (size_t i = 0; i < count; ++i) records[i] = rows[i] < 0 ? spare : pages[checked(rows[i], held)];
    std::fill_n(records + count, kAhead, spare);
  }

  // The record's values stay in registers meanwhile. The first kBased of them have a base.
  template <class Fold, size_t kChannels, size_t kBased>
  VOXCLI_INLINE static void fold_run(const T* point, size_t stride, size_t length, u8* record, const u8* base_record) {
    T folded[kChannels], bases[kChannels] = {};
    for (size_t c = 0; c < kChannels; ++c) folded[c] = read<T>(record + at(c));
    for (size_t c = 0; c < kBased; ++c) bases[c] = read<T>(base_record + at(c));
    // Here and below, one test of a sum is quicker than a test of each value.
    if (!std::isfinite(std::accumulate(bases + 1, bases + kChannels, bases[0])))
      for (T& base : bases) base = std::isfinite(base) ? base : 0;
    u32 before = read<u32>(record);
    for (; length; --length, ++before, point += stride) {
      prefetch_past(point, kBytesAhead);
      T values[kChannels];
      for (size_t c = 0; c < kChannels; ++c) values[c] = kBased ? point[c] - bases[c] : point[c];
      if constexpr (std::is_same_v<Fold, Smallest>) {
        if (!std::isnan(std::accumulate(values + 1, values + kChannels, values[0]))) {
          for (size_t c = 0; c < kChannels; ++c) folded[c] = Fold::step_by_number(folded[c], values[c]);
          continue;
        }
      }
      for (size_t c = 0; c < kChannels; ++c) folded[c] = Fold::step(folded[c], values[c], i32(before));
    }
    for (size_t c = 0; c < kChannels; ++c) write(record + at(c), folded[c]);
    write(record, before);
  }

  // The same for numbers of channels that are only known at run time.
  template <class Fold>
  VOXCLI_INLINE static void fold_run(const T* point, size_t stride, size_t length, u8* record, const u8* base_record,
                                     size_t width, size_t based) {
    u32 before = read<u32>(record);
    for (; length; --length, ++before, point += stride) {
      for (size_t c = 0; c < width; ++c) {
        const T base = c < based ? read<T>(base_record + at(c)) : 0;
        const T value = c < based && std::isfinite(base) ? point[c] - base : point[c];
        write(record + at(c), Fold::step(read<T>(record + at(c)), value, i32(before)));
      }
    }
    write(record, before);
  }

  // With kChannels 0, the numbers of channels are only known at run time.
  template <class Fold, size_t kChannels, size_t kBased>
  void add_by(const Table& points, const RowRuns& runs, const RunningRecords* bases) {
    const size_t width = kChannels ? kChannels : channels, based = kChannels ? kBased : bases ? bases->channels : 0;
    const size_t stride = points.stride;
    const T* point = static_cast<const T*>(points.data);
    std::vector<u8> spare(at(width));
    u8 *records[kBatch + kAhead], *base_records[kBatch + kAhead];
    for (size_t start = 0; start < runs.count; start += kBatch) {
      const size_t size = std::min(kBatch, runs.count - start);
      locate(runs.rows + start, size, spare.data(), records);
      if (based) bases->locate(runs.rows + start, size, spare.data(), base_records);
      const auto fold = [&](size_t i, size_t length) {
        prefetch_record(records[i + kAhead], width);
        if (based) prefetch_record(base_records[i + kAhead], based);
        const u8* const base_record = based ? base_records[i] : nullptr;
        if constexpr (kChannels != 0)
          fold_run<Fold, kChannels, kBased>(point, stride, length, records[i], base_record);
        else
          fold_run<Fold>(point, stride, length, records[i], base_record, width, based);
        point += length * stride;
      };
      if (const u8* const lengths = runs.lengths)
        for (size_t i = 0; i < size; ++i) fold(i, lengths[start + i]);
      else
        for (size_t i = 0; i < size; ++i) fold(i, 1);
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
