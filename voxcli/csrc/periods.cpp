#include "periods.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace voxcli {
namespace {

// Writes, for each key, the number of smaller ones. A radix sort, since comparisons would all be mispredicted.
void write_ranks(const std::vector<u32>& keys, double* ranks) {
  std::vector<u32> order(keys.size()), next(keys.size());
  std::iota(order.begin(), order.end(), 0);
  for (int shift = 0; shift < 32; shift += 8) {
    u32 starts[257] = {};
    for (const u32 key : keys) ++starts[(key >> shift & 255) + 1];
    std::partial_sum(starts, starts + 256, starts);
    for (const u32 place : order) next[starts[keys[place] >> shift & 255]++] = place;
    order.swap(next);
  }
  for (size_t i = 0, smaller = 0; i < order.size(); ++i) {
    smaller = keys[order[i]] == keys[order[smaller]] ? smaller : i;
    ranks[order[i]] = double(smaller);
  }
}

// Those by value, and then those by magnitude. NaN is the largest.
std::vector<double> ranks_of(const float* values, size_t count) {
  constexpr u32 kSign = 1u << 31, kNan = 0x7f800001;
  std::vector<u32> keys(count);
  std::vector<double> ranks(2 * count);
  if (count) std::memcpy(keys.data(), values, count * sizeof(float));
  for (u32& key : keys) key = std::min(key & ~kSign, kNan);
  write_ranks(keys, ranks.data() + count);
  for (size_t i = 0; i < count; ++i) keys[i] = values[i] < 0 ? kSign - keys[i] : kSign + keys[i];
  write_ranks(keys, ranks.data());
  return ranks;
}

}  // namespace

std::vector<double> unexplained_by_periods(const float* values, size_t windows, size_t length, const std::vector<size_t>& periods) {
  const std::vector<double> ranks = ranks_of(values, windows * length);
  std::vector<double> left(periods.size(), std::inner_product(ranks.begin(), ranks.end(), ranks.begin(), 0.0));
  for (size_t number = 0; number < periods.size(); ++number) {
    const size_t period = periods[number];
    for (size_t start = 0; start < ranks.size(); start += length) {
      for (size_t position = 0; position < std::min(period, length); ++position) {
        double sum = 0, count = 0;
        for (size_t i = position; i < length; i += period) sum += ranks[start + i], ++count;
        left[number] -= sum * sum / count;
      }
    }
  }
  return left;
}

}  // namespace voxcli
