// The passes that gain from wide vectors, in the order in which they build on each other. Included inside an
// instruction set's namespace, after its lanes, a `bucket_kernels` and a `read_block`.

constexpr u32 kAllLanes = (1 << kLanes) - 1;

#include "cells.hpp"
#include "keys.hpp"
#include "bounds.hpp"
#include "origin.hpp"
#include "partition.hpp"
#include "runs.hpp"
#include "rank.hpp"
#include "group.hpp"
#include "caps.hpp"
#include "workspace.hpp"
#include "beams.hpp"
#include "prepare.hpp"
#include "borders.hpp"

const LaneKernels lane_kernels = {make_workspace, bounds, may_have_origin, dynamic_voxelize, trace_beams, prepare, nearest_cells, places};
