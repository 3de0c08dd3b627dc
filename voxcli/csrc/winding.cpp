#include "winding.hpp"

#include "support.hpp"

namespace voxcli {
namespace {

constexpr size_t kLeafTriangles = 8;
constexpr double kWholeSphere = 4 * 3.14159265358979323846;

inline Point difference(const Point& a, const Point& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }
inline double dot(const Point& a, const Point& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
inline Point cross(const Point& a, const Point& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

inline Point centroid(const std::array<Point, 3>& corners) {
  const auto& [a, b, c] = corners;
  return {(a[0] + b[0] + c[0]) * (1. / 3), (a[1] + b[1] + c[1]) * (1. / 3), (a[2] + b[2] + c[2]) * (1. / 3)};
}

// Van Oosterom and Strackee's formula. A small angle is taken for its tangent, if that adds under `tolerance` to `error`.
inline double solid_angle(const std::array<Point, 3>& corners, const Point& point, double tolerance, double& error) {
  const Point a = difference(corners[0], point), b = difference(corners[1], point), c = difference(corners[2], point);
  const double to_a = std::sqrt(dot(a, a)), to_b = std::sqrt(dot(b, b)), to_c = std::sqrt(dot(c, c));
  const double y = dot(a, cross(b, c)), x = to_a * to_b * to_c + dot(a, b) * to_c + dot(b, c) * to_a + dot(c, a) * to_b;
  const double tangent = y / x, doubt = std::abs(tangent * tangent * tangent) * (2. / 3);
  if (!(x > 0 && doubt < tolerance)) return 2 * std::atan2(y, x);
  error += doubt;
  return 2 * tangent;
}

}  // namespace

WindingTree::WindingTree(const Triangles& mesh) : triangles_(mesh.count) {
  for (size_t number = 0; number < mesh.count; ++number) triangles_[number] = mesh[number];
  if (mesh.count) add_cluster(0, mesh.count);
}

void WindingTree::add_cluster(size_t begin, size_t end) {
  Point low = centroid(triangles_[begin]), high = low;
  for (size_t number = begin; number < end; ++number) {
    const Point own = centroid(triangles_[number]);
    for (size_t axis = 0; axis < 3; ++axis) low[axis] = std::min(low[axis], own[axis]), high[axis] = std::max(high[axis], own[axis]);
  }
  Cluster cluster{};
  for (size_t axis = 0; axis < 3; ++axis) cluster.centre[axis] = (low[axis] + high[axis]) / 2;
  double inertia = 0;
  for (size_t number = begin; number < end; ++number) {
    const auto& [a, b, c] = triangles_[number];
    const Point doubled = cross(difference(b, a), difference(c, a)), offset = difference(centroid(triangles_[number]), cluster.centre);
    double squares = 9 * dot(offset, offset);
    for (const Point& corner : triangles_[number]) {
      const Point own = difference(corner, cluster.centre);
      squares += dot(own, own);
      cluster.radius = std::max(cluster.radius, dot(own, own));
    }
    inertia += std::sqrt(dot(doubled, doubled)) * squares * (1. / 24);
    for (size_t axis = 0; axis < 3; ++axis) {
      const size_t next = (axis + 1) % 3;
      cluster.normal[axis] += doubled[axis] / 2;
      cluster.moments[axis] += offset[axis] * doubled[axis] / 2;
      cluster.moments[3 + axis] += (offset[axis] * doubled[next] + offset[next] * doubled[axis]) / 2;
    }
  }
  cluster.radius = std::sqrt(cluster.radius);
  cluster.reach = std::sqrt(std::sqrt(3 * inertia));  // no third derivative of 1 / r exceeds 6 / r^4
  cluster.begin = u32(begin), cluster.end = u32(end);
  const size_t place = clusters_.size();
  clusters_.push_back(cluster);
  if (end - begin > kLeafTriangles) {
    const Point sides = difference(high, low);
    const size_t axis = size_t(std::max_element(sides.begin(), sides.end()) - sides.begin());
    size_t middle = begin;
    for (size_t number = begin; number < end; ++number)
      if (centroid(triangles_[number])[axis] < cluster.centre[axis]) std::swap(triangles_[number], triangles_[middle++]);
    if (middle == begin || middle == end) middle = (begin + end) / 2;
    add_cluster(begin, middle);
    add_cluster(middle, end);
  }
  clusters_[place].after = u32(clusters_.size());
}

bool WindingTree::exceeds(const Point& point, double winding_number) const {
  for (double reaches = 2;; reaches *= 2) {
    const double tolerance = 0.25 / (reaches * reaches * reaches * reaches);
    double excess = -kWholeSphere * winding_number, error = 0;
    for (size_t place = 0; place < clusters_.size();) {
      const Cluster& cluster = clusters_[place];
      const Point to = difference(cluster.centre, point);
      const double square = dot(to, to), nearest = cluster.radius + reaches * cluster.reach;
      if (square > nearest * nearest) {
        const double distance = std::sqrt(square), gap = distance - cluster.radius, both = 1 / (distance * gap);
        const double inverse = both * gap, ratio = cluster.reach * both * distance, *moments = cluster.moments;
        double bent = 0, trace = 0;
        for (size_t axis = 0; axis < 3; ++axis) {
          bent += to[axis] * (moments[axis] * to[axis] + moments[3 + axis] * to[(axis + 1) % 3]);
          trace += moments[axis];
        }
        excess += (dot(to, cluster.normal) + trace - 3 * bent * inverse * inverse) * inverse * inverse * inverse;
        error += ratio * ratio * ratio * ratio;
        place = cluster.after;
      } else if (cluster.after == ++place) {
        for (size_t number = cluster.begin; number < cluster.end; ++number)
          excess += solid_angle(triangles_[number], point, tolerance, error);
      }
    }
    if (!(std::abs(excess) <= error && error > 1e-12)) return excess > 0;
  }
}

}  // namespace voxcli
