// The passes that mostly wait for memory, and take most of the build's time. AVX-512 uses those of AVX2.
// Included inside an instruction set's namespace, after its lanes.

#include "folds.hpp"
#include "reduce.hpp"
#include "summarize.hpp"
#include "fields.hpp"
#include "wide_sums.hpp"
#include "slabs.hpp"
#include "scatter.hpp"
#ifdef VOXCLI_ELEMENTWISE
#include "elementwise.hpp"
#else
constexpr std::nullptr_t sum_last_axis = nullptr, truncate = nullptr;
#endif

extern const BucketKernels bucket_kernels = {write_features, write_statistics};

const ColumnKernels column_kernels = {first_points, lowest_points, nearest_points, averages, extremes,
                                      votes, middles, partition, add_wide};

const LoopKernels loop_kernels = {&column_kernels, scatter_sum, scatter, unpack, sum_last_axis, truncate};
