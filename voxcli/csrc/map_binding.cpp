// The Python bindings of maps.hpp, which backends/maps.py calls. Each checks its arguments' types and lengths.
#include <nanobind/stl/array.h>

#include <optional>

#include "arrays.hpp"
#include "checks.hpp"
#include "maps.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

using RowsIn = Contiguous<const i32, nb::ndim<1>>;
using RowsOut = Contiguous<i32, nb::ndim<1>>;

size_t number_cells(Guarded<CellIndex>& self, const Contiguous<const i32>& zyx, const RowsOut& rows,
                    const Contiguous<u8, nb::ndim<1>>& lengths) {
  const InUse in_use(self.busy);
  require(has_shape(zyx, {rows.size(), 3}) && lengths.size() == rows.size(),
          "the cells must be [points, 3], with room for a run for each point");
  const nb::gil_scoped_release unlocked;
  return self.kernel->number(zyx.data(), rows.size(), rows.data(), lengths.data());
}

void sorted_cells(Guarded<CellIndex>& self, const std::array<i32, 3>& shift, const Contiguous<i32>& zyx, const RowsOut& rows) {
  const InUse in_use(self.busy);
  require(rows.size() == self.kernel->size() && (!zyx.is_valid() || has_shape(zyx, {rows.size(), 3})),
          "the results must have a row for each cell");
  const nb::gil_scoped_release unlocked;
  self.kernel->sorted(shift, zyx.data(), rows.data());
}

void make_running(Guarded<Running>* place, bool doubles, size_t channels, int how, bool has_base) {
  require(how >= 0 && how <= int(Reduce::last), "there is no such reduction");
  require(channels <= 1 << 20, "there are too many channels");
  require(!has_base || (channels && (Reduce(how) == Reduce::sum || Reduce(how) == Reduce::mean)),
          "what has a base must be a sum of some channels");
  new (place) Guarded<Running>{Running::make(doubles ? Type::f64 : Type::f32, channels, Reduce(how), has_base)};
}

void add_points(Guarded<Running>& self, const RowsIn& rows, const Contiguous<const u8, nb::ndim<1>>& lengths, nb::handle given,
                size_t voxels, Guarded<Running>* base) {
  const InUse in_use(self.busy);
  std::optional<InUse> base_in_use;
  if (base) base_in_use.emplace(base->busy);
  const HeldTable points(given);
  require(!lengths.is_valid() || lengths.size() == rows.size(), "each run must have a length");
  const RowRuns runs{rows.data(), lengths.is_valid() ? lengths.data() : nullptr, rows.size()};
  require(!runs.lengths || !runs.count || !std::memchr(runs.lengths, 0, runs.count), "a run must have a point");
  require(points.table.type == self.kernel->type && points.table.rows == runs.points() && points.table.columns == self.kernel->channels,
          "the points must be those of the runs, with the running type and channels");
  require(voxels <= kMostPoints, "there are too many voxels");
  require(bool(base) == self.kernel->has_base, "a base must be given always or never");
  require(!base || (base->kernel->type == self.kernel->type && base->kernel->channels <= self.kernel->channels),
          "the base must have the same type, and no more channels");
  const nb::gil_scoped_release unlocked;
  self.kernel->add(points.table, runs, voxels, base ? base->kernel.get() : nullptr);
}

void take_rows(Guarded<Running>& self, const RowsIn& rows, int threads, const Contiguous<>& values, bool by_column,
               const RowsOut& counts) {
  require_threads(threads);
  const InUse in_use(self.busy);
  const size_t count = rows.size(), channels = self.kernel->channels;
  require(!values.is_valid() || (type_of(values) == self.kernel->type &&
                                 (by_column ? has_shape(values, {channels, count}) : has_shape(values, {count, channels}))),
          "the values must be [rows, channels] or by column the reverse, of the running type");
  require(!counts.is_valid() || counts.size() == rows.size(), "there must be a count for each row");
  require(!counts.is_valid() || !self.kernel->has_base, "the counts must be taken from the base");
  const nb::gil_scoped_release unlocked;
  self.kernel->take(rows.data(), rows.size(), threads, values.data(), by_column, counts.data());
}

}  // namespace

void bind_maps(nb::module_& module) {
  nb::class_<Guarded<CellIndex>>(module, "CellIndex")
      .def("__init__", [](Guarded<CellIndex>* place) { new (place) Guarded<CellIndex>{CellIndex::make()}; })
      .def("number", number_cells, "zyx"_a, written("rows"), written("lengths"))
      .def("sorted", sorted_cells, "shift"_a, written("zyx").none(), written("rows"))
      .def("size", [](const Guarded<CellIndex>& self) { return self.kernel->size(); })
      .def("bytes", [](const Guarded<CellIndex>& self) { return self.kernel->bytes(); });
  nb::class_<Guarded<Running>>(module, "Running")
      .def("__init__", make_running)
      .def("add", add_points, "rows"_a, "lengths"_a.none(), "points"_a, "voxels"_a, "base"_a.none())
      .def("take", take_rows, "rows"_a, "threads"_a, written("values").none(), "by_column"_a, written("counts").none())
      .def("most_points", [](const Guarded<Running>& self) { return self.kernel->most_points; })
      .def("record_bytes", [](const Guarded<Running>& self) { return self.kernel->record_bytes(); });
}

}  // namespace voxcli
