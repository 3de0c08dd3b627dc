#include "triangles.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

constexpr double kSlackInCells = 0x1p-28;
constexpr size_t kBlockTriangles = 32;

struct Span {
  double low, high;
};

VOXCLI_INLINE Span span_of(double a, double b, double c) { return {std::min(std::min(a, b), c), std::max(std::max(a, b), c)}; }
VOXCLI_INLINE Span overlap(const Span& a, const Span& b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

VOXCLI_INLINE double normal_along(size_t axis, const std::array<Point, 3>& corners) {
  const auto& [a, b, c] = corners;
  const size_t next = (axis + 1) % 3, last = (axis + 2) % 3;
  return (b[next] - a[next]) * (c[last] - a[last]) - (b[last] - a[last]) * (c[next] - a[next]);
}

// A triangle seen from the side, for a sweep along the first axis, which gives each layer of cells its extent in the others.
template <size_t kOthers>
struct Sweep {
  using Extents = std::array<Span, kOthers>;

  VOXCLI_INLINE void sort(const double* along, const std::array<const double*, kOthers>& across) {
    const size_t below_10 = along[1] < along[0], below_20 = along[2] < along[0], below_21 = along[2] < along[1];
    const size_t ranks[3] = {below_10 + below_20, 1 - below_10 + below_21, 2 - below_20 - below_21};
    for (size_t corner = 0; corner < 3; ++corner) {
      places[ranks[corner]] = along[corner];
      for (size_t axis = 0; axis < kOthers; ++axis) values[ranks[corner]][axis] = across[axis][corner];
    }
  }

  VOXCLI_INLINE void find_slopes() {
    for (size_t edge = 0; edge < 3; ++edge) {
      const size_t from = edge == 1, to = edge == 0 ? 1 : 2;
      for (size_t axis = 0; axis < kOthers; ++axis)
        slopes[edge][axis] = (values[to][axis] - values[from][axis]) / (places[to] - places[from]);
    }
  }

  // Calls `visit(layer, extents)` for the triangle's layers among the first `layers`.
  template <class Visit>
  VOXCLI_INLINE void run(double layers, Visit visit) const {
    const i32 first = places[0] < 0 ? 0 : i32(places[0]), last = i32(std::min(places[2], layers - 1));
    const i32 middle = places[1] < 0 ? -1 : i32(std::min(places[1], layers));
    Extents lower = places[0] < 0 ? at_border(0) : at_corner(0);
    for (i32 layer = first; layer <= last; ++layer) {
      const Extents upper = layer < last || places[2] >= layers ? at_border(layer + 1) : at_corner(2);
      for (size_t axis = 0; axis < kOthers; ++axis) {
        const double either[2] = {upper[axis].low, values[1][axis]}, between = either[layer == middle];
        lower[axis] = {std::min(std::min(lower[axis].low, upper[axis].low), between),
                       std::max(std::max(lower[axis].high, upper[axis].high), between)};
      }
      visit(layer, lower);
      lower = upper;
    }
  }

  VOXCLI_INLINE Extents at_corner(size_t corner) const {
    Extents extents;
    for (size_t axis = 0; axis < kOthers; ++axis) extents[axis] = {values[corner][axis], values[corner][axis]};
    return extents;
  }

  VOXCLI_INLINE Extents at_border(double border) const {
    const size_t edge = border > places[1];
    Extents extents;
    for (size_t axis = 0; axis < kOthers; ++axis) {
      const double one = values[0][axis] + (border - places[0]) * slopes[2][axis];
      const double other = values[edge][axis] + (border - places[edge]) * slopes[edge][axis];
      extents[axis] = {std::min(one, other), std::max(one, other)};
    }
    return extents;
  }

  double places[3], values[3][kOthers];  // of the corners, in the order of the sweep
  double slopes[3][kOthers];             // of the lower edge, the upper one and the long one
};

// A triangle that is made ready in three steps. Each reads what the one before it has stored at varying places, and would
// stall if it did so at once, so a block of triangles takes each step together. None of them branches.
struct Oriented {
  VOXCLI_INLINE void load(const Triangles& mesh, size_t number) {
    const std::array<Point, 3> corners = mesh[number];
    for (size_t axis = 0; axis < 3; ++axis) {
      normal[axis] = normal_along(axis, corners);
      for (size_t corner = 0; corner < 3; ++corner) axes[axis][corner] = corners[corner][axis];
    }
    const double x = std::abs(normal[0]), y = std::abs(normal[1]);
    const size_t is_z = std::abs(normal[2]) > std::max(x, y);
    w = 2 * is_z + ((y > x) & ~is_z), u = w == 0, v = 2 - is_z;
  }

  VOXCLI_INLINE void sort() {
    columns.sort(axes[u], {axes[w]});
    rows.sort(axes[v], {axes[u], axes[w]});
    const double divisor = normal[w] + (normal[w] == 0);
    by_u = -normal[u] / divisor, by_v = -normal[v] / divisor;
  }

  VOXCLI_INLINE void find_slopes() {
    columns.find_slopes(), rows.find_slopes();
    const auto height = [&](size_t corner) { return axes[w][corner] - (by_u * axes[u][corner] + by_v * axes[v][corner]); };
    plane = span_of(height(0), height(1), height(2));
    // Half of a slope less or plus its size is its negative or its positive part.
    plane.low += ((by_u - std::abs(by_u)) + (by_v - std::abs(by_v))) / 2 - kSlackInCells;
    plane.high += ((by_u + std::abs(by_u)) + (by_v + std::abs(by_v))) / 2 + kSlackInCells;
    box[0] = {columns.places[0], columns.places[2]}, box[1] = {rows.places[0], rows.places[2]};
    box[2] = span_of(axes[w][0], axes[w][1], axes[w][2]);
  }

  double axes[3][3], normal[3];
  size_t u, v, w;
  Sweep<1> columns;
  Sweep<2> rows;
  double by_u, by_v;
  Span plane;   // its lowest and highest w over the column 0, 0
  Span box[3];  // in u, v and w
};

// The cells from a `low` that is not negative to a `high` that is in the grid or below it, as the first and their number.
VOXCLI_INLINE std::pair<i32, i32> cells_of(const Span& span) {
  if (!(span.high >= 0 && span.low < 0x1p30)) return {0, 0};
  return {i32(span.low), i32(span.high) + 1 - i32(span.low)};
}

// Returns the end of the pieces, or null if they come near `end`.
Piece* cut(const Oriented& triangle, i32 number, const Point& shape, Span* by_column, Piece* piece, const Piece* end) {
  const size_t u = triangle.u, v = triangle.v, w = triangle.w;
  const Span* const box = triangle.box;
  if (!(box[0].high >= 0 && box[1].high >= 0 && box[2].high >= 0 && box[0].low < shape[u] && box[1].low < shape[v] && box[2].low < shape[w]))
    return piece;
  const Span in_u = overlap(box[0], {0, shape[u] - 0.5}), in_w = overlap(box[2], {0, shape[w] - 0.5}), plane = triangle.plane;
  const double by_u = triangle.by_u, by_v = triangle.by_v;
  bool has_room = true;
  const auto put = [&](i32 place, i32 column, i32 row, i32 layer) {
    piece[place].cell[u] = float(column), piece[place].cell[v] = float(row), piece[place].cell[w] = float(layer);
    piece[place].triangle = number;
  };
  if (box[2].low >= 0 && box[2].high < i32(box[2].low) + 1) {  // within one layer, its shadow alone decides
    triangle.rows.run(shape[v], [&](i32 row, const auto& extents) {
      const auto [start, count] = cells_of(overlap(in_u, extents[0]));
      has_room &= std::max(count, 3) <= end - piece;
      if (!has_room) return;
      for (i32 place = 0; place < 3; ++place) put(place, start + place, row, i32(in_w.low));
      for (i32 place = 3; place < count; ++place) put(place, start + place, row, i32(in_w.low));
      piece += std::max(count, 0);
    });
    return has_room ? piece : nullptr;
  }
  triangle.columns.run(shape[u], [&](i32 column, const auto& extents) { by_column[column] = extents[0]; });
  triangle.rows.run(shape[v], [&](i32 row, const auto& extents) {
    const auto [start, count] = cells_of(overlap(in_u, extents[0]));
    const Span in_row = overlap(in_w, extents[1]);
    for (i32 column = start; column < start + count; ++column) {
      const double rise = by_u * column + by_v * row;
      const auto [bottom, layers] = cells_of(overlap(overlap(in_row, by_column[column]), {plane.low + rise, plane.high + rise}));
      if (std::max(layers, 2) > end - piece) {
        has_room = false;
        return;
      }
      put(0, column, row, bottom), put(1, column, row, bottom + 1);  // whether they count or not, which saves a branch
      for (i32 place = 2; place < layers; ++place) put(place, column, row, bottom + place);
      piece += std::max(layers, 0);
    }
  });
  return has_room ? piece : nullptr;
}

// Its corners, as the weights of a triangle's second and third vertex. A cut adds at most half as many again.
struct Polygon {
  size_t size;
  double second[32], third[32];
};

// Keeps the part where `start + second * to_second + third * to_third` is not negative, or else the corner nearest to it.
void clip(const Polygon& whole, double start, double to_second, double to_third, Polygon& part) {
  double heights[32], highest = -kInfinity;
  for (size_t corner = 0; corner < whole.size; ++corner) {
    heights[corner] = start + (whole.second[corner] * to_second + whole.third[corner] * to_third);
    highest = std::max(highest, heights[corner]);
  }
  const double lift = std::min(highest, 0.);
  size_t size = 0;
  for (size_t corner = 0, before = whole.size - 1; corner < whole.size; before = corner++) {
    const double from = heights[before] - lift, to = heights[corner] - lift, share = from / (from - to);
    part.second[size] = whole.second[before] + (whole.second[corner] - whole.second[before]) * share;
    part.third[size] = whole.third[before] + (whole.third[corner] - whole.third[before]) * share;
    size += from * to < 0;
    part.second[size] = whole.second[corner], part.third[size] = whole.third[corner];
    size += to >= 0;
  }
  part.size = std::max<size_t>(size, 1);
}

}  // namespace

