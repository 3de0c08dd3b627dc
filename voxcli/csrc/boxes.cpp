#include "boxes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace voxcli {

BoxTree::BoxTree(const double* rows, size_t count) : rows_(rows, rows + 8 * count) {
  std::vector<Node> leaves(count);
  for (size_t box = 0; box < count; ++box) {
    const double *row = &rows_[8 * box], cosine = std::abs(row[6]), sine = std::abs(row[7]);
    const double reach[3] = {cosine * row[3] + sine * row[4], sine * row[3] + cosine * row[4], row[5]};
    for (int axis = 0; axis < 3; ++axis) {
      const double wide = std::abs(reach[axis]) * (1 + 1e-9) + std::abs(row[axis]) * 1e-12;  // for any rounding
      leaves[box].low[axis] = row[axis] - wide, leaves[box].high[axis] = row[axis] + wide;
    }
    leaves[box].first = i32(box), leaves[box].second = 0;
  }
  if (leaves.empty()) return;
  add_subtree(leaves.data(), leaves.data() + count);
  mark_covered(leaves);
}

void BoxTree::add_subtree(Node* begin, Node* end) {
  Node whole = *begin;
  std::array<double, 3> last_start = begin->low;
  for (const Node* leaf = begin; leaf != end; ++leaf) {
    whole.first = std::min(whole.first, leaf->first);
    for (int axis = 0; axis < 3; ++axis) {
      whole.low[axis] = std::min(whole.low[axis], leaf->low[axis]);
      whole.high[axis] = std::max(whole.high[axis], leaf->high[axis]);
      last_start[axis] = std::max(last_start[axis], leaf->low[axis]);
    }
  }
  const size_t place = nodes_.size();
  nodes_.push_back(whole);
  if (end - begin == 1) return;
  int axis = 0;
  for (int other : {1, 2})
    if (last_start[other] - whole.low[other] > last_start[axis] - whole.low[axis]) axis = other;
  Node* middle = begin + (end - begin) / 2;
  std::nth_element(begin, middle, end, [axis](const Node& a, const Node& b) { return a.low[axis] < b.low[axis]; });
  // The half with the first box is searched first, and may make the other needless.
  if (std::none_of(begin, middle, [&](const Node& leaf) { return leaf.first == whole.first; }))
    middle = std::rotate(begin, middle, end);
  add_subtree(begin, middle);
  nodes_[place].second = i32(nodes_.size());
  add_subtree(middle, end);
}

int BoxTree::cell_of(double value, int axis) const {
  return int(std::min(double(kSide - 1), std::max(0., (value - nodes_[0].low[axis]) * cells_a_unit_[axis])));
}

void BoxTree::mark_covered(const std::vector<Node>& leaves) {
  for (int axis : {0, 1}) cells_a_unit_[axis] = kSide / (nodes_[0].high[axis] - nodes_[0].low[axis] + 1e-30);
  covered_.resize(kSide * kSide);
  for (const Node& leaf : leaves) {
    const int left = cell_of(leaf.low[0], 0), right = cell_of(leaf.high[0], 0), back = cell_of(leaf.high[1], 1);
    for (int row = cell_of(leaf.low[1], 1); row <= back; ++row) std::fill_n(&covered_[row * kSide + left], right - left + 1, 1);
  }
}

bool BoxTree::holds(i32 box, double x, double y, double z) const {
  const double *row = &rows_[8 * size_t(box)], dx = x - row[0], dy = y - row[1];
  return std::abs(dx * row[6] + dy * row[7]) <= row[3] && std::abs(dy * row[6] - dx * row[7]) <= row[4] &&
         std::abs(z - row[2]) <= row[5];
}

i32 BoxTree::first_holding(double x, double y, double z) const {
  constexpr i32 kNone = std::numeric_limits<i32>::max();
  i32 best = kNone, waiting[64] = {0};
  for (int depth = 1; depth > 0;) {
    const i32 place = waiting[--depth];
    const Node& node = nodes_[place];
    const bool near = (x >= node.low[0]) & (x <= node.high[0]) & (y >= node.low[1]) & (y <= node.high[1]) &
                      (z >= node.low[2]) & (z <= node.high[2]);
    if (!near || node.first >= best) continue;
    if (node.second) {
      waiting[depth++] = node.second;
      waiting[depth++] = place + 1;
    } else if (holds(node.first, x, y, z)) {
      best = node.first;
    }
  }
  return best == kNone ? -1 : best;
}

template <class Real>
void BoxTree::find(const Real* points, size_t count, size_t stride, i32* found) const {
  for (size_t i = 0; i < count; ++i, points += stride) {
    const double x = points[0], y = points[1];
    const bool near = !nodes_.empty() && covered_[cell_of(y, 1) * kSide + cell_of(x, 0)];
    found[i] = near ? first_holding(x, y, points[2]) : -1;
  }
}

template void BoxTree::find(const float*, size_t, size_t, i32*) const;
template void BoxTree::find(const double*, size_t, size_t, i32*) const;

}  // namespace voxcli
