// The Python face of columns.hpp. Its one caller, backends/columns.py, gets shapes and types right.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>

#include "columns.hpp"

namespace nb = nanobind;

namespace voxcli {
namespace {

template <class T>
using Packed = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using Whole = Packed<const i32>;
using Xyz = std::array<Column, 3>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// `bytes` has a row of bytes for each value: DLPack cannot describe a field of packed records.
Column make_column(const nb::ndarray<const u8, nb::ndim<2>, nb::device::cpu>& bytes, char type, bool scaled,
                   double scale, double offset) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.stride(0), type, scaled, scale, offset};
}

Members members(const Whole& rows, const Whole& counts) { return {rows.data(), counts.data(), rows.size(), counts.size()}; }

}  // namespace

void bind_columns(nb::module_& module) {
  using Self = const ColumnKernels&;
  nb::class_<Column>(module, "Column");
  module.def("column", make_column, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::keep_alive<0, 1>());
  nb::class_<Border>(module, "Border").def(nb::init<double, double, double, double, double, bool>());
  nb::class_<ColumnKernels>(module, "ColumnKernels")
      .def("places",
           [](Self self, const Xyz& xyz, const std::array<Border, 3>& borders, const nb::ndarray<nb::c_contig>& table) {
             self.places(xyz.data(), borders.data(), table.shape(0), table.itemsize() == 4 ? Type::f32 : Type::f64, table.data());
           },
           Unlocked())
      .def("first_points",
           [](Self self, const Whole& rows, const Whole& counts, const Packed<i32>& picked) {
             self.first_points(members(rows, counts), picked.data());
           },
           Unlocked())
      .def("lowest_points",
           [](Self self, const Column& column, const Whole& rows, const Whole& counts, const Packed<i32>& picked) {
             self.lowest_points(column, members(rows, counts), picked.data());
           },
           Unlocked())
      .def("nearest_points",
           [](Self self, const Xyz& xyz, const Whole& rows, const Whole& counts, const Packed<i32>& picked) {
             self.nearest_points(xyz.data(), members(rows, counts), picked.data());
           },
           Unlocked())
      .def("averages",
           [](Self self, const Column& column, const Whole& rows, const Whole& counts, const Packed<const double>& base,
              const Packed<double>& means) {
             self.averages(column, members(rows, counts), base.size() ? base.data() : nullptr, means.data());
           },
           Unlocked())
      .def("extremes",
           [](Self self, const Column& column, const Whole& rows, const Whole& counts, bool largest,
              const Packed<double>& folded) { self.extremes(column, members(rows, counts), largest, folded.data()); },
           Unlocked())
      .def("votes",
           [](Self self, const Column& column, const Whole& rows, const Whole& counts, const Packed<double>& winners) {
             self.votes(column, members(rows, counts), winners.data());
           },
           Unlocked())
      .def("middles",
           [](Self self, const Column& column, const Whole& rows, const Whole& counts, const Packed<double>& found) {
             self.middles(column, members(rows, counts), found.data());
           },
           Unlocked())
      .def("deal",
           [](Self self, const Packed<const u8>& records, const Packed<const i64>& keys, const Packed<const i64>& borders,
              const Packed<u8>& dealt, const Packed<i64>& ends) {
             if (borders.size() >= Deal::kMostSlabs) throw nb::value_error("too many slabs");
             self.deal({reinterpret_cast<const char*>(records.data()), keys.data(), keys.size(), records.shape(1),
                        borders.data(), borders.size(), reinterpret_cast<char*>(dealt.data())},
                       ends.data());
           },
           Unlocked());
}

}  // namespace voxcli