void gather(const std::array<const double*, 3>& axes, const std::array<i64, 3>& strides, size_t count, double* into) {
  const auto [x, y, z] = axes;
  for (i64 row = 0, rows = i64(count); row < rows; ++row)
    into[row] = x[row * strides[0]], into[rows + row] = y[row * strides[1]], into[2 * rows + row] = z[row * strides[2]];
}

std::array<Point, 2> bounds_of_triangles(const Triangles& mesh) {
  Point low = {kInfinity, kInfinity, kInfinity}, high = {-kInfinity, -kInfinity, -kInfinity};
  double nan_if_any = 0;
  for (size_t number = 0; number < mesh.count; ++number) {
    const auto [a, b, c] = mesh[number];
    bool has_nan = false;
    for (size_t axis = 0; axis < 3; ++axis) {
      const Span own = span_of(a[axis], b[axis], c[axis]);
      low[axis] = std::min(low[axis], own.low), high[axis] = std::max(high[axis], own.high);
      has_nan |= std::isunordered(a[axis], b[axis] + c[axis]);
    }
    if (has_nan) nan_if_any = std::numeric_limits<double>::quiet_NaN();
  }
  for (size_t axis = 0; axis < 3; ++axis) low[axis] += nan_if_any, high[axis] += nan_if_any;
  return {low, high};
}

