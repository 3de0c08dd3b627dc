// The loops are plain, for the compiler to vectorise, and use no function that differs between processors.
#include "range_images.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

constexpr float kPi = 3.14159265f, kDegree = kPi / 180, kNothing = std::numeric_limits<float>::infinity();
constexpr size_t kBlock = 512;
constexpr std::array<double, 12> kIdentity = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};

constexpr float kNearest = 0.05f;  // metres; anything nearer is a missed return
// How much farther than a point a scan must have seen: for noise, and for errors in the poses, which grow with range.
constexpr float kMargin = 0.2f, kMarginAMetre = 0.005f;
// In the beams' spacing, which is the side of the square that each return has to itself.
constexpr float kBinWidth = 1.4f, kBinHeight = 1 / 1.5f, kMostGap = 5;
constexpr float kLeastSpacing = 0.05f * kDegree, kLeastGap = 3 * kDegree, kPatch = 4 * kDegree;

// Of the direction (a, b), both positive, to a thousandth of a radian. Only the bins' widths depend on that error.
inline float angle_of(float a, float b) {
  const float t = (b - a) / (a + b + 1e-30f), square = t * t;
  return kPi / 4 + t * (0.9954f + square * (-0.2887f + square * 0.0787f));
}

// From 0 to `last`, also for a NaN.
inline i32 clamped(float value, float last) { return i32(std::min(last, std::max(0.f, value))); }

}  // namespace

// A block of points by direction and range.
struct RangeImage::Polar {
  Polar(const Table& points, size_t begin, size_t size, const std::array<double, 12>& matrix) : count(size) {
    float m[12], xs[kBlock], ys[kBlock], zs[kBlock];
    std::copy(matrix.begin(), matrix.end(), m);
    const float* row = static_cast<const float*>(points.data) + begin * points.stride;
    for (size_t i = 0; i < size; ++i, row += points.stride) xs[i] = row[0], ys[i] = row[1], zs[i] = row[2];
    for (size_t i = 0; i < size; ++i) {
      const float x = m[0] * xs[i] + m[1] * ys[i] + m[2] * zs[i] + m[3], y = m[4] * xs[i] + m[5] * ys[i] + m[6] * zs[i] + m[7];
      const float z = m[8] * xs[i] + m[9] * ys[i] + m[10] * zs[i] + m[11], level = x * x + y * y;
      azimuth[i] = kPi + std::copysign(kPi / 2 - std::copysign(kPi / 2 - angle_of(std::abs(x), std::abs(y)), x), y);
      elevation[i] = kPi / 2 + std::copysign(angle_of(std::sqrt(level), std::abs(z)), z);
      range[i] = std::sqrt(level + z * z);
    }
  }

  bool is_return(size_t i) const { return range[i] > kNearest && range[i] < kNothing; }

  size_t count;
  float azimuth[kBlock], elevation[kBlock], range[kBlock];  // the angles are from 0 up
};

RangeImage::RangeImage(const Table& points) {
  const auto for_each_block = [&](auto visit) {
    for (size_t begin = 0; begin < points.rows; begin += kBlock)
      visit(Polar(points, begin, std::min(kBlock, points.rows - begin), kIdentity));
  };
  // The spacing follows from how many returns share the field of view, so a sensor needs no rows.
  bool patches[46][91] = {};
  size_t returns = 0;
  float highest = 0;
  lowest_ = kPi;
  for_each_block([&](const Polar& polar) {
    for (size_t i = 0; i < polar.count; ++i) {
      if (!polar.is_return(i)) continue;
      patches[clamped(polar.elevation[i] * (1 / kPatch), 45)][clamped(polar.azimuth[i] * (1 / kPatch), 90)] = true;
      lowest_ = std::min(lowest_, polar.elevation[i]), highest = std::max(highest, polar.elevation[i]);
      ++returns;
    }
  });
  if (!returns) return;
  size_t in_view = 0;
  for (const auto& row : patches) in_view += size_t(std::count(std::begin(row), std::end(row), true));
  const float spacing = std::max(kLeastSpacing, kPatch * std::sqrt(float(in_view) / float(returns)));
  columns_ = size_t(2 * kPi / (kBinWidth * spacing));
  columns_a_radian_ = float(columns_) / (2 * kPi), rows_a_radian_ = 1 / (kBinHeight * spacing);
  rows_ = size_t((highest - lowest_) * rows_a_radian_) + 3;  // with an empty one at either end

  std::vector<float> nearest(rows_ * columns_, kNothing);
  for_each_block([&](const Polar& polar) {
    i32 bins[kBlock];
    locate(polar, bins);
    for (size_t i = 0; i < polar.count; ++i)
      if (polar.is_return(i)) nearest[size_t(bins[i])] = std::min(nearest[size_t(bins[i])], polar.range[i]);
  });
  keep_what_is_enclosed(nearest, size_t(std::max(kLeastGap, kMostGap * spacing) * rows_a_radian_));
}

