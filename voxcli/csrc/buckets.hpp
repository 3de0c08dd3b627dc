// Grouped points, as the passes of steps/in_lanes.hpp hand them to those of steps/in_loops.hpp.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// Points that lie side by side in scratch memory.
struct Segment {
  u32* keys;  // each key's lowest 32 bits; once ranked, the voxel's row within the bucket
  u32* points;
  size_t size;
};

struct Bucket {
  std::vector<Segment> segments;
  size_t size = 0;
  // A narrow bucket's keys are less than 2^32 above `base`, so their lowest 32 bits tell them apart.
  bool narrow = true;
  u64 base = 0;
  // Once ranked. A voxel's mark is its key less `base` in a narrow bucket, and one of its points in a wide one.
  size_t voxels = 0, first_row = 0;
  bool long_runs = false;  // most points share their voxel with the point before
  u32* marks = nullptr;
};

// Each writes a bucket's own rows of the output. `places` has each point's place in its voxel, in hard mode.
struct BucketKernels {
  void (*reduce)(const Bucket& bucket, const Table& features, Reduce how, const u32* places, size_t max_points,
                 const Output& output);
  // After `reduce`, which has written the counts. `type` is that of the output's features.
  void (*summarize)(const Bucket& bucket, const Table& values, const std::vector<Statistic>& statistics, Type type,
                    const Output& output);
};

}  // namespace voxcli
