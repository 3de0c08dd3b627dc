// The statistics of `--stats`. aggregation/kinds.py defines each result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace voxcli {

struct Statistic {
  enum class Kind { count, sum, mean, max, min, prod, first, last, std, median, percentile, mode };
  Kind kind;
  std::size_t column;  // of the points' values; a count reads none
  double share;        // of a percentile, from 0 to 1
};

// Works out those `statistics` that read `column`, for each voxel. `values` has that column's values one voxel after
// another, in input order, and is reordered. `features` has a row for each voxel and a column for each statistic.
template <class T>
void summarize_column(double* values, const std::int32_t* counts, std::size_t voxels,
                      const std::vector<Statistic>& statistics, std::size_t column, T* features);

}  // namespace voxcli
