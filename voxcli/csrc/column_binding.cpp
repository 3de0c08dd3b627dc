// The Python bindings of columns.hpp, which backends/columns.py calls. Each checks its arguments' types and lengths.
#include <nanobind/stl/array.h>

#include <algorithm>

#include "arrays.hpp"
#include "checks.hpp"
#include "columns.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

template <class T>
using Vector = Contiguous<T, nb::ndim<1>>;
using Ints = Vector<const i32>;
using Xyz = std::array<Column, 3>;
using Self = const ColumnKernels&;

// The size of a value of one of a `Column`'s types, and 0 for any other.
size_t bytes_of(char type) {
  switch (type) {
    case 'b': case 'B': return 1;
    case 'h': case 'H': return 2;
    case 'i': case 'I': case 'f': return 4;
    case 'd': return 8;
    default: return 0;
  }
}

// `bytes` has a row of bytes for each value, because DLPack cannot describe a field of packed records.
Column make_column(const nb::ndarray<const u8, nb::ndim<2>, nb::device::cpu>& bytes, char type, bool scaled,
                   double scale, double offset) {
  const size_t length = bytes.shape(0), width = bytes_of(type);
  require(width != 0, "a column's type must be one of bBhHiIfd");
  require(bytes.shape(1) == width && (width == 1 || length == 0 || bytes.stride(1) == 1),
          "each row of a column must be the adjacent bytes of one value");
  return {reinterpret_cast<const char*>(bytes.data()), bytes.stride(0), length, type, scaled, scale, offset};
}

void require_length(const Column& column, size_t points) {
  require(column.length == points, "a column must have one value for each point");
}

void require_length(const Xyz& xyz, size_t points) {
  for (const Column& column : xyz) require_length(column, points);
}

// The last axis of `result` runs over the voxels.
template <class Result>
Members members_for(const Result& result, const Ints& rows, const Ints& counts) {
  require(rows.size() <= kMostPoints && counts.size() <= rows.size(), "there are too many points, or more voxels than points");
  require(result.shape(result.ndim() - 1) == counts.size(), "the result must have one value for each voxel");
  require_apart(result, rows, counts);
  return {rows.data(), counts.data(), rows.size(), counts.size()};
}

void places(const Kernels& self, const Xyz& xyz, const std::array<Border, 3>& borders, const Contiguous<>& table) {
  const size_t points = xyz[0].length;
  require_length(xyz, points);
  require(is_real(type_of(table)) && has_shape(table, {points, 3}), "the table must be [points, 3], of float32 or float64");
  self.places(xyz.data(), borders.data(), points, type_of(table), table.data());
}

void first_points(Self self, const Ints& rows, const Ints& counts, const Vector<i32>& picked) {
  self.first_points(members_for(picked, rows, counts), picked.data());
}

void lowest_points(Self self, const Column& column, const Ints& rows, const Ints& counts, const Vector<i32>& picked) {
  require_length(column, rows.size());
  self.lowest_points(column, members_for(picked, rows, counts), picked.data());
}

void nearest_points(Self self, const Xyz& xyz, const Ints& rows, const Ints& counts, const Vector<i32>& picked) {
  require_length(xyz, rows.size());
  self.nearest_points(xyz.data(), members_for(picked, rows, counts), picked.data());
}

void averages(Self self, const Column& column, const Ints& rows, const Ints& counts, const Vector<const double>& base,
              const Vector<double>& means) {
  require_length(column, rows.size());
  require(base.size() == 0 || base.size() == counts.size(), "the base must be empty, or have one value for each voxel");
  self.averages(column, members_for(means, rows, counts), base.size() ? base.data() : nullptr, means.data());
}

void extremes(Self self, const Column& column, const Ints& rows, const Ints& counts, bool largest,
              const Vector<double>& folded) {
  require_length(column, rows.size());
  self.extremes(column, members_for(folded, rows, counts), largest, folded.data());
}

void votes(Self self, const Column& column, const Ints& rows, const Ints& counts, const Vector<double>& winners) {
  require_length(column, rows.size());
  self.votes(column, members_for(winners, rows, counts), winners.data());
}

void middles(Self self, const Column& column, const Ints& rows, const Ints& counts,
             const Contiguous<double, nb::ndim<2>>& found) {
  require_length(column, rows.size());
  require(found.shape(0) == 3, "the result must have three rows");
  self.middles(column, members_for(found, rows, counts), found.data());
}

void partition(Self self, const Contiguous<const u8, nb::ndim<2>>& records, const Vector<const i64>& keys,
               const Vector<const i64>& borders, const Contiguous<u8>& partitioned, const Vector<i64>& ends) {
  const size_t count = records.shape(0), record_bytes = records.shape(1);
  require(keys.size() == count, "each record must have one key");
  require(borders.size() < Partitioning::kMostSlabs, "too many slabs");
  require(std::is_sorted(borders.data(), borders.data() + borders.size()), "the borders must ascend");
  require(has_shape(partitioned, {count, record_bytes}), "the result must have the shape of the records");
  require(ends.size() == borders.size() + 1, "there must be one end for each slab");
  require_apart(partitioned, records, ends);
  self.partition({reinterpret_cast<const char*>(records.data()), keys.data(), count, record_bytes, borders.data(),
                  borders.size(), reinterpret_cast<char*>(partitioned.data())},
                 ends.data());
}

void add_wide(Self self, nb::handle given, const Ints& rows, const Ints& places, const Contiguous<double, nb::ndim<2>>& sums) {
  const HeldTable values(given);
  require(values.table.type == Type::f32 && values.table.rows == rows.size(), "each point must have a row of float32 values");
  require(sums.shape(1) == values.table.columns, "the sums must have as many columns as the values");
  require_apart(sums, rows, places);
  const nb::gil_scoped_release unlocked;
  self.add_wide({values.table, rows.data(), places.data(), places.size(), sums.shape(0)}, sums.data());
}

}  // namespace

void bind_columns(nb::module_& module, nb::class_<Kernels>& kernels) {
  nb::class_<Column>(module, "Column");
  module.def("column", make_column, "bytes"_a.noconvert(), "type"_a, "scaled"_a, "scale"_a, "offset"_a, nb::keep_alive<0, 1>());
  nb::class_<Border>(module, "Border").def(nb::init<double, double, double, double, double, bool>());
  kernels.def_ro("columns", &Kernels::columns, nb::rv_policy::reference)
      .def("places", places, "xyz"_a, "borders"_a, written("table"), Unlocked());
  nb::class_<ColumnKernels>(module, "ColumnKernels")
      .def("first_points", first_points, "rows"_a, "counts"_a, written("picked"), Unlocked())
      .def("lowest_points", lowest_points, "column"_a, "rows"_a, "counts"_a, written("picked"), Unlocked())
      .def("nearest_points", nearest_points, "xyz"_a, "rows"_a, "counts"_a, written("picked"), Unlocked())
      .def("averages", averages, "column"_a, "rows"_a, "counts"_a, "base"_a, written("means"), Unlocked())
      .def("extremes", extremes, "column"_a, "rows"_a, "counts"_a, "largest"_a, written("folded"), Unlocked())
      .def("votes", votes, "column"_a, "rows"_a, "counts"_a, written("winners"), Unlocked())
      .def("middles", middles, "column"_a, "rows"_a, "counts"_a, written("found"), Unlocked())
      .def("partition", partition, "records"_a, "keys"_a, "borders"_a, written("partitioned"), written("ends"), Unlocked())
      .def("add_wide", add_wide, "values"_a, "rows"_a, "places"_a, written("sums"));
}

}  // namespace voxcli
