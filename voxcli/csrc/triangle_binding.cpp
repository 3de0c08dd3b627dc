// The Python bindings of triangles.hpp and winding.hpp, which backends/native_triangles.py calls. Each checks its arguments.
#include <nanobind/stl/array.h>

#include "arrays.hpp"
#include "checks.hpp"
#include "winding.hpp"

namespace voxcli {
namespace {

using namespace nb::literals;

using Axis = nb::ndarray<const double, nb::ndim<1>, nb::device::cpu>;
using Corners = Contiguous<const i32, nb::shape<-1, 3>>;

// Its corners are a copy, which is checked once and which no other thread can change.
class HeldMesh {
 public:
  HeldMesh(const std::array<Axis, 3>& xyz, const Corners& corners)
      : axes(arrays->make(NPY_DOUBLE, {3, xyz[0].size()})), vertices_(xyz[0].size()), corners_(corners.data(), corners.data() + corners.size()) {
    require(xyz[1].size() == vertices_ && xyz[2].size() == vertices_, "the axes must have the same length");
    require(size() <= kMostPoints && vertices_ <= kMostPoints, "the mesh is too large");
    u32 highest = 0;
    for (const i32 vertex : corners_) highest = std::max(highest, u32(vertex));
    require(corners_.empty() || highest < vertices_, "each corner must be a vertex");
    values_ = static_cast<double*>(PyArray_DATA(as_array(axes)));
    const auto& [x, y, z] = xyz;
    gather({x.data(), y.data(), z.data()}, {x.stride(0), y.stride(0), z.stride(0)}, vertices_, values_);
  }

  Triangles first(size_t count) const {
    require(count <= size(), "there are not so many triangles");
    return {values_, vertices_, corners_.data(), count};
  }
  Triangles all() const { return first(size()); }
  size_t size() const { return corners_.size() / 3; }

  void measure(const std::array<Measure, 3>& measures) {
    for (size_t axis = 0; axis < 3; ++axis) measure_in_cells(values_ + axis * vertices_, vertices_, measures[axis]);
  }

  const nb::object axes;

 private:
  double* values_;
  size_t vertices_;
  std::vector<i32> corners_;
};

using Pieces = Contiguous<i32, nb::shape<-1, 4>>;

// Returns an array with so much room, the number of the first triangle that is not in it, and the number of its pieces.
nb::tuple cut_some(const HeldMesh& mesh, size_t start, size_t stop, const Point& shape, size_t room) {
  for (const double cells : shape) require(cells >= 1 && cells <= 0x1p24 && cells == i32(cells), "the shape is out of range");
  const Triangles triangles = mesh.first(stop);
  const nb::object pieces = arrays->make(NPY_INT32, {room, 4});
  std::pair<size_t, size_t> ends;
  {
    const nb::gil_scoped_release unlocked;
    ends = cut_triangles(triangles, start, shape, static_cast<Piece*>(PyArray_DATA(as_array(pieces))), room);
  }
  return nb::make_tuple(pieces, ends.first, ends.second);
}

void weigh_some(const HeldMesh& mesh, const Pieces& given, const Contiguous<double, nb::shape<2, -1>>& weights) {
  const size_t count = given.shape(0);
  const Piece* const pieces = reinterpret_cast<const Piece*>(given.data());
  require(weights.shape(1) == count, "the result must have two values for each piece");
  require_apart(weights, given);
  for (size_t number = 0; number < count; ++number) require(size_t(pieces[number].triangle) < mesh.size(), "a piece has no triangle");
  weigh_pieces(mesh.all(), pieces, count, weights.data(), weights.data() + count);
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
      .def(nb::init<const std::array<Axis, 3>&, const Corners&>())
      .def_ro("axes", &HeldMesh::axes)
      .def("bounds", [](const HeldMesh& mesh) { return bounds_of_triangles(mesh.all()); })
      .def("measure", &HeldMesh::measure)
      .def("expected_pieces", [](const HeldMesh& mesh, const Point& shape) { return expected_pieces(mesh.all(), shape); })
      .def("cut", cut_some, "start"_a, "stop"_a, "shape"_a, "room"_a)
      .def("weigh", weigh_some, "pieces"_a, written("weights"), Unlocked());
  nb::class_<WindingTree>(module, "WindingTree")
      .def("__init__", [](WindingTree* place, const HeldMesh& mesh) { new (place) WindingTree(mesh.all()); })
      .def("exceeds", test_windings, "points"_a, "winding_number"_a, written("found"), Unlocked());
}

}  // namespace voxcli
