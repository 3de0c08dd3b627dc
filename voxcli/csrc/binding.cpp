// The Python bindings of kernels.hpp, which backends/cpu.py calls. Each checks its arguments' types and lengths.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "checks.hpp"
#include "kernels.hpp"
#include "periods.hpp"

namespace voxcli {
void bind_augmentation(nb::module_& module);
void bind_columns(nb::module_& module, nb::class_<Kernels>& kernels);
void bind_layer(nb::module_& module);
void bind_maps(nb::module_& module);
void bind_range_images(nb::module_& module);
void bind_triangles(nb::module_& module);
}

using namespace voxcli;
using namespace nb::literals;

namespace {

using Strided = nb::ndarray<nb::ro, nb::device::cpu>;
using In = Contiguous<nb::ro>;
using Out = Contiguous<>;
using Triple = std::array<double, 3>;

Lattice make_lattice(const Triple& size, const Triple& anchor, const Triple& offset, const std::array<i64, 3>& shape) {
  Lattice lattice;
  for (int axis = 0; axis < 3; ++axis) {
    // The kernels rely on a higher coordinate never having a lower cell.
    require(size[axis] > 0 && std::isfinite(size[axis]), "a lattice's sizes must be positive and finite");
    require(std::isfinite(anchor[axis]), "a lattice's anchor must be finite");
    require(std::isfinite(offset[axis]) && offset[axis] == std::floor(offset[axis]), "a lattice's offset must be whole");
    require(shape[axis] >= 1 && shape[axis] <= i64(kMostPoints), "a lattice's shape must be from 1 to 2**31 - 1");
    lattice.size[axis] = size[axis];
    lattice.anchor[axis] = anchor[axis];
    lattice.offset[axis] = offset[axis];
    lattice.shape[axis] = u32(shape[axis]);
  }
  return lattice;
}

// A table whose first three columns are x, y and z.
HeldTable held_points(nb::handle given) {
  HeldTable points(given);
  require(points.table.columns >= 3, "the points must have at least three columns");
  return points;
}

void require_reduction(int how) { require(how >= 0 && how <= int(Reduce::last), "there is no such reduction"); }
int numpy_type(const Table& table) { return table.type == Type::f32 ? NPY_FLOAT : NPY_DOUBLE; }

// A workspace, and the points that it is working on. Each `reduce` needs a `group` before it.
class Voxelizer {
 public:
  explicit Voxelizer(const Kernels& kernels) : workspace_(kernels.workspace()) {}

  // Returns the number of voxels, the drops by cause, and the seconds spent on finding the points' cells.
  // With no caps, `max_points` and `max_voxels` are both 0.
  nb::tuple group(nb::handle xyz, const Lattice& lattice, int threads, u32 max_points, u32 max_voxels) {
    const InUse in_use(busy_);
    grouped_ = false;
    xyz_ = held_points(xyz);
    require(xyz_.table.rows <= kMostPoints, "there are too many points");
    require_threads(threads);
    require((max_points == 0) == (max_voxels == 0), "give both caps, or neither");
    {
      const nb::gil_scoped_release unlocked;
      tally_ = workspace_->group(xyz_.table, lattice, threads);
      if (max_points) tally_ = workspace_->apply_caps(max_points, max_voxels);
    }
    grouped_ = true;
    max_points_ = max_points;
    const nb::tuple dropped = nb::make_tuple(tally_.non_finite, tally_.out_of_range, tally_.over_max_points, tally_.over_max_voxels);
    return nb::make_tuple(tally_.voxels, dropped, tally_.cells_seconds);
  }

  // Returns coordinates, features, counts, the point map and the padded voxels; the last two may be None.
  // With `packs`, the last has no padding.
  nb::tuple reduce(nb::handle given, int how, bool xyz_order, bool point_map, size_t padded_points, bool packs) {
    const InUse in_use(busy_);
    const HeldTable xyz = take_points(), features = held_values(given, xyz);
    require(features.table.type == xyz.table.type, "the features must have the type of the grouped points");
    require_reduction(how);
    require(padded_points == 0 || padded_points == max_points_, "the padding must be 0, or the cap that group was given");
    return filled(xyz.table, features.table.columns, point_map, padded_points, packs, [&](const Output& output) {
      workspace_->reduce(features.table, Reduce(how), xyz_order, output);
    });
  }

