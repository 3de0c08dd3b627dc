// The Python face of the kernels. Its one caller, backends/cpu.py, gets shapes and types right.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "kernels.hpp"

namespace voxcli {
void bind_columns(nb::module_& module);
}

using namespace voxcli;

namespace {

using In = nb::ndarray<nb::ro, nb::device::cpu>;
using Out = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Triple = std::array<double, 3>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

template <class Array>
Type type_of(const Array& array) {
  const nb::dlpack::dtype type = array.dtype();
  if (type.code == u8(nb::dlpack::dtype_code::Float))
    return type.bits == 16 ? Type::f16 : type.bits == 32 ? Type::f32 : Type::f64;
  return type.bits == 32 ? Type::int32 : type.bits == 64 ? Type::int64 : Type::other;
}

Lattice make_lattice(const Triple& size, const Triple& anchor, const Triple& offset, const std::array<u32, 3>& shape) {
  Lattice lattice;
  for (int axis = 0; axis < 3; ++axis) {
    lattice.size[axis] = size[axis];
    lattice.anchor[axis] = anchor[axis];
    lattice.offset[axis] = offset[axis];
    lattice.shape[axis] = shape[axis];
  }
  return lattice;
}

template <class T>
T* data_of(const Out& array) {
  return static_cast<T*>(array.data());
}

const ArrayMaker* arrays;  // never destroyed, because a result may outlive the module

// A workspace, and the points that it is working on.
class Voxelizer {
 public:
  explicit Voxelizer(const Kernels& kernels) : workspace_(kernels.workspace()) {}

  // Returns the number of voxels, and the drops by cause. With no caps, both are 0.
  nb::tuple group(nb::handle xyz, const Lattice& lattice, int threads, u32 max_points, u32 max_voxels) {
    xyz_ = HeldTable(xyz);
    {
      const nb::gil_scoped_release unlocked;
      tally_ = workspace_->group(xyz_.table, lattice, threads);
      if (max_points) tally_ = workspace_->apply_caps(max_points, max_voxels);
    }
    return nb::make_tuple(tally_.voxels, nb::make_tuple(tally_.non_finite, tally_.out_of_range, tally_.over_max_points,
                                                        tally_.over_max_voxels));
  }

  // Returns coordinates, features, counts, the point map and the padded voxels; the last two may be None.
  nb::tuple reduce(nb::handle given, int how, bool xyz_order, bool point_map, size_t padded_points) {
    const HeldTable xyz = std::move(xyz_), features(given);
    const size_t voxels = tally_.voxels, channels = features.table.columns;
    const int real = features.table.type == Type::f32 ? NPY_FLOAT : NPY_DOUBLE;
    const nb::object coords = arrays->make(NPY_INT32, {voxels, 3}), reduced = arrays->make(real, {voxels, channels});
    const nb::object counts = arrays->make(NPY_INT32, {voxels});
    const nb::object map = point_map ? arrays->make(NPY_INT32, {xyz.table.rows}) : nb::none();
    const nb::object padded = padded_points ? arrays->make(real, {voxels, padded_points, channels}) : nb::none();
    const auto data = [](nb::handle array) { return array.is_none() ? nullptr : PyArray_DATA(as_array(array)); };
    const auto whole = [&](nb::handle array) { return static_cast<i32*>(data(array)); };
    const Output output{whole(coords), data(reduced), whole(counts), whole(map), data(padded)};
    {
      const nb::gil_scoped_release unlocked;
      workspace_->reduce(features.table, Reduce(how), xyz_order, output);
    }
    return nb::make_tuple(coords, reduced, counts, map, padded);
  }

