// These loops wait for memory, so they are compiled once, and not for each instruction set.
#include "layer.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

#include "steps/staged.hpp"

constexpr size_t kBytesAThread = 8 << 20;  // with less to do, a thread costs more than it saves

template <class To, class From>
VOXCLI_INLINE To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

enum class Half : u16 {};
enum class BrainFloat : u16 {};

VOXCLI_INLINE float widened(float value) { return value; }
VOXCLI_INLINE double widened(double value) { return value; }
VOXCLI_INLINE float widened(BrainFloat value) { return same_bits<float>(u32(value) << 16); }

// With no branch, and no arithmetic on subnormal floats, which is slow and which a program may have turned off.
VOXCLI_INLINE float widened(Half value) {
  const i32 magnitude = i32(value) & 0x7fff;
  const i32 exponent_shift = (112 << 23) + (magnitude >= 0x7c00 ? 112 << 23 : 0);  // infinity and NaN stay so
  const i32 subnormal = same_bits<i32>(float(magnitude) * 0x1p-24f), normal = (magnitude << 13) + exponent_shift;
  return same_bits<float>(u32(magnitude < 0x400 ? subnormal : normal) | (u32(value) & 0x8000) << 16);
}

void require_dropped(i32 row) {
  if (row != -1) throw std::out_of_range("the index holds a row that there is no voxel for");
}

// Calls `visit` with the length as a compile-time constant if it is one of the listed, and otherwise as it is.
template <size_t... kUsual, class Visit>
void with_length(size_t length, Visit visit) {
  if (!((length == kUsual && (visit(std::integral_constant<size_t, kUsual>{}), true)) || ...)) visit(length);
}

template <class Stored, class Total>
VOXCLI_INLINE void add_point(const Stored* __restrict values, size_t channels, Total* __restrict sums) {
  for (size_t c = 0; c < channels; ++c) sums[c] += widened(values[c]);
}

template <class Stored, class Total, size_t kChannels>
VOXCLI_INLINE void add_point(const Stored* values, std::integral_constant<size_t, kChannels>, Total* sums) {
  Total added[kChannels];  // loads before stores, so that the compiler makes one vector operation of it
  for (size_t c = 0; c < kChannels; ++c) added[c] = sums[c] + widened(values[c]);
  for (size_t c = 0; c < kChannels; ++c) sums[c] = added[c];
}

// A NaN beats every number, as in torch.
template <Reduce kHow, class Stored, class Total>
VOXCLI_INLINE void compare_point(const Stored* __restrict values, size_t channels, i32 point, Total* __restrict best,
                                 i32* __restrict winners) {
  for (size_t c = 0; c < channels; ++c) {
    const Total value = widened(values[c]), before = best[c];
    const i32 earlier = winners[c];
    const bool wins = !(kHow == Reduce::max ? value <= before : value >= before) & (before == before);
    best[c] = wins ? value : before;
    winners[c] = wins ? point : earlier;
  }
}

// Reduces the voxels from `first` up to `end`. Each thread has its own, so a voxel's points stay in their order.
template <class Stored, class Total>
void reduce_voxels(const Table& features, const PointMap map, const i32* counts, Reduce how, size_t first, size_t end,
                   Total* reduced, i32* winners) {
  const size_t channels = features.columns, stride = features.stride;
  const auto each_point = [=, table = static_cast<const Stored*>(features.data)](auto visit) {
    staged(map.points, [=](size_t point) { return map.rows[point]; }, [=](size_t point, i32 row) {
      if (size_t(row) - first < end - first)
        visit(table + point * stride, i32(point), size_t(row));
      else if (size_t(row) >= map.voxels)
        require_dropped(row);
    });
  };

  if (how == Reduce::sum || how == Reduce::mean) {
    std::fill(reduced + first * channels, reduced + end * channels, Total(0));
    with_length<3, 4>(channels, [=](auto length) {
      each_point([=](const Stored* values, i32, size_t row) { add_point(values, length, reduced + row * length); });
      for (size_t row = first; how == Reduce::mean && row < end; ++row)
        for (size_t c = 0; c < length; ++c) reduced[row * length + c] /= Total(counts[row]);
    });
    return;
  }
  std::fill(reduced + first * channels, reduced + end * channels, Total(how == Reduce::max ? -kInfinity : kInfinity));
  std::fill(winners + first * channels, winners + end * channels, -1);
  each_point([=](const Stored* values, i32 point, size_t row) {
    i32* const own = winners + row * channels;
    if (own[0] < 0) std::fill_n(own, channels, point);  // which wins even if it only equals the starting value
    if (how == Reduce::max)
      compare_point<Reduce::max>(values, channels, point, reduced + row * channels, own);
    else
      compare_point<Reduce::min>(values, channels, point, reduced + row * channels, own);
  });
}