  // The same with a feature for each statistic, which is given as its kind, its column of the values and its share.
  nb::tuple summarize(nb::handle given, const std::vector<std::tuple<int, size_t, double>>& wanted, bool xyz_order, bool point_map) {
    const InUse in_use(busy_);
    const HeldTable xyz = take_points(), values = held_values(given, xyz);
    std::vector<Statistic> statistics;
    for (const auto& [kind, column, share] : wanted) {
      require(kind >= 0 && kind <= int(Statistic::Kind::mode), "there is no such statistic");
      require(Statistic::Kind(kind) == Statistic::Kind::count || column < values.table.columns, "the values have no such column");
      require(share >= 0 && share <= 1, "a share must be from 0 to 1");
      statistics.push_back({Statistic::Kind(kind), column, share});
    }
    return filled(xyz.table, statistics.size(), point_map, 0, false, [&](const Output& output) {
      workspace_->summarize(values.table, statistics, xyz_order, output);
    });
  }

 private:
  HeldTable take_points() {
    require(std::exchange(grouped_, false), "call group before each reduce");
    return std::move(xyz_);
  }

  static HeldTable held_values(nb::handle given, const HeldTable& xyz) {
    HeldTable values(given);
    require(values.table.rows == xyz.table.rows, "the features must have one row for each grouped point");
    return values;
  }

  // Makes the result's arrays, and has `fill` write them without Python's lock.
  template <class Fill>
  nb::tuple filled(const Table& xyz, size_t channels, bool point_map, size_t padded_points, bool packs, Fill fill) const {
    const size_t voxels = tally_.voxels;
    const int real = numpy_type(xyz);
    const nb::object coords = arrays->make(NPY_INT32, {voxels, 3}), reduced = arrays->make(real, {voxels, channels});
    const nb::object counts = arrays->make(NPY_INT32, {voxels});
    const nb::object map = point_map ? arrays->make(NPY_INT32, {xyz.rows}) : nb::none();
    const size_t kept = xyz.rows - tally_.non_finite - tally_.out_of_range - tally_.over_max_points - tally_.over_max_voxels;
    nb::object padded = nb::none();
    if (padded_points) padded = packs ? arrays->make(real, {kept, channels}) : arrays->make(real, {voxels, padded_points, channels});
    const auto data = [](nb::handle array) { return array.is_none() ? nullptr : PyArray_DATA(as_array(array)); };
    const auto whole = [&](nb::handle array) { return static_cast<i32*>(data(array)); };
    const Output output{whole(coords), data(reduced), whole(counts), whole(map), data(padded), packs};
    {
      const nb::gil_scoped_release unlocked;
      fill(output);
    }
    return nb::make_tuple(coords, reduced, counts, map, padded);
  }

