// The kernels beneath a training sample's augmentation: boxes.hpp, and interpolation. Each checks its arguments.
#include <nanobind/stl/array.h>

#include <algorithm>
#include <cmath>

#include "boxes.hpp"
#include "checks.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

template <class Real>
void find_boxes(const Contiguous<const Real, nb::ndim<2>>& points, const Contiguous<const double, nb::shape<-1, 8>>& boxes,
                const Contiguous<i32, nb::ndim<1>>& found) {
  require(points.shape(1) >= 3, "the points must have at least three columns");
  require(found.size() == points.shape(0), "the result must have one value for each point");
  require(boxes.shape(0) <= kMostPoints / 2, "there are too many boxes");
  const auto is_usable = [](double value) { return std::abs(value) < 1e100; };
  require(std::all_of(boxes.data(), boxes.data() + boxes.size(), is_usable), "the boxes must be finite");
  BoxTree(boxes.data(), boxes.shape(0)).find(points.data(), points.shape(0), points.shape(1), found.data());
}

using Ticks = Contiguous<const double, nb::ndim<1>>;

// Trilinear, with SciPy's order of operations. A point outside the ticks gets 0.
void interpolate_vectors(const std::array<Ticks, 3>& axes, const Contiguous<const float, nb::shape<-1, -1, -1, 3>>& values,
                         const Contiguous<const double, nb::shape<-1, 3>>& points,
                         const Contiguous<double, nb::shape<-1, 3>>& result) {
  for (size_t axis = 0; axis < 3; ++axis)
    require(axes[axis].size() >= 2 && axes[axis].size() == values.shape(axis), "each axis must have a tick for each value");
  require(result.shape(0) == points.shape(0), "the result must have one row for each point");
  const size_t strides[3] = {values.shape(1) * values.shape(2) * 3, values.shape(2) * 3, 3};
  for (size_t row = 0; row < points.shape(0); ++row) {
    double weights[3][2], sums[3] = {};
    const float* corner = values.data();
    bool inside = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      const double *ticks = axes[axis].data(), at = points.data()[3 * row + axis];
      const size_t last = axes[axis].size() - 2;
      inside &= at >= ticks[0] && at <= ticks[last + 1];
      const double guess = (at - ticks[0]) / (ticks[1] - ticks[0]);
      size_t cell = size_t(std::min(double(last), std::max(0., guess)));
      while (cell > 0 && at < ticks[cell]) --cell;
      while (cell < last && at >= ticks[cell + 1]) ++cell;
      weights[axis][1] = (at - ticks[cell]) / (ticks[cell + 1] - ticks[cell]);
      weights[axis][0] = 1 - weights[axis][1];
      corner += cell * strides[axis];
    }
    for (size_t which = 0; which < 8 && inside; ++which) {
      const size_t x = which >> 2, y = which >> 1 & 1, z = which & 1;
      const double weight = weights[0][x] * weights[1][y] * weights[2][z];
      for (size_t part = 0; part < 3; ++part) sums[part] += corner[x * strides[0] + y * strides[1] + z * 3 + part] * weight;
    }
    std::copy(sums, sums + 3, result.data() + 3 * row);
  }
}

}  // namespace

void bind_augmentation(nb::module_& module) {
  module.def("find_boxes", find_boxes<float>, "points"_a.noconvert(), "boxes"_a, written("found"), Unlocked());
  module.def("find_boxes", find_boxes<double>, "points"_a.noconvert(), "boxes"_a, written("found"), Unlocked());
  module.def("interpolate_vectors", interpolate_vectors, "axes"_a, "values"_a, "points"_a, written("result"), Unlocked());
}

}  // namespace voxcli
