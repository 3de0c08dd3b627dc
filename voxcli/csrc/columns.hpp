// The interface of the kernels that work on a cloud's fields as they are stored: for downsampling and streaming.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// A value for each point, `stride` bytes apart.
struct Column {
  const char* data;
  i64 stride;
  size_t length;
  char type;    // as Python's struct module spells it: one of bBhHiIfd
  bool scaled;  // whether a stored value stands for value * scale + offset, as a LAS coordinate does
  double scale, offset;
};

// Each point's voxel, and how many points each voxel has, which is at least one.
// A kernel throws std::out_of_range for a row that is no voxel's, and std::invalid_argument for impossible counts.
struct Members {
  const i32 *rows, *counts;
  size_t points, voxels;
};

// One axis of the rule in cells/borders.py.
struct Border {
  double anchor, size, relative, absolute, near;
  bool pushes;
};

// Records to be sorted into slabs. A record's slab is the number of the ascending `borders` that are at most its key.
struct Partitioning {
  static constexpr size_t kMostSlabs = 256;
  const char* records;
  const i64* keys;
  size_t count, record_bytes;
  const i64* borders;
  size_t border_count;
  char* partitioned;
};

// Float32 values to be added to the float64 sums of some voxels.
struct WideSums {
  Table values;
  const i32* rows;    // each point's voxel, or a negative number for none
  const i32* places;  // each voxel's row of the sums, or a negative number for none
  size_t voxels, summed_voxels;
};

// Each function writes its result to its last argument.
struct ColumnKernels {
  void (*first_points)(const Members& members, i32* picked);
  void (*lowest_points)(const Column& column, const Members& members, i32* picked);
  void (*nearest_points)(const Column xyz[3], const Members& members, i32* picked);
  void (*averages)(const Column& column, const Members& members, const double* base, double* means);
  void (*extremes)(const Column& column, const Members& members, bool largest, double* folded);
  void (*votes)(const Column& column, const Members& members, double* winners);
  void (*middles)(const Column& column, const Members& members, double* found);
  void (*partition)(const Partitioning& job, i64* ends);
  void (*add_wide)(const WideSums& job, double* sums);
};

}  // namespace voxcli
