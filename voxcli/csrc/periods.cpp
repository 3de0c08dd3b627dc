#include "periods.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace voxcli {
namespace {

// The places of the keys in ascending order. A radix sort, since comparisons would all be mispredicted.
std::vector<u32> order_of(const std::vector<u32>& keys) {
  std::vector<u32> order(keys.size()), next(keys.size());
  std::iota(order.begin(), order.end(), 0);
  for (int shift = 0; shift < 32; shift += 8) {
    u32 starts[257] = {};
    for (const u32 key : keys) ++starts[(key >> shift & 255) + 1];
    std::partial_sum(starts, starts + 256, starts);
    for (const u32 place : order) next[starts[keys[place] >> shift & 255]++] = place;
    order.swap(next);
  }
  return order;
}

// Writes, for each key, the number of those before it in `order` that are not equal to it.
void write_ranks(const std::vector<u32>& keys, const u32* order, u32* ranks) {
  for (u32 i = 0, smaller = 0; i < keys.size(); ++i) {
    smaller = i && keys[order[i]] == keys[order[i - 1]] ? smaller : i;
    ranks[order[i]] = smaller;
  }
}

// Those by value, and then those by magnitude. NaN is the largest.
std::vector<u32> ranks_of(const float* values, size_t count) {
  constexpr u32 kSign = 1u << 31, kNan = 0x7f800001;
  std::vector<u32> keys(count), ranks(2 * count), by_value(count);
  if (count) std::memcpy(keys.data(), values, count * sizeof(float));
  for (u32& key : keys) key = std::min(key & ~kSign, kNan);
  const std::vector<u32> by_magnitude = order_of(keys);
  write_ranks(keys, by_magnitude.data(), ranks.data() + count);
  // The negative values go downwards from where the others start.
  size_t down = std::count_if(values, values + count, [](float value) { return value < 0; }), up = down;
  for (const u32 place : by_magnitude) {
    const bool is_negative = values[place] < 0;
    down -= is_negative;
    by_value[is_negative ? down : up] = place;
    up += !is_negative;
    keys[place] |= u32(is_negative) << 31;
  }
  write_ranks(keys, by_value.data(), ranks.data());
  return ranks;
}

}  // namespace

std::vector<double> unexplained_by_periods(const float* values, size_t windows, size_t length, const std::vector<size_t>& periods) {
  const std::vector<u32> ranks = ranks_of(values, windows * length);
  u64 squares = 0;
  for (const u64 rank : ranks) squares += rank * rank;
  std::vector<double> left(periods.size(), double(squares));
  for (size_t number = 0; number < periods.size(); ++number) {
    const size_t period = periods[number];
    for (size_t start = 0; start < ranks.size(); start += length) {
      for (size_t position = 0; position < std::min(period, length); ++position) {
        u64 sum = 0, count = 0;
        for (size_t i = position; i < length; i += period) sum += ranks[start + i], ++count;
        left[number] -= double(sum) * double(sum) / double(count);
      }
    }
  }
  return left;
}

}  // namespace voxcli
