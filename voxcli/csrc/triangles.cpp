#include "triangles.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

constexpr double kPlaneSlack = 0x1p-28;

struct Span {
  double low, high;

  void add(double value) { low = std::min(low, value), high = std::max(high, value); }
};

// A triangle, and the part of the grid that its bounding box reaches.
struct Placed {
  Placed(const std::array<Point, 3>& points, const Point& shape) : corners(points) {
    for (size_t axis = 0; axis < 3; ++axis) {
      const size_t next = (axis + 1) % 3, last = (axis + 2) % 3;
      const Point &a = corners[0], &b = corners[1], &c = corners[2];
      normal[axis] = (b[next] - a[next]) * (c[last] - a[last]) - (b[last] - a[last]) * (c[next] - a[next]);
      Span own{a[axis], a[axis]};
      own.add(b[axis]), own.add(c[axis]);
      is_inside &= own.high >= 0 && own.low < shape[axis];
      box[axis] = {std::max(0., own.low), std::min(shape[axis] - 0.5, own.high)};
    }
  }

  std::array<Point, 3> corners;
  Point normal;
  Span box[3];  // either end is in the outermost cell, and need not be on its border
  bool is_inside = true;
};

// For each layer of cells across the axis `along`, the triangle's extent in the axis `across`.
void find_extents(const Placed& triangle, size_t along, size_t across, Span* extents) {
  const Span limits = triangle.box[across];
  const i32 first = i32(triangle.box[along].low), last = i32(triangle.box[along].high);
  Span* const layers = extents + 1;  // with a spare one at either end
  std::fill(extents, layers + (last - first) + 2, Span{kInfinity, -kInfinity});
  const Point *a = &triangle.corners[0], *b = &triangle.corners[1], *c = &triangle.corners[2];
  if ((*b)[along] < (*a)[along]) std::swap(a, b);
  if ((*c)[along] < (*b)[along]) std::swap(b, c);
  if ((*b)[along] < (*a)[along]) std::swap(a, b);
  const auto slope = [&](const Point* from, const Point* to) {
    return ((*to)[across] - (*from)[across]) / ((*to)[along] - (*from)[along]);
  };
  const double whole = slope(a, c), slopes[2] = {slope(a, b), slope(b, c)};
  const i32 first_border = first + ((*a)[along] >= first), last_border = last + ((*c)[along] >= last + 1);
  for (i32 border = first_border; border <= last_border; ++border) {
    const bool is_past = border > (*b)[along];
    const Point& start = is_past ? *b : *a;
    const double one = (*a)[across] + (border - (*a)[along]) * whole;
    const double other = start[across] + (border - start[along]) * slopes[is_past];
    for (Span* layer : {layers + (border - first) - 1, layers + (border - first)}) layer->add(one), layer->add(other);
  }
  for (const Point& corner : triangle.corners)
    if (corner[along] >= first && corner[along] < last + 1) layers[i32(corner[along]) - first].add(corner[across]);
  for (i32 layer = 0; layer <= last - first; ++layer)
    extents[layer] = {std::max(limits.low, layers[layer].low), std::min(limits.high, layers[layer].high)};
}

// The cells from `low` to `high`, of which the first is not negative, as a start and a stop.
inline std::pair<i32, i32> cells_between(double low, double high) {
  return {i32(std::min(0x1p30, low)), high >= 0 ? i32(high) + 1 : 0};
}