  std::unique_ptr<Workspace> workspace_;
  HeldTable xyz_;
  Tally tally_;
  size_t max_points_ = 0;
  bool grouped_ = false, busy_ = false;
};

std::array<Triple, 2> bounds(const Kernels& kernels, nb::handle points, int threads) {
  const HeldTable xyz = held_points(points);
  require_threads(threads);
  const nb::gil_scoped_release unlocked;
  std::array<Triple, 2> corners;
  kernels.bounds(xyz.table, threads, corners[0].data(), corners[1].data());
  return corners;
}

bool may_have_origin(const Kernels& kernels, nb::handle points) {
  const HeldTable xyz = held_points(points);
  require(xyz.table.type == Type::f32, "the points must be of float32");
  const nb::gil_scoped_release unlocked;
  return kernels.may_have_origin(xyz.table);
}

nb::object dynamic_voxelize(const Kernels& kernels, nb::handle points, const Lattice& lattice) {
  const HeldTable xyz = held_points(points);
  nb::object zyx = arrays->make(NPY_INT32, {xyz.table.rows, 3});
  {
    const nb::gil_scoped_release unlocked;
    kernels.dynamic_voxelize(xyz.table, lattice, static_cast<i32*>(PyArray_DATA(as_array(zyx))));
  }
  return zyx;
}

void scatter_sum(const Kernels& kernels, nb::handle given, const Contiguous<const i64, nb::ndim<1>>& starts,
                 const In& order, const Out& sums) {
  const HeldTable features(given);
  require(order.ndim() == 1 && is_index(type_of(order)), "order must be 1-D, of int32 or int64");
  require(type_of(sums) == features.table.type && has_shape(sums, {starts.size(), features.table.columns}),
          "the sums must be [groups, channels], of the features' type");
  require_apart(sums, starts, order);
  const nb::gil_scoped_release unlocked;
  if (!kernels.scatter_sum(features.table, starts.data(), starts.size(), order.data(), type_of(order), order.size(), sums.data()))
    throw std::out_of_range("order holds a row that the features do not have");
}

void scatter(const Kernels& kernels, const Out& target, int axis, const Strided& index, const Strided& source, int mode) {
  const size_t dimensions = target.ndim(), bytes = target.itemsize();
  const Type type = type_of(target);
  require(dimensions <= Scatter::kDimensions && index.ndim() == dimensions && source.ndim() == dimensions,
          "target, index and source must have the same number of dimensions, at most five");
  require(axis >= 0 && size_t(axis) < dimensions, "the target has no such axis");
  require(mode >= 0 && mode <= int(ScatterMode::multiply), "there is no such mode");
  require(is_index(type_of(index)), "the index must be of int32 or int64");
  require(source.dtype() == target.dtype(), "the source must have the target's type");
  require(ScatterMode(mode) == ScatterMode::replace ? bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8
                                                    : is_real(type) || is_index(type),
          "this mode has no kernel for the target's type");
  const int added = Scatter::kDimensions - int(dimensions);
  Scatter job{target.data(), index.data(), source.data(), type, type_of(index), bytes,
              {1, 1, 1, 1, 1}, {}, {}, {}, axis + added, i64(target.shape(axis)), ScatterMode(mode)};
  for (size_t dimension = 0; dimension < dimensions; ++dimension) {
    const size_t length = index.shape(dimension);
    require(source.shape(dimension) == length, "the source must have the shape of the index");
    require(dimension == size_t(axis) || length <= target.shape(dimension), "the index is larger than the target");
    job.shape[added + dimension] = i64(length);
    job.target_strides[added + dimension] = target.stride(dimension);
    job.index_strides[added + dimension] = index.stride(dimension);
    job.source_strides[added + dimension] = source.stride(dimension);
  }
  if (index.size() && !kernels.scatter(job)) throw std::out_of_range("the index holds a place that the target does not have");
}

template <class T, size_t kCount>
std::array<T, kCount> array_from(const double* numbers) {
  std::array<T, kCount> copied;
  for (size_t i = 0; i < kCount; ++i) copied[i] = T(numbers[i]);
  return copied;
}

using Numbers = std::vector<double>;

void make_steps(Steps* place, const Triple& sensor, std::optional<double> min_range, std::optional<double> max_range,
                const Numbers& drop_boxes, int view, const Numbers& camera, const std::array<double, 2>& image_size,
                const std::vector<std::pair<Numbers, bool>>& motions, const Numbers& crop, const std::vector<int>& columns,
                float time_lag, const std::vector<std::pair<int, double>>& factors) {
  require(drop_boxes.size() % 6 == 0, "each box to drop must have six numbers");
  require(view >= 0 && view <= int(View::frustum), "there is no such view");
  require(camera.size() == (View(view) == View::none ? 0 : View(view) == View::single ? 24 : 36),
          "the camera has the wrong number of values for its view");
  require(crop.empty() || crop.size() == 6, "the crop must have six numbers, or none");
  Steps steps{sensor, min_range, max_range, {}, View(view), {}, image_size, {}, {}, columns, time_lag, factors};
  for (size_t start = 0; start < drop_boxes.size(); start += 6) steps.drop_boxes.push_back(array_from<float, 6>(&drop_boxes[start]));
  std::copy(camera.begin(), camera.end(), steps.camera.begin());
  for (const auto& [matrix, rounds] : motions) {
    require(matrix.size() == 12, "each motion must have twelve numbers");
    steps.motions.push_back({array_from<double, 12>(matrix.data()), rounds});
  }
  if (!crop.empty()) steps.crop = array_from<float, 6>(crop.data());
  new (place) Steps(std::move(steps));
}

// Returns how many points are kept, and how many each filter drops.
auto prepare(const Kernels& kernels, nb::handle points, const Steps& steps, const Contiguous<nb::ndim<2>>& out,
             const Contiguous<i32, nb::ndim<1>>& rows, i64 first_row, const Contiguous<const u8, nb::ndim<1>>& passing) {
  const HeldTable scan = held_points(points);
  const size_t count = scan.table.rows;
  require(scan.table.type == Type::f32, "the scan must be of float32");
  for (const int column : steps.columns)
    if (column < -1 || i64(column) >= i64(scan.table.columns)) throw std::out_of_range("the scan has no such column");
  for (const auto& factor : steps.factors)
    if (size_t(factor.first) >= scan.table.columns) throw std::out_of_range("the scan has no such column to scale");
  require(!passing.is_valid() || passing.size() == count, "passing must have one value for each point");
  require(is_real(type_of(out)) && out.shape(0) >= count && out.shape(1) == 3 + steps.columns.size(),
          "the result must be of float32 or float64, with a row for each point and x, y, z and the chosen columns");
  require(!rows.is_valid() || rows.size() >= count, "rows must have room for every point");
  require(first_row >= 0 && u64(first_row) + count <= kMostPoints, "the points' rows must be from 0 to 2**31 - 2");
  const nb::gil_scoped_release unlocked;
  const Prepared done = kernels.prepare(scan.table, passing.is_valid() ? passing.data() : nullptr, steps, type_of(out),
                                        out.data(), rows.is_valid() ? rows.data() : nullptr, i32(first_row));
  return std::pair(done.kept, done.dropped);
}

void nearest_cells(const Kernels& kernels, nb::handle points, const Lattice& lattice, bool swap_xz, const Contiguous<float>& out) {
  const HeldTable xyz = held_points(points);
  require(xyz.table.type == Type::f32, "the points must be of float32");
  require(has_shape(out, {xyz.table.rows, 4}), "the result must be [points, 4]");
  const nb::gil_scoped_release unlocked;
  kernels.nearest_cells(xyz.table, lattice, swap_xz, out.data());
}

std::vector<double> measure_periods(const Contiguous<const float, nb::ndim<2>>& values, const std::vector<size_t>& periods) {
  require(values.size() <= kMostPoints, "there are too many values");
  for (const size_t period : periods) require(period >= 1 && period <= kMostPoints, "a period must be from 1 to 2**31 - 1");
  return unexplained_by_periods(values.data(), values.shape(0), values.shape(1), periods);
}

// Returns the features and the padded voxels.
nb::tuple unpack(const Kernels& kernels, nb::handle packed, const Contiguous<const i32, nb::ndim<1>>& counts,
                 u32 max_points, int how) {
  const HeldTable points(packed);
  const size_t voxels = counts.size(), channels = points.table.columns;
  require_reduction(how);
  u64 total = 0;
  for (const i32* count = counts.data(); count < counts.data() + voxels; ++count) {
    require(*count >= 1 && u32(*count) <= max_points, "a count must be from 1 to max_points");
    total += u32(*count);
  }
  require(total == points.table.rows && total <= kMostPoints, "the counts must add up to the number of points");
  const nb::object reduced = arrays->make(numpy_type(points.table), {voxels, channels});
  const nb::object padded = arrays->make(numpy_type(points.table), {voxels, max_points, channels});
  if (voxels)
    kernels.unpack(points.table, counts.data(), voxels, max_points, Reduce(how), PyArray_DATA(as_array(reduced)),
                   PyArray_DATA(as_array(padded)));
  return nb::make_tuple(reduced, padded);
}

// A beam's walk stays inside the grid only while its arithmetic neither overflows nor meets a NaN.
// The limits are REACH and TICKS of backends/beams.py.
void require_within_reach(const Lattice& lattice, Type type, const i64* sensors, size_t count) {
  constexpr i64 kReach = i64(1) << 27, kReachInTicks = kReach << 16;
  const auto rounded = [=](double value) { return type == Type::f32 ? double(float(value)) : value; };
  for (int axis = 0; axis < 3; ++axis) {
    const double size = rounded(lattice.size[axis]);
    require(lattice.shape[axis] <= kReach, "the lattice is too long for beams");
    require(size > 0 && std::isfinite(size) && std::isfinite(rounded(lattice.anchor[axis])) && std::abs(lattice.offset[axis]) < 1e300,
            "the points' type cannot hold the lattice");
  }
  for (size_t i = 0; i < count; ++i)
    require(sensors[i] >= -kReachInTicks && sensors[i] <= kReachInTicks, "a sensor is too far from the grid");
}

// Returns how many points are not finite, and how many are outside the grid.
std::array<size_t, 2> trace_beams(const Kernels& kernels, nb::handle points, const Contiguous<const i64, nb::ndim<2>>& sensors,
                                  const Contiguous<const u32, nb::ndim<1>>& which, const Lattice& lattice, int threads,
                                  const Contiguous<u8>& state, bool hits) {
  const HeldTable xyz = held_points(points);
  const size_t sensor_count = sensors.shape(0);
  require(sensors.shape(1) == 3, "the sensors must be [sensors, 3]");
  require(which.is_valid() ? which.size() == xyz.table.rows : sensor_count == 1, "each point must have one sensor");
  require_threads(threads);
  require_within_reach(lattice, xyz.table.type, sensors.data(), sensors.size());
  require(has_shape(state, {lattice.shape[2], lattice.shape[1], lattice.shape[0]}), "the state must be the lattice's [Z, Y, X]");
  require_apart(state, sensors, which);
  const nb::gil_scoped_release unlocked;
  const Beams beams{xyz.table, sensors.data(), which.is_valid() ? which.data() : nullptr, hits};
  for (size_t point = 0; beams.which && point < xyz.table.rows; ++point)
    if (beams.which[point] >= sensor_count) throw std::out_of_range("a point names a sensor that is not there");
  const Tally tally = kernels.trace_beams(beams, lattice, threads, state.data());
  return {tally.non_finite, tally.out_of_range};
}

// Checks that `result` has the type of `values`, and the lengths of their first `dimensions` axes.
void require_elementwise(const Kernels& kernels, const In& values, const Out& result, size_t dimensions) {
  require(kernels.trunc != nullptr, "this instruction set has no such kernel");
  require(type_of(values) == Type::f16 || type_of(values) == Type::f32, "the values must be of float16 or float32");
  require(result.dtype() == values.dtype(), "the result must have the values' type");
  require(result.ndim() == dimensions && std::equal(result.shape_ptr(), result.shape_ptr() + dimensions, values.shape_ptr()),
          "the result has the wrong shape");
}

void sum_last_axis(const Kernels& kernels, const In& values, const Out& sums) {
  require(values.ndim() >= 1, "the values must have an axis");
  const size_t last = values.ndim() - 1;
  require_elementwise(kernels, values, sums, last);
  kernels.sum_last_axis(values.data(), type_of(values), sums.size(), values.shape(last), sums.data());
}

void truncate_values(const Kernels& kernels, const In& values, const Out& whole) {
  require_elementwise(kernels, values, whole, values.ndim());
  kernels.trunc(values.data(), type_of(values), values.size(), whole.data());
}

}  // namespace

