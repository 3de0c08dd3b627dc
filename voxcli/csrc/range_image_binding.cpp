// The Python bindings of range_images.hpp, which sources/moving.py calls. Each checks its arguments.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "checks.hpp"
#include "range_images.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

using Scan = Contiguous<const float, nb::ndim<2>>;

Table table_of_scan(const Scan& points) {
  require(points.shape(1) >= 3, "the points must have at least three columns");
  return {points.data(), Type::f32, points.shape(0), points.shape(1), points.shape(1)};
}

void count_votes(const Scan& points, const Views& views, int threads, const Contiguous<u8, nb::ndim<1>>& votes) {
  require(votes.size() == points.shape(0), "the result must have one value for each point");
  require(views.size() <= 255, "there are too many views");
  require_threads(threads);
  for (const auto& view : views) require(view.first != nullptr, "each view must have an image");
  count_seen_through(table_of_scan(points), views, threads, votes.data());
}

}  // namespace

void bind_range_images(nb::module_& module) {
  nb::class_<RangeImage>(module, "RangeImage")
      .def("__init__", [](RangeImage* place, const Scan& points) { new (place) RangeImage(table_of_scan(points)); }, Unlocked())
      .def_prop_ro("sees_anything", &RangeImage::sees_anything);
  module.def("count_seen_through", count_votes, "points"_a, "views"_a, "threads"_a, written("votes"), Unlocked());
}

}  // namespace voxcli
