// How far a scan saw in each direction, for `--drop-moving`. sources/moving.py has the rest of the rule.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// Points are float32, with the sensor at 0,0,0.
class RangeImage {
 public:
  explicit RangeImage(const Table& points);

  // Adds 1 to `votes` for each of `count` points, from `begin` on, that this scan saw through. `matrix` is 3 x 4, and
  // takes them into this scan's frame.
  void vote(const Table& points, size_t begin, size_t count, const std::array<double, 12>& matrix, u8* votes) const;

  bool sees_anything() const;

 private:
  struct Polar;
  void locate(const Polar& polar, i32* bins) const;
  void keep_what_is_enclosed(const std::vector<float>& nearest, size_t most_rows_apart);

  size_t rows_ = 1, columns_ = 1;
  float lowest_ = 0, rows_a_radian_ = 0, columns_a_radian_ = 0;
  std::vector<float> clear_ = {0};  // for each bin, the range within which there was nothing; 0 where that is not known
};

using Views = std::vector<std::pair<const RangeImage*, std::array<double, 12>>>;

// For each point, how many of at most 255 other scans saw through it.
void count_seen_through(const Table& points, const Views& views, int threads, u8* votes);

}  // namespace voxcli
