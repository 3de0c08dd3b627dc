// Every step, in the order in which they build on each other. Included inside an instruction set's namespace,
// after its lanes.

constexpr u32 kAllLanes = (1 << kLanes) - 1;

#include "staged.hpp"
#include "cells.hpp"
#include "keys.hpp"
#include "bounds.hpp"
#include "partition.hpp"
#include "runs.hpp"
#include "rank.hpp"
#include "group.hpp"
#include "caps.hpp"
#include "folds.hpp"
#include "reduce.hpp"
#include "summarize.hpp"
#include "workspace.hpp"
#include "fields.hpp"
#include "wide_sums.hpp"
#include "borders.hpp"
#include "slabs.hpp"
#include "scatter.hpp"
#include "beams.hpp"
#include "prepare.hpp"
#ifdef VOXCLI_ELEMENTWISE
#include "elementwise.hpp"
#else
constexpr std::nullptr_t sum_last_axis = nullptr, truncate = nullptr;
#endif

const ColumnKernels column_kernels = {places, first_points, lowest_points, nearest_points, averages,
                                      extremes, votes, middles, partition, add_wide};

const Kernels kernels = {&column_kernels, make_workspace, bounds, dynamic_voxelize, scatter_sum, scatter, trace_beams,
                         prepare, nearest_cells, unpack, sum_last_axis, truncate};
