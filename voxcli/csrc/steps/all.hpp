// Every step, in the order in which they build on each other. Included inside an instruction set's namespace.

#include "staged.hpp"
#include "cells.hpp"
#ifdef VOXCLI_AVX2
#include "cells_avx2.hpp"
#endif
#include "keys.hpp"
#include "bounds.hpp"
#include "partition.hpp"
#include "runs.hpp"
#include "rank.hpp"
#include "group.hpp"
#include "caps.hpp"
#include "reduce.hpp"
#include "workspace.hpp"
#include "scatter.hpp"
#ifdef VOXCLI_AVX2
#include "elementwise_avx2.hpp"
#else
constexpr std::nullptr_t sum_last_axis = nullptr, truncate = nullptr;
#endif

const Kernels kernels = {make_workspace, bounds, dynamic_voxelize, scatter_sum, scatter, sum_last_axis, truncate};
