// The kernels of voxcli.nn: between a table with a row for each point, and one with a row for each voxel.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// Each point's voxel, or -1. A kernel throws std::out_of_range if it meets any other value.
struct PointMap {
  const i32* rows;
  size_t points, voxels;
};

// The sum, mean, max or min of each voxel's `features`, which are of any floating type, in the points' order.
// `reduced` is f64 for f64, and otherwise f32. For max and min, `winners` gets the first point that has each value.
void reduce_by_voxel(const Table& features, const PointMap& map, const i32* counts, Reduce how, size_t threads, void* reduced,
                     i32* winners);

// Gives each point a copy of its voxel's row of `values`, or of the row `filler`.
void copy_to_points(const u8* values, const u8* filler, size_t row_bytes, const PointMap& map, size_t threads, u8* copies);

// Gives each of a voxel's values, of 2, 4 or 8 bytes, to the point that `winners` names, and zero to the others.
void copy_to_winners(const void* values, const i32* winners, size_t channels, size_t value_bytes, const PointMap& map,
                     size_t threads, void* copies);

}  // namespace voxcli
