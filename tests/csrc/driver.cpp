// Runs the kernels with no Python, for processors that are only emulated.
// Standard input: a Job, then the points. Standard output: the voxel count, then the result's arrays.
#include <cstdio>

#include "kernels.hpp"

using namespace voxcli;

struct Job {
  double size[3], anchor[3], offset[3];
  i64 shape[3], rows, columns, item_size, reduce, threads, max_points, max_voxels;
};

template <class T>
void emit(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

int main() {
  Job job;
  if (std::fread(&job, sizeof job, 1, stdin) != 1) return 1;
  const size_t rows = job.rows, columns = job.columns, row_bytes = columns * job.item_size;
  std::vector<char> points(rows * row_bytes);
  if (std::fread(points.data(), 1, points.size(), stdin) != points.size()) return 1;
  const Table table{points.data(), job.item_size == 4 ? Type::f32 : Type::f64, rows, columns, columns};
  Lattice lattice;
  for (int axis = 0; axis < 3; ++axis) {
    lattice.size[axis] = job.size[axis];
    lattice.anchor[axis] = job.anchor[axis];
    lattice.offset[axis] = job.offset[axis];
    lattice.shape[axis] = u32(job.shape[axis]);
  }

  const auto workspace = kernels_for(instruction_sets()[0]).workspace();
  Tally tally = workspace->group(table, lattice, int(job.threads));
  if (job.max_points) tally = workspace->apply_caps(u32(job.max_points), u32(job.max_voxels));
  std::vector<i32> coords(3 * tally.voxels), counts(tally.voxels), point_to_voxel(rows);
  std::vector<char> features(tally.voxels * row_bytes), padded(features.size() * job.max_points);
  workspace->reduce(table, Reduce(job.reduce), false,
                    {coords.data(), features.data(), counts.data(), point_to_voxel.data(),
                     job.max_points ? padded.data() : nullptr});
  emit(std::vector<u64>{tally.voxels});
  emit(coords);
  emit(features);
  emit(counts);
  emit(point_to_voxel);
  emit(padded);
}