void RangeImage::locate(const Polar& polar, i32* bins) const {
  const float lowest = lowest_, rows = rows_a_radian_, columns = columns_a_radian_;
  const float last_row = float(rows_ - 1), last_column = float(columns_ - 1);
  const i32 width = i32(columns_);
  for (size_t i = 0, count = polar.count; i < count; ++i)
    bins[i] = clamped((polar.elevation[i] - lowest) * rows + 1, last_row) * width + clamped(polar.azimuth[i] * columns, last_column);
}

// A bin is clear up to the nearest of the returns around it: its own and the next above and below, in its column and
// in the two beside that. There must be one on every side, since a beam with no return says nothing.
void RangeImage::keep_what_is_enclosed(const std::vector<float>& nearest, size_t most_rows_apart) {
  const size_t width = columns_;
  const auto next_returns = [&](bool from_below) {
    std::vector<float> next(nearest.size()), last(width, kNothing);
    std::vector<u32> rows_since(width);
    for (size_t step = 0; step < rows_; ++step) {
      const size_t start = (from_below ? step : rows_ - 1 - step) * width;
      for (size_t column = 0; column < width; ++column) {
        const float own = nearest[start + column], before = last[column];
        const u32 since = rows_since[column] + 1;
        next[start + column] = since <= most_rows_apart ? before : kNothing;
        last[column] = own == kNothing ? before : own;
        rows_since[column] = own == kNothing ? since : 0;
      }
    }
    return next;
  };
  const std::vector<float> below = next_returns(true), above = next_returns(false);
  clear_.resize(nearest.size());
  for (size_t start = 0; start < nearest.size(); start += width) {
    for (size_t column = 0; column < width; ++column) {
      const size_t own = start + column, left = column ? own - 1 : own + width - 1, right = column + 1 < width ? own + 1 : start;
      const auto across = [=](const std::vector<float>& image) { return std::min({image[left], image[own], image[right]}); };
      const auto along = [&](size_t bin) { return std::min({below[bin], nearest[bin], above[bin]}); };
      const bool enclosed = std::max({across(below), across(above), along(left), along(right)}) != kNothing;
      clear_[own] = enclosed ? std::min({along(left), along(own), along(right)}) : 0;
    }
  }
}

void RangeImage::vote(const Table& points, size_t begin, size_t count, const std::array<double, 12>& matrix, u8* votes) const {
  const Polar polar(points, begin, count, matrix);
  i32 bins[kBlock];
  locate(polar, bins);
  const float* const clear = clear_.data();
  for (size_t i = 0; i < count; ++i) votes[i] += clear[bins[i]] > polar.range[i] * (1 + kMarginAMetre) + kMargin;
}

bool RangeImage::sees_anything() const {
  return std::any_of(clear_.begin(), clear_.end(), [](float range) { return range > 0; });
}

void count_seen_through(const Table& points, const Views& views, int threads, u8* votes) {
  parallel_apart((points.rows + kBlock - 1) / kBlock, size_t(threads), [&](size_t block) {
    const size_t begin = block * kBlock, count = std::min(kBlock, points.rows - begin);
    std::fill_n(votes + begin, count, u8(0));
    for (const auto& [image, matrix] : views) image->vote(points, begin, count, matrix, votes + begin);
  });
}

}  // namespace voxcli
