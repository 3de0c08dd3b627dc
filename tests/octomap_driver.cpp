// OctoMap behind a C interface, as the oracle of the tests and the peer of the benchmark.
#include <octomap/octomap.h>

extern "C" {

void* make_scan(const float* xyz, long points) {
  auto* scan = new octomap::Pointcloud;
  for (long i = 0; i < points; ++i) scan->push_back(xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]);
  return scan;
}

void free_scan(octomap::Pointcloud* scan) { delete scan; }

void* make_tree(const octomap::Pointcloud* scan, const double* sensor, double size, double max_range,
                int discretize) {
  auto* tree = new octomap::OcTree(size);
  tree->insertPointCloud(*scan, octomap::point3d(sensor[0], sensor[1], sensor[2]), max_range, false, discretize);
  return tree;
}

// From a `.bt` file, or null if OctoMap refuses it.
void* read_tree(const char* path) {
  auto* tree = new octomap::OcTree(1);
  return tree->readBinary(path) ? tree : nullptr;
}

void write_tree(octomap::OcTree* tree, const char* path) { tree->writeBinary(path); }

void free_tree(octomap::OcTree* tree) { delete tree; }

// Writes 1 for free and 2 for occupied into a [Z, Y, X] grid whose lowest corner is `low`.
void read_states(octomap::OcTree* tree, const double* low, const long* shape, unsigned char* state) {
  tree->expand();
  for (auto leaf = tree->begin_leafs(); leaf != tree->end_leafs(); ++leaf) {
    long place = 0;
    bool inside = true;
    for (int axis = 2; axis >= 0; --axis) {
      const long cell = long(std::floor((leaf.getCoordinate()(axis) - low[axis]) / tree->getResolution()));
      inside &= cell >= 0 && cell < shape[axis];
      place = place * shape[axis] + cell;
    }
    if (inside) state[place] = tree->isNodeOccupied(*leaf) ? 2 : 1;
  }
}
}
