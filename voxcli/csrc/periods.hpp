// How well a value's position in a period predicts its rank, for io/bin/ranks.py, which defines the results.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// The sum of squares that each period leaves unexplained, in `windows` runs of `length` values each.
std::vector<double> unexplained_by_periods(const float* values, size_t windows, size_t length, const std::vector<size_t>& periods);

}  // namespace voxcli