// Where each thread's voxels start, and where the last one's end, so that all get about as many points.
std::vector<size_t> shares_of(const i32* counts, size_t voxels, size_t threads) {
  std::vector<size_t> borders{0};
  u64 total = 0, passed = 0;
  for (size_t row = 0; threads > 1 && row < voxels; ++row) total += u32(counts[row]);
  for (size_t row = 0; borders.size() < threads && row < voxels; ++row)
    if ((passed += u32(counts[row])) >= total / threads * borders.size()) borders.push_back(row + 1);
  borders.push_back(voxels);
  return borders;
}

// Has each thread write a stretch of the points' rows: by `to_voxel(point, row)`, or else by `to_none(point)`.
template <class ToVoxel, class ToNone>
void write_points(const PointMap& map, size_t row_bytes, size_t threads, ToVoxel to_voxel, ToNone to_none) {
  const size_t parts = map.points * row_bytes / kBytesAThread + 1;
  parallel_for(parts, threads, [&](size_t part, size_t) {
    // Copies, which the compiler knows that no write can change.
    const auto [rows, points, voxels] = map;
    const ToVoxel own_to_voxel = to_voxel;
    for (size_t point = points * part / parts, end = points * (part + 1) / parts; point < end; ++point) {
      if (const size_t row = size_t(rows[point]); row < voxels) {
        own_to_voxel(point, row);
      } else {
        require_dropped(rows[point]);
        to_none(point);
      }
    }
  });
}

template <class Bits>
VOXCLI_INLINE void keep_won(const Bits* __restrict values, const i32* __restrict winners, size_t channels, i32 point,
                            Bits* __restrict copies) {
  for (size_t c = 0; c < channels; ++c) copies[c] = Bits(values[c] & (Bits(0) - Bits(winners[c] == point)));
}

}  // namespace

void reduce_by_voxel(const Table& features, const PointMap& map, const i32* counts, Reduce how, size_t threads, void* reduced,
                     i32* winners) {
  if (!features.columns) return;
  const auto reduce = [&](auto stored) {
    using Total = decltype(widened(stored));
    const size_t parts = map.points * features.columns * sizeof(Total) / kBytesAThread + 1;
    const auto borders = shares_of(counts, map.voxels, std::min(parts, threads));
    parallel_for(borders.size() - 1, threads, [&](size_t part, size_t) {
      reduce_voxels<decltype(stored)>(features, map, counts, how, borders[part], borders[part + 1], static_cast<Total*>(reduced), winners);
    });
  };
  switch (features.type) {
    case Type::f16: return reduce(Half{});
    case Type::bf16: return reduce(BrainFloat{});
    case Type::f32: return reduce(float{});
    default: return reduce(double{});
  }
}

void copy_to_points(const u8* values, const u8* filler, size_t row_bytes, const PointMap& map, size_t threads, u8* copies) {
  if (!row_bytes) return;
  with_length<4, 8, 12, 16>(row_bytes, [&](auto bytes) {
    write_points(
        map, bytes, threads, [=](size_t point, size_t row) { std::memcpy(copies + point * bytes, values + row * bytes, bytes); },
        [=](size_t point) { std::memcpy(copies + point * bytes, filler, bytes); });
  });
}

void copy_to_winners(const void* values, const i32* winners, size_t channels, size_t value_bytes, const PointMap& map,
                     size_t threads, void* copies) {
  const auto copy = [&](auto zero) {
    const auto* const from = static_cast<const decltype(zero)*>(values);
    auto* const to = static_cast<decltype(zero)*>(copies);
    write_points(
        map, channels * sizeof zero, threads,
        [=](size_t point, size_t row) { keep_won(from + row * channels, winners + row * channels, channels, i32(point), to + point * channels); },
        [=](size_t point) { std::fill_n(to + point * channels, channels, zero); });
  };
  value_bytes == 2 ? copy(u16{}) : value_bytes == 4 ? copy(u32{}) : copy(u64{});
}

}  // namespace voxcli