// Returns the end of the pieces, or null if they pass `end`.
Piece* cut(const Placed& triangle, i32 number, Span* scratch, size_t longest, Piece* piece, const Piece* end) {
  const Point& normal = triangle.normal;
  size_t w = std::abs(normal[1]) > std::abs(normal[0]);
  if (std::abs(normal[2]) > std::abs(normal[w])) w = 2;
  const size_t u = w == 0 ? 1 : 0, v = w == 2 ? 1 : 2;
  Span *const u_by_v = scratch, *const w_by_v = scratch + longest, *const w_by_u = scratch + 2 * longest;
  find_extents(triangle, v, u, u_by_v);
  find_extents(triangle, v, w, w_by_v);
  find_extents(triangle, u, w, w_by_u);

  const double by_u = normal[w] == 0 ? 0 : -normal[u] / normal[w], by_v = normal[w] == 0 ? 0 : -normal[v] / normal[w];
  Span plane{kInfinity, -kInfinity};
  for (const Point& corner : triangle.corners) plane.add(corner[w] - (by_u * corner[u] + by_v * corner[v]));
  plane.low += (std::min(by_u, 0.) + std::min(by_v, 0.)) - kPlaneSlack;
  plane.high += (std::max(by_u, 0.) + std::max(by_v, 0.)) + kPlaneSlack;

  const i32 first_u = i32(triangle.box[u].low), first_v = i32(triangle.box[v].low);
  for (i32 row = first_v; row <= i32(triangle.box[v].high); ++row) {
    const Span in_row = w_by_v[row - first_v];
    const auto [start, stop] = cells_between(u_by_v[row - first_v].low, u_by_v[row - first_v].high);
    for (i32 column = start; column < stop; ++column) {
      const Span in_column = w_by_u[column - first_u];
      const double rise = by_u * column + by_v * row;
      const auto [bottom, top] = cells_between(std::max(std::max(in_row.low, in_column.low), plane.low + rise),
                                               std::min(std::min(in_row.high, in_column.high), plane.high + rise));
      if (top - bottom > end - piece) return nullptr;
      for (i32 layer = bottom; layer < top; ++layer, ++piece) {
        piece->cell[u] = float(column), piece->cell[v] = float(row), piece->cell[w] = float(layer);
        piece->triangle = number;
      }
    }
  }
  return piece;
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

double expected_pieces(const Triangles& mesh, const Point& shape) {
  double total = 0;
  for (size_t number = 0; number < mesh.count; ++number) {
    const Placed triangle(mesh[number], shape);
    Point sides;
    for (size_t axis = 0; axis < 3; ++axis) sides[axis] = std::max(0., triangle.box[axis].high - triangle.box[axis].low);
    double own = 1;
    for (size_t axis = 0; axis < 3; ++axis)
      own += sides[axis] + std::min(std::abs(triangle.normal[axis]) / 2, sides[(axis + 1) % 3] * sides[(axis + 2) % 3]);
    total += triangle.is_inside ? own : 0;
  }
  return total;
}

std::pair<size_t, size_t> cut_triangles(const Triangles& mesh, size_t first, const Point& shape, Piece* pieces, size_t room) {
  const size_t longest = size_t(std::max({shape[0], shape[1], shape[2]})) + 2;
  Buffer<Span> scratch;
  scratch.reserve(3 * longest);
  Piece* end = pieces;
  for (; first < mesh.count; ++first) {
    const Placed triangle(mesh[first], shape);
    if (!triangle.is_inside) continue;
    Piece* const further = cut(triangle, i32(first), scratch.data(), longest, end, pieces + room);
    if (!further) break;
    end = further;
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
      const double low = pieces[number].cell[axis], to_second = b[axis] - a[axis], to_third = c[axis] - a[axis];
      if (std::min({a[axis], b[axis], c[axis]}) < low)
        clip(*polygon, a[axis] - low, to_second, to_third, *spare), std::swap(polygon, spare);
      if (std::max({a[axis], b[axis], c[axis]}) > low + 1)
        clip(*polygon, (low + 1) - a[axis], -to_second, -to_third, *spare), std::swap(polygon, spare);
    }
    second[number] = std::accumulate(polygon->second, polygon->second + polygon->size, 0.) / double(polygon->size);
    third[number] = std::accumulate(polygon->third, polygon->third + polygon->size, 0.) / double(polygon->size);
  }
}

}  // namespace voxcli
