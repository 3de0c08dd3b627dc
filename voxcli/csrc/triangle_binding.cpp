// The Python bindings of triangles.hpp and winding.hpp, which backends/native_triangles.py calls. Each checks its arguments.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include <cmath>

#include "checks.hpp"
#include "winding.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

using Axes = Contiguous<const double, nb::shape<3, -1>>;
using Corners = Contiguous<const i32, nb::shape<-1, 3>>;

// A copy that has been checked once, and that no other thread can change.
class HeldMesh {
 public:
  HeldMesh(const Axes& axes, const Corners& corners)
      : axes_(axes.data(), axes.data() + axes.size()), corners_(corners.data(), corners.data() + corners.size()) {
    require(corners.shape(0) <= kMostPoints, "there are too many triangles");
    bool is_usable = true;
    for (const double value : axes_) is_usable &= std::abs(value) < 1e50;
    for (const i32 vertex : corners_) is_usable &= size_t(vertex) < axes.shape(1);
    require(is_usable, "each corner must be a vertex, and each vertex finite");
  }

  Triangles first(size_t count) const {
    require(count <= size(), "there are not so many triangles");
    return {axes_.data(), axes_.size() / 3, corners_.data(), count};
  }
  size_t size() const { return corners_.size() / 3; }

 private:
  std::vector<double> axes_;
  std::vector<i32> corners_;
};

using Pieces = Contiguous<i32, nb::shape<-1, 4>>;

std::pair<size_t, size_t> cut_some(const HeldMesh& mesh, size_t start, size_t stop, const Point& shape, const Pieces& pieces) {
  for (const double cells : shape) require(cells >= 1 && cells <= 0x1p24 && cells == i32(cells), "the shape is out of range");
  return cut_triangles(mesh.first(stop), start, shape, reinterpret_cast<Piece*>(pieces.data()), pieces.shape(0));
}

void weigh_some(const HeldMesh& mesh, const Pieces& given, const Contiguous<double, nb::shape<2, -1>>& weights) {
  const size_t count = given.shape(0);
  const Piece* const pieces = reinterpret_cast<const Piece*>(given.data());
  require(weights.shape(1) == count, "the result must have two values for each piece");
  require_apart(weights, given);
  for (size_t number = 0; number < count; ++number) require(size_t(pieces[number].triangle) < mesh.size(), "a piece has no triangle");
  weigh_pieces(mesh.first(mesh.size()), pieces, count, weights.data(), weights.data() + count);
}

void test_windings(const WindingTree& tree, const Contiguous<const double, nb::shape<-1, 3>>& points, double winding_number,
                   const Contiguous<bool, nb::ndim<1>>& found) {
  require(found.size() == points.shape(0), "the result must have one value for each point");
  for (size_t row = 0; row < found.size(); ++row)
    found.data()[row] = tree.exceeds({points(row, 0), points(row, 1), points(row, 2)}, winding_number);
}

}  // namespace

void bind_triangles(nb::module_& module) {
  nb::class_<HeldMesh>(module, "Mesh")
      .def(nb::init<const Axes&, const Corners&>())
      .def("expected_pieces", [](const HeldMesh& mesh, const Point& shape) { return expected_pieces(mesh.first(mesh.size()), shape); })
      .def("cut", cut_some, "start"_a, "stop"_a, "shape"_a, written("pieces"), Unlocked())
      .def("weigh", weigh_some, "pieces"_a, written("weights"), Unlocked());
  nb::class_<WindingTree>(module, "WindingTree")
      .def("__init__", [](WindingTree* place, const HeldMesh& mesh) { new (place) WindingTree(mesh.first(mesh.size())); })
      .def("exceeds", test_windings, "points"_a, "winding_number"_a, written("found"), Unlocked());
}

}  // namespace voxcli
