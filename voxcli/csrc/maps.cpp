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

  // A small hash table spares nearly every search of the tree. Asking it each time is quicker than testing whether
  // the brick is still the same, which changes too often to be foreseen.
  VOXCLI_INLINE u32* brick_at(u32 z, u32 y, u32 x) {
    const u32 line = (z * 0x85EBCA77u + y * 0x9E3779B1u) >> (32 - kRecentBits);
    Brick& recent = recent_[(line + x) % (1u << kRecentBits)];  // neighbours share lines of the cache
    const Place& own = recent.first;
    if (!recent.second || ((own[0] ^ z) | (own[1] ^ y) | (own[2] ^ x))) recent = found_or_made({z, y, x});
    return recent.second;
  }

  Brick found_or_made(const Place& place) {
    brick_pages_.grow_to(bricks_.size() + 1);
    const auto [found, is_new] = bricks_.try_emplace(place, reinterpret_cast<u32*>(brick_pages_[bricks_.size()]));
    if (is_new) std::memset(found->second, 0, kBrickBytes);
    return *found;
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
    u32* slots[kBatch];
    u8 places[kBatch];
    for (size_t i = 0; i < count; ++i) {
      const i32* const cell = zyx + 3 * starts[i];
      const u32 z = u32(cell[0]), y = u32(cell[1]), x = u32(cell[2]);
      places[i] = u8((y & 3) << 2 | (x & 3));
      VOXCLI_PREFETCH_NEAR(slots[i] = i32(x) < 0 ? nullptr : brick_at(z >> 3, y >> 5, x >> 5) + slot_of(z, y, x));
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

// Some points that follow each other and share a voxel.
template <class T>
struct Run {
  const T* point;
  size_t stride, length;
  u8* record;
  const u8* base;  // the same voxel's record in the base, if there is one
};

// Any fold of any channels, of which the first `based` have a base. The voxel had `before` points.
template <class Fold, class T>
VOXCLI_INLINE void fold_run(Run<T> run, size_t width, size_t based, u32 before) {
  for (; run.length; --run.length, ++before, run.point += run.stride) {
    for (size_t c = 0; c < width; ++c) {
      const T base = c < based ? read<T>(run.base + c * sizeof(T)) : 0;
      const T value = c < based && std::isfinite(base) ? run.point[c] - base : run.point[c];
      write(run.record + c * sizeof(T), Fold::step(read<T>(run.record + c * sizeof(T)), value, i32(before)));
    }
  }
}

// The usual cases keep the record in registers: x, y, z and an intensity, and the two passes of a mean in float64.
template <class T>
VOXCLI_INLINE void sum_four(Run<T> run) {
  auto sums = read<std::array<T, 4>>(run.record);
  for (; run.length; --run.length, run.point += run.stride)
    for (size_t c = 0; c < 4; ++c) sums[c] += run.point[c];
  write(run.record, sums);
}

#ifdef __GNUC__
// Compilers do not find these vectors by themselves.
using TwoDoubles = double __attribute__((vector_size(16)));

VOXCLI_INLINE void sum_four_above_three(Run<double> run) {
  TwoDoubles sum_xy = read<TwoDoubles>(run.record), sum_rest = read<TwoDoubles>(run.record + 16);
  TwoDoubles base_xy = read<TwoDoubles>(run.base), base_rest = {read<double>(run.base + 16), 0};
  base_xy = base_xy - base_xy == 0 ? base_xy : 0, base_rest = base_rest - base_rest == 0 ? base_rest : 0;  // if finite
  for (; run.length; --run.length, run.point += run.stride)
    sum_xy += read<TwoDoubles>(run.point) - base_xy, sum_rest += read<TwoDoubles>(run.point + 2) - base_rest;
  write(run.record, sum_xy), write(run.record + 16, sum_rest);
}

VOXCLI_INLINE void smallest_of_three(Run<double> run) {
  TwoDoubles least_xy = read<TwoDoubles>(run.record), least_yz = read<TwoDoubles>(run.record + 8), any_nan = {};
  // Four points a turn, with the last one repeated: most runs then take one turn, so the branch can be foreseen.
  const size_t last = (run.length - 1) * run.stride;
  for (size_t done = 0, place = 0; done < run.length; done += 4) {
    for (size_t i = 0; i < 4; ++i, place = std::min(place + run.stride, last)) {
      const double* const point = run.point + place;
      const TwoDoubles xy = read<TwoDoubles>(point), yz = read<TwoDoubles>(point + 1);
      least_xy = xy < least_xy ? xy : least_xy, least_yz = yz < least_yz ? yz : least_yz;
      any_nan += xy + yz;
    }
  }
  if (std::isnan(any_nan[0] + any_nan[1])) return fold_run<Smallest>(run, 3, 0, 0);
  write(run.record, least_xy), write(run.record + 16, least_yz[1]);
}
#endif

// A record is the values and then any count, with no gaps, so the values may not be aligned.
template <class T>
class RunningRecords final : public Running {
 public:
  RunningRecords(size_t channel_count, Reduce how, bool is_based)
      : how_(how), records_(channel_count * sizeof(T) + (is_based ? 0 : sizeof(i32))) {
    type = sizeof(T) == 4 ? Type::f32 : Type::f64, channels = channel_count, has_base = is_based;
  }

  void add(const Table& points, const RowRuns& runs, size_t voxels, const Running* given_base) override {
    const auto* const base = static_cast<const RunningRecords*>(given_base);
    const size_t width = channels, based = base ? base->channels : 0;
    const bool sums = how_ == Reduce::sum || how_ == Reduce::mean;
    with_fold(how_, [&](auto fold) { grow_to(voxels, T(fold.kStart)); });
#ifdef __GNUC__
    if constexpr (std::is_same_v<T, double>) {
      if (width == 4 && based == 3) return add_above(points, runs, *base, [](Run<T> run) { sum_four_above_three(run); });
      if (width == 3 && how_ == Reduce::min) return add_counted(points, runs, [](Run<T> run, u32) { smallest_of_three(run); });
    }
#endif
    if (base) return add_above(points, runs, *base, [=](Run<T> run) { fold_run<Add>(run, width, based, 0); });
    if (width == 4 && sums) return add_counted(points, runs, [](Run<T> run, u32) { sum_four(run); });
    with_fold(how_, [&](auto fold) {
      add_counted(points, runs, [=](Run<T> run, u32 before) { fold_run<decltype(fold)>(run, width, 0, before); });
    });
  }

  void take(const i32* rows, size_t count, int threads, void* values, bool by_column, i32* counts) const override {
    constexpr size_t kSlice = 1 << 14;
    parallel_for((count + kSlice - 1) / kSlice, size_t(threads), [&](size_t slice, size_t) {
      const Pages::View pages = records_.view();
      const size_t end = std::min(count, (slice + 1) * kSlice), held = rows_held, width = values ? channels : 0;
      const size_t row_step = by_column ? 1 : width, column_step = by_column ? count : 1;
      for (size_t i = slice * kSlice; i < end; ++i) {
        if (i + kAhead < end && u32(rows[i + kAhead]) < held) prefetch_record(pages[u32(rows[i + kAhead])], pages.record_bytes);
        if (u32(rows[i]) >= held) refuse_row();
        const u8* const record = pages[u32(rows[i])];
        if (counts) counts[i] = read<i32>(record + width * sizeof(T));
        for (size_t c = 0; c < width; ++c) static_cast<T*>(values)[i * row_step + c * column_step] = read<T>(record + c * sizeof(T));
      }
    });
  }

  size_t record_bytes() const override { return records_.record_bytes(); }

 private:
  static constexpr size_t kAhead = 64;

  [[noreturn]] static void refuse_row() { throw std::out_of_range("a point's row is not that of a voxel"); }

  VOXCLI_INLINE static void prefetch_record(const u8* record, size_t bytes) {
    VOXCLI_PREFETCH_NEAR(record);
    VOXCLI_PREFETCH_NEAR(record + bytes - 1);
  }

  void grow_to(size_t voxels, T start) {
    records_.grow_to(voxels);
    const Pages::View pages = records_.view();
    const bool has_count = !has_base;
    for (size_t row = rows_held, width = channels; row < voxels; ++row) {
      u8* const record = pages[row];
      for (size_t c = 0; c < width; ++c) write(record + c * sizeof(T), start);
      if (has_count) write(record + width * sizeof(T), i32(0));
    }
    rows_held = std::max(rows_held, voxels);
  }

  template <class Fold>
  void add_counted(const Table& points, const RowRuns& runs, Fold fold) {
    u32 most = u32(most_points);
    for_each_run<false>(points, runs, nullptr, [=, &most, count_at = channels * sizeof(T)](Run<T> run) {
      const u32 before = read<u32>(run.record + count_at), after = u32(before + run.length);
      fold(run, before);
      write(run.record + count_at, after);
      most = std::max(most, after);
    });
    most_points = most;
  }

  template <class Fold>
  void add_above(const Table& points, const RowRuns& runs, const RunningRecords& base, Fold fold) {
    for_each_run<true>(points, runs, &base, fold);
  }

  template <bool kHasBase, class Visit>
  void for_each_run(const Table& points, const RowRuns& runs, const RunningRecords* base, Visit visit) {
    const Pages::View pages = records_.view(), base_pages = kHasBase ? base->records_.view() : pages;
    const size_t stride = points.stride, held = kHasBase ? std::min(rows_held, base->rows_held) : rows_held;
    const auto [rows, lengths, count] = runs;
    std::vector<u8> room(pages.record_bytes);
    u8* const spare = room.data();  // for dropped points
    struct { u8 *record, *base; } coming[kAhead];
    const auto ask_for = [&, rows = rows](size_t i) {
      auto& [record, base_record] = coming[i % kAhead];
      if (u32(rows[i]) >= held) {
        if (rows[i] >= 0) refuse_row();
        record = base_record = spare;
        return;
      }
      prefetch_record(record = pages[u32(rows[i])], pages.record_bytes);
      if (kHasBase) prefetch_record(base_record = base_pages[u32(rows[i])], base_pages.record_bytes);
    };
    for (size_t i = 0; i < std::min(count, kAhead); ++i) ask_for(i);
    const T* point = static_cast<const T*>(points.data);
    for (size_t i = 0; i < count; ++i) {
      const Run<T> run{point, stride, lengths ? lengths[i] : size_t(1), coming[i % kAhead].record, kHasBase ? coming[i % kAhead].base : nullptr};
      if (i + kAhead < count) ask_for(i + kAhead);
      visit(run);
      point += run.length * stride;
    }
  }

  Reduce how_;
  Pages records_;
};

}  // namespace

size_t RowRuns::points() const { return lengths ? std::accumulate(lengths, lengths + count, size_t(0)) : count; }

std::unique_ptr<CellIndex> CellIndex::make() { return std::make_unique<TiledIndex>(); }

std::unique_ptr<Running> Running::make(Type type, size_t channels, Reduce how, bool has_base) {
  if (type == Type::f32) return std::make_unique<RunningRecords<float>>(channels, how, has_base);
  return std::make_unique<RunningRecords<double>>(channels, how, has_base);
}

}  // namespace voxcli
