// Which points a mesh winds around. backends/triangles.py defines the result, by a sum over all the triangles.
#pragma once

#include "triangles.hpp"

namespace voxcli {

// A tree of clusters of triangles. A far cluster counts by the first two terms of its Taylor series, whose error has a
// known bound. While the bounds leave the answer open, the sum is taken again with smaller clusters.
class WindingTree {
 public:
  explicit WindingTree(const Triangles& mesh);

  bool exceeds(const Point& point, double winding_number) const;

 private:
  struct Cluster {
    Point centre, normal;  // the normal's length is the area
    double moments[6];     // of the normals around the centre: xx, yy, zz, xy + yx, yz + zy, zx + xz
    double radius;
    double reach;  // the error is at most (reach / the distance to its sphere)^4
    u32 begin, end;
    u32 after;  // the next cluster that is not a part of it
  };

  void add_cluster(size_t begin, size_t end);

  std::vector<std::array<Point, 3>> triangles_;
  std::vector<Cluster> clusters_;  // each before its parts
};

}  // namespace voxcli