void measure_in_cells(double* values, size_t count, const Measure& measure) {
  const auto [lift, anchor, size, offset, lowest, highest] = measure;
  for (size_t row = 0; row < count; ++row)
    values[row] = std::min(std::max((values[row] + lift - anchor) / size - offset, lowest), highest);
}

double expected_pieces(const Triangles& mesh, const Point& shape) {
  double total = 0;
  for (size_t number = 0; number < mesh.count; ++number) {
    const std::array<Point, 3> corners = mesh[number];
    Point sides;
    bool is_inside = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      const Span box = overlap(span_of(corners[0][axis], corners[1][axis], corners[2][axis]), {0, shape[axis]});
      sides[axis] = box.high - box.low, is_inside &= sides[axis] >= 0;
    }
    double own = 1;
    for (size_t axis = 0; axis < 3; ++axis)
      own += sides[axis] + std::min(std::abs(normal_along(axis, corners)) / 2, sides[(axis + 1) % 3] * sides[(axis + 2) % 3]);
    if (is_inside) total += own;
  }
  return total;
}

std::pair<size_t, size_t> cut_triangles(const Triangles& mesh, size_t first, const Point& shape, Piece* pieces, size_t room) {
  Buffer<Span> by_column;
  by_column.reserve(size_t(std::max(shape[0], shape[1])));
  Piece* end = pieces;
  for (Oriented block[kBlockTriangles]; first < mesh.count;) {
    const size_t count = std::min(kBlockTriangles, mesh.count - first);
    for (size_t place = 0; place < count; ++place) block[place].load(mesh, first + place);
    for (size_t place = 0; place < count; ++place) block[place].sort();
    for (size_t place = 0; place < count; ++place) block[place].find_slopes();
    for (size_t place = 0; place < count; ++place, ++first) {
      Piece* const further = cut(block[place], i32(first), shape, by_column.data(), end, pieces + room);
      if (!further) return {first, size_t(end - pieces)};
      end = further;
    }
  }
  return {first, size_t(end - pieces)};
}

void weigh_pieces(const Triangles& mesh, const Piece* pieces, size_t count, double* second, double* third) {
  for (size_t number = 0; number < count; ++number) {
    const auto [a, b, c] = mesh[size_t(pieces[number].triangle)];
    Polygon polygons[2];
    Polygon *polygon = polygons, *spare = polygons + 1;
    polygon->size = 3;
    for (size_t corner = 0; corner < 3; ++corner) polygon->second[corner] = corner == 1, polygon->third[corner] = corner == 2;
    for (size_t axis = 0; axis < 3; ++axis) {
      const double cell = pieces[number].cell[axis], low = cell - kSlackInCells, high = cell + (1 + kSlackInCells);
      const double to_second = b[axis] - a[axis], to_third = c[axis] - a[axis];
      if (std::min({a[axis], b[axis], c[axis]}) < low)
        clip(*polygon, a[axis] - low, to_second, to_third, *spare), std::swap(polygon, spare);
      if (std::max({a[axis], b[axis], c[axis]}) > high)
        clip(*polygon, high - a[axis], -to_second, -to_third, *spare), std::swap(polygon, spare);
    }
    second[number] = std::accumulate(polygon->second, polygon->second + polygon->size, 0.) / double(polygon->size);
    third[number] = std::accumulate(polygon->third, polygon->third + polygon->size, 0.) / double(polygon->size);
  }
}

}  // namespace voxcli
