// The Python bindings of batches.hpp and layer.hpp, which backends/torch/native_layer.py calls. Each checks its arguments.
#include "arrays.hpp"
#include "batches.hpp"
#include "checks.hpp"
#include "layer.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

using Integers = Contiguous<const i32, nb::ndim<1>>;

// An array with room for `bytes`, and the offset at which they start on a line of the cache.
nb::tuple aligned_memory(size_t bytes) {
  constexpr size_t kLine = 64;
  const nb::object words = arrays->make(NPY_INT32, {bytes / 4 + kLine / 4 + 1});
  return nb::make_tuple(words, (0 - reinterpret_cast<std::uintptr_t>(PyArray_DATA(as_array(words)))) % kLine);
}

using GuardedGrouper = Guarded<BatchGrouper>;

// Returns the coordinates, the index and the counts, or None if the batch does not ascend.
nb::object group_batch(GuardedGrouper& self, nb::handle points, const Contiguous<nb::ro, nb::ndim<1>>& batch,
                       const Lattice& lattice, int threads) {
  const InUse in_use(self.busy);
  const HeldTable xyz(points);
  const size_t count = xyz.table.rows;
  require(xyz.table.columns >= 3 && count <= kMostPoints, "the points must have three columns, and not be too many");
  require(!batch.is_valid() || (is_index(type_of(batch)) && batch.size() == count), "each point must have a cloud, as int32 or int64");
  require_threads(threads);
  const auto runs = batch.is_valid() ? ascending_runs(batch.data(), type_of(batch), count) : std::vector<CloudRun>(count ? 1 : 0, {0, 0, count});
  if (!runs) return nb::none();
  const auto data = [](nb::handle array) { return static_cast<i32*>(PyArray_DATA(as_array(array))); };
  const nb::object index = arrays->make(NPY_INT32, {count});
  size_t voxels;
  {
    const nb::gil_scoped_release unlocked;
    voxels = self.kernel->group(xyz.table, *runs, lattice, size_t(threads), data(index));
  }
  const nb::object coords = arrays->make(NPY_INT32, {voxels, 4}), counts = arrays->make(NPY_INT32, {voxels});
  self.kernel->finish(data(coords), data(counts), data(index));
  return nb::make_tuple(coords, index, counts);
}

PointMap point_map_of(const Integers& index, size_t voxels, int threads) {
  require(index.size() <= kMostPoints && voxels <= kMostPoints, "there are too many points or voxels");
  require_threads(threads);
  return {index.data(), index.size(), voxels};
}

// NumPy has no bfloat16, so that comes as int16.
void reduce_features(const nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>& features, const Integers& index,
                     const Integers& counts, int how, int threads, const Contiguous<>& reduced, const Contiguous<i32>& winners) {
  const PointMap map = point_map_of(index, counts.size(), threads);
  const Type type = features.dtype() == nb::dtype<std::int16_t>() ? Type::bf16 : type_of(features);
  const size_t channels = features.shape(1);
  require(is_real(type) || type == Type::f16 || type == Type::bf16, "the features must be floats");
  require(features.shape(0) == map.points, "the features must have a row for each point");
  require(!features.size() || (features.stride(0) >= 0 && (channels == 1 || features.stride(1) == 1)),
          "each row of the features must have its values side by side");
  require(how >= 0 && how <= int(Reduce::min), "there is no such reduction");
  require(type_of(reduced) == (type == Type::f64 ? type : Type::f32) && has_shape(reduced, {map.voxels, channels}),
          "the result must be [voxels, channels], of float32, or of float64 for such features");
  require(how >= int(Reduce::max) ? winners.is_valid() && has_shape(winners, {map.voxels, channels}) : !winners.is_valid(),
          "max and min, and no others, need winners of the result's shape");
  require_apart(reduced, index, counts, winners);
  if (winners.is_valid()) require_apart(winners, index, counts);
  const Table table{features.data(), type, map.points, channels, size_t(features.stride(0))};
  reduce_by_voxel(table, map, counts.data(), Reduce(how), size_t(threads), reduced.data(), winners.data());
}

void copy_rows(const Contiguous<const u8, nb::ndim<2>>& values, const Contiguous<const u8, nb::ndim<1>>& filler,
               const Integers& index, int threads, const Contiguous<u8>& copies) {
  const PointMap map = point_map_of(index, values.shape(0), threads);
  require(values.shape(1) == filler.size() && has_shape(copies, {map.points, filler.size()}),
          "the result must have a row for each point, as long as the values' and the filler");
  require_apart(copies, values, filler, index);
  copy_to_points(values.data(), filler.data(), filler.size(), map, size_t(threads), copies.data());
}

void copy_won(const Contiguous<nb::ro, nb::ndim<2>>& values, const Contiguous<const i32>& winners, const Integers& index,
              int threads, const Contiguous<>& copies) {
  const PointMap map = point_map_of(index, values.shape(0), threads);
  const size_t channels = values.shape(1), bytes = values.itemsize();
  require(bytes == 2 || bytes == 4 || bytes == 8, "a value must have 2, 4 or 8 bytes");
  require(has_shape(winners, {map.voxels, channels}), "each value must have a winner");
  require(copies.dtype() == values.dtype() && has_shape(copies, {map.points, channels}),
          "the result must be [points, channels], of the values' type");
  require_apart(copies, values, winners, index);
  copy_to_winners(values.data(), winners.data(), channels, bytes, map, size_t(threads), copies.data());
}

}  // namespace

void bind_layer(nb::module_& module) {
  module.def("aligned_memory", aligned_memory);
  nb::class_<GuardedGrouper>(module, "BatchGrouper")
      .def("__init__", [](GuardedGrouper* place, const Kernels& kernels) { new (place) GuardedGrouper{std::make_unique<BatchGrouper>(kernels)}; })
      .def("group", group_batch, "points"_a, "batch"_a.none(), "lattice"_a, "threads"_a);
  module.def("reduce_by_voxel", reduce_features, "features"_a, "index"_a, "counts"_a, "how"_a, "threads"_a, written("reduced"),
             written("winners").none(), Unlocked());
  module.def("copy_to_points", copy_rows, "values"_a, "filler"_a, "index"_a, "threads"_a, written("copies"), Unlocked());
  module.def("copy_to_winners", copy_won, "values"_a, "winners"_a, "index"_a, "threads"_a, written("copies"), Unlocked());
}

}  // namespace voxcli
