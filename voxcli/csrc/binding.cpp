// The Python face of the kernels. Its one caller, backends/cpu.py, gets shapes and types right.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "kernels.hpp"

namespace nb = nanobind;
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

Table table_of(const In& array) {
  return {array.data(), type_of(array), array.shape(0), array.shape(1), size_t(array.stride(0))};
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

std::array<size_t, 5> figures(const Tally& tally) {
  return {tally.voxels, tally.non_finite, tally.out_of_range, tally.over_max_points, tally.over_max_voxels};
}

template <class T>
T* data_of(const Out& array) {
  return array.is_valid() ? static_cast<T*>(array.data()) : nullptr;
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
  module.def("instruction_sets", instruction_sets);
  module.def("kernels_for", kernels_for, nb::rv_policy::reference);
  module.def("parallel_seconds", [] { return parallel_seconds; });
  nb::class_<Lattice>(module, "Lattice");
  module.def("lattice", make_lattice);

  nb::class_<Workspace>(module, "Workspace")
      .def("group",
           [](Workspace& self, const In& xyz, const Lattice& lattice, int threads) {
             return figures(self.group(table_of(xyz), lattice, threads));
           },
           Unlocked())
      .def("apply_caps", [](Workspace& self, u32 points, u32 voxels) { return figures(self.apply_caps(points, voxels)); },
           Unlocked())
      .def("reduce",
           [](Workspace& self, const In& features, int how, bool xyz_order, const Out& coords, const Out& reduced,
              const Out& counts, const Out& point_to_voxel, const Out& padded) {
             self.reduce(table_of(features), Reduce(how), xyz_order,
                         {data_of<i32>(coords), reduced.data(), data_of<i32>(counts), data_of<i32>(point_to_voxel),
                          data_of<void>(padded)});
           },
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           Unlocked());

  nb::class_<Kernels>(module, "Kernels")
      .def("workspace", [](const Kernels& self) { return self.workspace(); })
      .def("bounds",
           [](const Kernels& self, const In& xyz, int threads) {
             std::array<Triple, 2> corners;
             self.bounds(table_of(xyz), threads, corners[0].data(), corners[1].data());
             return corners;
           },
           Unlocked())
      .def("dynamic_voxelize",
           [](const Kernels& self, const In& xyz, const Lattice& lattice, const Out& zyx) {
             self.dynamic_voxelize(table_of(xyz), lattice, data_of<i32>(zyx));
           },
           Unlocked())
      .def("scatter_sum",
           [](const Kernels& self, const In& features, const In& starts, const In& order, const Out& sums) {
             return self.scatter_sum(table_of(features), static_cast<const i64*>(starts.data()), starts.size(),
                                     order.data(), type_of(order), order.size(), sums.data());
           },
           Unlocked())
      .def("scatter", scatter, Unlocked())
      .def("trace_beams",
           [](const Kernels& self, const In& xyz, const In& sensors, const In& which, const Lattice& lattice,
              int threads, const Out& state) {
             const Beams beams{table_of(xyz), static_cast<const i64*>(sensors.data()),
                               which.is_valid() ? static_cast<const u32*>(which.data()) : nullptr};
             const Tally tally = self.trace_beams(beams, lattice, threads, data_of<u8>(state));
             return std::array<size_t, 2>{tally.non_finite, tally.out_of_range};
           },
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), Unlocked())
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
