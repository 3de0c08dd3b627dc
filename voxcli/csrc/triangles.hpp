// The cells that triangles touch. backends/triangles.py defines the results, and these give its bits.
#pragma once

#include <array>

#include "kernels.hpp"

namespace voxcli {

using Point = std::array<double, 3>;

struct Triangles {
  const double* axes;  // all the vertices' x, then their y, then their z
  size_t vertices;
  const i32* corners;  // three vertices for each triangle
  size_t count;

  std::array<Point, 3> operator[](size_t triangle) const {
    std::array<Point, 3> points;
    for (size_t corner = 0; corner < 3; ++corner)
      for (size_t axis = 0; axis < 3; ++axis) points[corner][axis] = axes[axis * vertices + size_t(corners[3 * triangle + corner])];
    return points;
  }
};

// The part of a triangle that lies in one cell.
struct Piece {
  float cell[3];
  i32 triangle;
};

// Writes all the x, then the y, then the z.
void gather(const std::array<const double*, 3>& axes, const std::array<i64, 3>& strides, size_t count, double* into);

// The lowest and the highest x, y and z of the corners. Some are not finite if a corner is not.
std::array<Point, 2> bounds_of_triangles(const Triangles& mesh);

using Measure = std::array<double, 6>;  // as in backends/triangles.py

void measure_in_cells(double* values, size_t count, const Measure& measure);

double expected_pieces(const Triangles& mesh, const Point& shape);

// Cuts the triangles from `first` on, until the next has no room. Returns that one's number, and the number of pieces.
std::pair<size_t, size_t> cut_triangles(const Triangles& mesh, size_t first, const Point& shape, Piece* pieces, size_t room);

// For each piece, the weights of its triangle's second and third vertex at the mean of its corners.
void weigh_pieces(const Triangles& mesh, const Piece* pieces, size_t count, double* second, double* third);

}  // namespace voxcli