NB_MODULE(_voxcli_kernels, module) {
  nb::set_leak_warnings(false);  // workspaces live as long as the process
  if (_import_array() < 0) throw nb::python_error();
  arrays = new ArrayMaker;
  module.def("instruction_sets", instruction_sets);
  module.def("kernels_for", kernels_for, nb::rv_policy::reference);
  module.def("parallel_seconds", [] { return parallel_seconds; });
  nb::class_<Lattice>(module, "Lattice");
  module.def("lattice", make_lattice);
  module.def("unexplained_by_periods", measure_periods);

  nb::class_<Steps>(module, "Steps")
      .def("__init__", make_steps, "sensor"_a, "min_range"_a.none(), "max_range"_a.none(), "drop_boxes"_a, "view"_a,
           "camera"_a, "image_size"_a, "motions"_a, "crop"_a, "columns"_a, "time_lag"_a, "factors"_a);

  nb::class_<Voxelizer>(module, "Workspace")
      .def(nb::init<const Kernels&>())
      .def("group", &Voxelizer::group)
      .def("reduce", &Voxelizer::reduce, "features"_a, "how"_a, "xyz_order"_a, "point_map"_a, "padded_points"_a,
           "packs"_a = false)
      .def("summarize", &Voxelizer::summarize, "values"_a, "statistics"_a, "xyz_order"_a, "point_map"_a);

  bind_augmentation(module);
  bind_layer(module);
  bind_maps(module);
  bind_range_images(module);
  bind_triangles(module);
  nb::class_<Kernels> kernels(module, "Kernels");
  bind_columns(module, kernels);
  kernels.def("bounds", bounds)
      .def("may_have_origin", may_have_origin)
      .def("dynamic_voxelize", dynamic_voxelize)
      .def("scatter_sum", scatter_sum, "features"_a, "starts"_a, "order"_a, written("sums"))
      .def("scatter", scatter, written("target"), "axis"_a, "index"_a, "source"_a, "mode"_a, Unlocked())
      .def("prepare", prepare, "scan"_a, "steps"_a, written("out"), written("rows").none(), "first_row"_a,
           "passing"_a.none() = nb::none())
      .def("nearest_cells", nearest_cells, "points"_a, "lattice"_a, "swap_xz"_a, written("out"))
      .def("unpack", unpack, "packed"_a, "counts"_a, "max_points"_a, "how"_a)
      .def("trace_beams", trace_beams, "points"_a, "sensors"_a, "which"_a.none(), "lattice"_a, "threads"_a, written("state"),
           "hits"_a = true)
      .def_prop_ro("has_elementwise", [](const Kernels& self) { return self.trunc != nullptr; })
      .def("sum_last_axis", sum_last_axis, "values"_a, written("sums"), Unlocked())
      .def("trunc", truncate_values, "values"_a, written("whole"), Unlocked());
}
