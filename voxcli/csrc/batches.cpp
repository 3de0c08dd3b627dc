#include "batches.hpp"

namespace voxcli {
namespace {

constexpr size_t kPointsAThread = 1 << 17;  // with fewer, a thread costs more than it saves

template <class Number>
std::optional<std::vector<CloudRun>> runs_of(const Number* batch, size_t points) {
  constexpr size_t kBlock = 512;
  std::vector<CloudRun> runs;
  for (size_t end = 0; end < points;) {
    const size_t begin = end;
    const Number cloud = batch[end++];
    if (!runs.empty() && cloud < runs.back().cloud) return std::nullopt;
    while (end + kBlock <= points && std::memcmp(batch + end - 1, batch + end, kBlock * sizeof(Number)) == 0) end += kBlock;
    while (end < points && batch[end] == cloud) ++end;
    runs.push_back({cloud, begin, end});
  }
  return runs;
}

}  // namespace

std::optional<std::vector<CloudRun>> ascending_runs(const void* batch, Type type, size_t points) {
  return type == Type::int32 ? runs_of(static_cast<const i32*>(batch), points) : runs_of(static_cast<const i64*>(batch), points);
}

size_t BatchGrouper::group(const Table& xyz, const std::vector<CloudRun>& runs, const Lattice& lattice, size_t threads, i32* index) {
  parts_.resize(runs.size());
  // The threads are shared out among the clouds.
  const size_t at_once = std::max<size_t>(1, std::min({threads, runs.size(), xyz.rows / kPointsAThread}));
  while (workspaces_.size() < at_once) workspaces_.push_back(kernels_.workspace());
  parallel_for(runs.size(), at_once, [&](size_t number, size_t worker) {
    Part& part = parts_[number];
    const auto [cloud, begin, end] = part.run = runs[number];
    part.voxels = 0;
    if (cloud < 0) return std::fill(index + begin, index + end, -1);
    Table own = xyz;
    own.data = static_cast<const u8*>(xyz.data) + begin * xyz.stride * (xyz.type == Type::f32 ? 4 : 8);
    own.rows = end - begin;
    part.voxels = workspaces_[worker]->group(own, lattice, int(threads / at_once)).voxels;
    own.columns = 0;  // there are no features
    const Output output{part.cells.reserve(3 * part.voxels), nullptr, part.counts.reserve(part.voxels), index + begin, nullptr};
    workspaces_[worker]->reduce(own, Reduce::sum, false, output);
  });
  size_t voxels = 0;
  for (const Part& part : parts_) voxels += part.voxels;
  return voxels;
}

void BatchGrouper::finish(i32* coords, i32* counts, i32* index) const {
  i32 first = 0;
  for (const Part& part : parts_) {
    const auto [cloud, begin, end] = part.run;
    for (size_t row = 0; row < part.voxels; ++row, coords += 4) {
      coords[0] = i32(cloud);
      std::memcpy(coords + 1, part.cells.data() + 3 * row, 3 * sizeof(i32));
    }
    counts = std::copy_n(part.counts.data(), part.voxels, counts);
    for (size_t point = first ? begin : end; point < end; ++point) index[point] += index[point] < 0 ? 0 : first;
    first += i32(part.voxels);
  }
}

}  // namespace voxcli
