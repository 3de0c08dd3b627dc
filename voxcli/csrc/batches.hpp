// Grouping a batch of clouds for voxcli.nn. Each cloud is grouped alone, so that its keys stay short and in the cache.
#pragma once

#include "support.hpp"

namespace voxcli {

// The points of one cloud, which lie side by side.
struct CloudRun {
  i64 cloud;
  size_t begin, end;
};

// From each point's cloud, as int32 or int64. Nothing if the clouds do not ascend.
std::optional<std::vector<CloudRun>> ascending_runs(const void* batch, Type type, size_t points);

// Works in two steps, so that the caller can allocate the result once its size is known. It keeps its scratch memory.
class BatchGrouper {
 public:
  explicit BatchGrouper(const Kernels& kernels) : kernels_(kernels) {}

  // Gives each point its row within its cloud, and returns the number of voxels. A negative cloud is dropped.
  size_t group(const Table& xyz, const std::vector<CloudRun>& runs, const Lattice& lattice, size_t threads, i32* index);
  // Writes rows of batch, z, y, x, and makes the index count the rows of the whole batch.
  void finish(i32* coords, i32* counts, i32* index) const;

 private:
  struct Part {
    CloudRun run;
    size_t voxels;
    Buffer<i32> cells, counts;
  };

  const Kernels& kernels_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  std::vector<Part> parts_;
};

}  // namespace voxcli
