// Finding the bounding box that holds each point.
#pragma once

#include <array>
#include <vector>

#include "kernels.hpp"

namespace voxcli {

// A tree of the boxes' extents, so that a point is tested against only the few that are near it.
class BoxTree {
 public:
  // Rows of finite numbers: the centre, half of each side, and the cosine and sine of the heading.
  BoxTree(const double* rows, size_t count);

  // Writes the first box that holds each point, or -1.
  template <class Real>
  void find(const Real* points, size_t count, size_t stride, i32* found) const;

 private:
  struct Node {
    std::array<double, 3> low, high;
    i32 first;   // the lowest number of any box below it
    i32 second;  // the place of its second child, or 0 in a leaf; its first child follows it
  };
  static constexpr int kSide = 256;

  void add_subtree(Node* begin, Node* end);
  void mark_covered(const std::vector<Node>& leaves);
  int cell_of(double value, int axis) const;
  bool holds(i32 box, double x, double y, double z) const;
  i32 first_holding(double x, double y, double z) const;

  std::vector<double> rows_;
  std::vector<Node> nodes_;
  std::vector<u8> covered_;  // a coarse map of the root's extent, which spares most points the tree
  std::array<double, 2> cells_a_unit_{};
};

}  // namespace voxcli
