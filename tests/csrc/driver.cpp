// Runs the kernels with no Python, for processors that are only emulated: driver INSTRUCTION_SET OPERATION.
// Standard input: a Job, the table, then any sensor. Standard output: the result's arrays.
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

void voxelize(const Kernels& kernels, const Job& job, const Table& table, const Lattice& lattice) {
  const auto workspace = kernels.workspace();
  Tally tally = workspace->group(table, lattice, int(job.threads));
  if (job.max_points) tally = workspace->apply_caps(u32(job.max_points), u32(job.max_voxels));
  std::vector<i32> coords(3 * tally.voxels), counts(tally.voxels), point_to_voxel(table.rows);
  std::vector<char> features(tally.voxels * job.columns * job.item_size), padded(features.size() * job.max_points);
  workspace->reduce(table, Reduce(job.reduce), false,
                    {coords.data(), features.data(), counts.data(), point_to_voxel.data(),
                     job.max_points ? padded.data() : nullptr});
  emit(std::vector<u64>{tally.voxels, tally.non_finite});
  emit(coords);
  emit(features);
  emit(counts);
  emit(point_to_voxel);
  emit(padded);
}

int main(int, char** arguments) {
  const Kernels& kernels = kernels_for(arguments[1]);
  const std::string operation = arguments[2];
  Job job;
  if (std::fread(&job, sizeof job, 1, stdin) != 1) return 1;
  const size_t rows = job.rows, columns = job.columns;
  std::vector<char> values(rows * columns * job.item_size);
  if (std::fread(values.data(), 1, values.size(), stdin) != values.size()) return 1;
  const Type type = job.item_size == 2 ? Type::f16 : job.item_size == 4 ? Type::f32 : Type::f64;
  const Table table{values.data(), type, rows, columns, columns};
  Lattice lattice;
  for (int axis = 0; axis < 3; ++axis) {
    lattice.size[axis] = job.size[axis];
    lattice.anchor[axis] = job.anchor[axis];
    lattice.offset[axis] = job.offset[axis];
    lattice.shape[axis] = u32(job.shape[axis]);
  }

  if (operation == "voxelize") {
    voxelize(kernels, job, table, lattice);
  } else if (operation == "cells") {
    std::vector<i32> zyx(3 * rows);
    std::vector<double> corners(6);
    kernels.dynamic_voxelize(table, lattice, zyx.data());
    kernels.bounds(table, 1, &corners[0], &corners[3]);
    emit(zyx);
    emit(corners);
  } else if (operation == "origin") {
    emit(std::vector<u8>{kernels.may_have_origin(table)});
  } else if (operation == "beams") {
    i64 sensor[3];
    if (std::fread(sensor, sizeof sensor, 1, stdin) != 1) return 1;
    std::vector<u8> state(job.shape[0] * job.shape[1] * job.shape[2]);
    kernels.trace_beams({table, sensor, nullptr}, lattice, int(job.threads), state.data());
    emit(state);
  } else {
    std::vector<char> sums(rows * job.item_size), whole(values.size());
    kernels.sum_last_axis(values.data(), type, rows, columns, sums.data());
    kernels.trunc(values.data(), type, rows * columns, whole.data());
    emit(sums);
    emit(whole);
  }
}