 private:
  std::unique_ptr<Workspace> workspace_;
  HeldTable xyz_;
  Tally tally_;
};

// The members of `Steps`, in their order.
Steps steps_of(const nb::tuple& given) {
  Steps steps{};
  size_t next = 0;
  const auto take = [&](auto& member) { member = nb::cast<std::decay_t<decltype(member)>>(given[next++]); };
  int view;
  std::vector<double> camera;
  std::vector<std::pair<std::array<double, 12>, bool>> motions;
  take(steps.sensor), take(steps.min_range), take(steps.max_range), take(steps.drop_box);
  take(view), take(camera), take(steps.image), take(motions);
  take(steps.crop), take(steps.columns), take(steps.time_lag);
  steps.view = View(view);
  std::copy_n(camera.begin(), std::min(camera.size(), steps.camera.size()), steps.camera.begin());
  for (const auto& [matrix, rounds] : motions) steps.motions.push_back({matrix, rounds});
  return steps;
}

bool scatter(const Kernels& kernels, const Out& target, int axis, const In& index, const In& source, int mode) {
  const int added = Scatter::kDimensions - int(target.ndim());
  Scatter job{target.data(), index.data(), source.data(), type_of(target), type_of(index), target.itemsize(),
              {1, 1, 1, 1, 1}, {}, {}, {}, axis + added, i64(target.shape(axis)), ScatterMode(mode)};
  for (size_t dimension = 0; dimension < target.ndim(); ++dimension) {
    job.shape[added + dimension] = i64(index.shape(dimension));
    job.target_strides[added + dimension] = target.stride(dimension);
    job.index_strides[added + dimension] = index.stride(dimension);
    job.source_strides[added + dimension] = source.stride(dimension);
  }
  return kernels.scatter(job);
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

  nb::class_<Voxelizer>(module, "Workspace")
      .def(nb::init<const Kernels&>())
      .def("group", &Voxelizer::group)
      .def("reduce", &Voxelizer::reduce);

  bind_columns(module);
  nb::class_<Kernels>(module, "Kernels")
      .def_ro("columns", &Kernels::columns, nb::rv_policy::reference)
      .def("bounds",
           [](const Kernels& self, nb::handle points, int threads) {
             const HeldTable xyz(points);
             const nb::gil_scoped_release unlocked;
             std::array<Triple, 2> corners;
             self.bounds(xyz.table, threads, corners[0].data(), corners[1].data());
             return corners;
           })
      .def("dynamic_voxelize",
           [](const Kernels& self, nb::handle points, const Lattice& lattice) {
             const HeldTable xyz(points);
             nb::object zyx = arrays->make(NPY_INT32, {xyz.table.rows, 3});
             {
               const nb::gil_scoped_release unlocked;
               self.dynamic_voxelize(xyz.table, lattice, static_cast<i32*>(PyArray_DATA(as_array(zyx))));
             }
             return zyx;
           })
      .def("scatter_sum",
           [](const Kernels& self, nb::handle given, const In& starts, const In& order, const Out& sums) {
             const HeldTable features(given);
             const nb::gil_scoped_release unlocked;
             return self.scatter_sum(features.table, static_cast<const i64*>(starts.data()), starts.size(),
                                     order.data(), type_of(order), order.size(), sums.data());
           })
      .def("scatter", scatter, Unlocked())
      .def("prepare",
           [](const Kernels& self, nb::handle points, const nb::tuple& given, const Out& out, const Out& rows, i32 first) {
             const HeldTable scan(points);
             const Steps steps = steps_of(given);
             const nb::gil_scoped_release unlocked;
             const Prepared done = self.prepare(scan.table, steps, type_of(out), out.data(),
                                                rows.is_valid() ? data_of<i32>(rows) : nullptr, first);
             return std::pair(done.kept, done.dropped);
           },
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("nearest_cells",
           [](const Kernels& self, nb::handle points, const Lattice& lattice, bool turned, const Out& out) {
             const HeldTable xyz(points);
             const nb::gil_scoped_release unlocked;
             self.nearest_cells(xyz.table, lattice, turned, data_of<float>(out));
           })
      .def("trace_beams",
           [](const Kernels& self, nb::handle points, const In& sensors, const In& which, const Lattice& lattice,
              int threads, const Out& state) {
             const HeldTable xyz(points);
             const nb::gil_scoped_release unlocked;
             const Beams beams{xyz.table, static_cast<const i64*>(sensors.data()),
                               which.is_valid() ? static_cast<const u32*>(which.data()) : nullptr};
             const Tally tally = self.trace_beams(beams, lattice, threads, data_of<u8>(state));
             return std::array<size_t, 2>{tally.non_finite, tally.out_of_range};
           },
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def_prop_ro("has_elementwise", [](const Kernels& self) { return self.trunc != nullptr; })
      .def("sum_last_axis",
           [](const Kernels& self, const In& values, const Out& sums) {
             self.sum_last_axis(values.data(), type_of(values), sums.size(), values.shape(values.ndim() - 1), sums.data());
           },
           Unlocked())
      .def("trunc",
           [](const Kernels& self, const In& values, const Out& whole) {
             self.trunc(values.data(), type_of(values), values.size(), whole.data());
           },
           Unlocked());
}
