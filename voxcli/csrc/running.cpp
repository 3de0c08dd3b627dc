// The `Running` of maps.hpp. Its loops wait for memory, so one version serves every instruction set.
#include "maps.hpp"
#include "pages.hpp"

namespace voxcli {
namespace {

#include "steps/folds.hpp"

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

// The usual cases keep the record in registers. This one is x, y, z and an intensity.
template <class T>
VOXCLI_INLINE void sum_four(Run<T> run) {
  auto sums = read<std::array<T, 4>>(run.record);
  for (; run.length; --run.length, run.point += run.stride)
    for (size_t c = 0; c < 4; ++c) sums[c] += run.point[c];
  write(run.record, sums);
}

#ifdef __GNUC__
// These are the two passes of a centroid in float64. Compilers do not find these vectors by themselves.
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
  TwoDoubles least_xy = read<TwoDoubles>(run.record), least_yz = read<TwoDoubles>(run.record + 8), total = {};
  // Four points a turn, with the last one repeated: most runs then take one turn, so the branch can be foreseen.
  const size_t last = (run.length - 1) * run.stride;
  for (size_t done = 0, place = 0; done < run.length; done += 4) {
    for (size_t i = 0; i < 4; ++i, place = std::min(place + run.stride, last)) {
      const double* const point = run.point + place;
      const TwoDoubles xy = read<TwoDoubles>(point), yz = read<TwoDoubles>(point + 1);
      least_xy = xy < least_xy ? xy : least_xy, least_yz = yz < least_yz ? yz : least_yz;
      total += xy + yz;
    }
  }
  // One test of the total is quicker than a test of each value. The general fold is right for any values.
  if (std::isnan(total[0] + total[1])) return fold_run<Smallest>(run, 3, 0, 0);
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
      if (width == 4 && based == 3) return for_each_run<true>(points, runs, base, [](Run<T> run) { sum_four_above_three(run); });
      if (width == 3 && how_ == Reduce::min) return add_counted(points, runs, [](Run<T> run, u32) { smallest_of_three(run); });
    }
#endif
    if (base) return for_each_run<true>(points, runs, base, [=](Run<T> run) { fold_run<Add>(run, width, based, 0); });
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
      const size_t row_step = by_column ? 1 : width, column_step = by_column ? count : 1, count_at = channels * sizeof(T);
      for (size_t i = slice * kSlice; i < end; ++i) {
        if (i + kAhead < end && u32(rows[i + kAhead]) < held) prefetch_record(pages[u32(rows[i + kAhead])], pages.record_bytes);
        if (u32(rows[i]) >= held) refuse_row();
        const u8* const record = pages[u32(rows[i])];
        if (counts) counts[i] = read<i32>(record + count_at);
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

  // Asks for each run's records kAhead runs before it visits that run.
  template <bool kHasBase, class Visit>
  void for_each_run(const Table& points, const RowRuns& runs, const RunningRecords* base, Visit visit) {
    const Pages::View pages = records_.view(), base_pages = kHasBase ? base->records_.view() : pages;
    const size_t stride = points.stride, held = kHasBase ? std::min(rows_held, base->rows_held) : rows_held;
    const i32* const rows = runs.rows;
    const u8* const lengths = runs.lengths;
    const size_t count = runs.count;
    struct { u8 *record, *base; } coming[kAhead] = {};  // a dropped run has no record
    const auto ask_for = [&](size_t i) {
      auto& [record, base_record] = coming[i % kAhead];
      if (u32(rows[i]) >= held) {
        if (rows[i] >= 0) refuse_row();
        record = nullptr;
        return;
      }
      prefetch_record(record = pages[u32(rows[i])], pages.record_bytes);
      if (kHasBase) prefetch_record(base_record = base_pages[u32(rows[i])], base_pages.record_bytes);
    };
    for (size_t i = 0; i < std::min(count, kAhead); ++i) ask_for(i);
    const T* point = static_cast<const T*>(points.data);
    for (size_t i = 0; i < count; ++i) {
      const Run<T> run{point, stride, lengths ? lengths[i] : size_t(1), coming[i % kAhead].record, coming[i % kAhead].base};
      if (i + kAhead < count) ask_for(i + kAhead);
      if (run.record) visit(run);
      point += run.length * stride;
    }
  }

  Reduce how_;
  Pages records_;
};

}  // namespace

size_t RowRuns::points() const { return lengths ? std::accumulate(lengths, lengths + count, size_t(0)) : count; }

std::unique_ptr<Running> Running::make(Type type, size_t channels, Reduce how, bool has_base) {
  if (type == Type::f32) return std::make_unique<RunningRecords<float>>(channels, how, has_base);
  return std::make_unique<RunningRecords<double>>(channels, how, has_base);
}

}  // namespace voxcli
