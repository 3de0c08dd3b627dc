// The kernels' interface. steps/ implements it, and is compiled once for each instruction set.
//
// The kernels trust the types and lengths that they are given, which the bindings check. Indices are mostly checked
// here, because that is nearly free in a loop that reads them anyway.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "statistics.hpp"

namespace voxcli {

using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using std::size_t;

enum class Type { other, f16, bf16, f32, f64, int32, int64 };

// Rows of values, `stride` values apart. At most 2^31 - 1 rows. They are f32 or f64, but for layer.hpp's.
struct Table {
  const void* data;
  Type type;
  size_t rows, columns, stride;
};

// As in grid.py; all triples are x, y, z.
struct Lattice {
  double size[3], anchor[3], offset[3];
  u32 shape[3];
};

enum class Reduce { sum, mean, max, min, prod, first, last };

// The number of voxels, and of the points that were dropped for each cause.
struct Tally {
  size_t voxels = 0, non_finite = 0, out_of_range = 0, over_max_points = 0, over_max_voxels = 0;
  double cells_seconds = 0;  // how long the pass that finds each point's cell took
};

// Where a result goes. Nothing needs clearing beforehand; the last two may be null.
struct Output {
  i32* coords;
  void* features;
  i32* counts;
  i32* point_to_voxel;
  void* padded;
  bool packs = false;  // `padded` gets the kept points voxel after voxel, with no padding
};

// One voxelization, in steps, so that the caller can allocate the output once its size is known.
// It keeps its scratch memory from one cloud to the next. `xyz` must outlive the last step.
class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual Tally group(const Table& xyz, const Lattice& lattice, int threads) = 0;
  virtual Tally apply_caps(u32 max_points, u32 max_voxels) = 0;
  virtual void reduce(const Table& features, Reduce how, bool xyz_order, const Output& output) = 0;
  // In place of `reduce`. `values` may be of either type, and the features have that of `xyz`.
  virtual void summarize(const Table& values, const std::vector<Statistic>& statistics, bool xyz_order, const Output& output) = 0;
};

enum class ScatterMode { replace, add, multiply };

// Arrays of five dimensions (leading ones have length 1), with strides in elements.
struct Scatter {
  static constexpr int kDimensions = 5;
  void* target;
  const void* index;
  const void* source;
  Type type, index_type;
  size_t item_size;
  i64 shape[kDimensions];  // of index and source
  i64 target_strides[kDimensions], index_strides[kDimensions], source_strides[kDimensions];
  int axis;
  i64 axis_length;  // of target
  ScatterMode mode;
};

// Beams from sensors to points. `sensors` has rows of x, y, z in ticks, as in backends/beams.py.
struct Beams {
  Table xyz;
  const i64* sensors;
  const u32* which;  // each point's sensor; null if there is one
  bool hits = true;  // false if the beams were cut short, and end in no point
};

// The arithmetic of the camera's view, numbered as in steps/camera_view.py.
enum class View { none, plain, single, frustum };

struct Motion {
  std::array<double, 12> matrix;
  bool rounds;  // to float32, between the rotation and the translation
};

// What is done to a scan before its points get cells. `ScanSteps` in backends/base.py describes the members.
struct Steps {
  std::array<double, 3> sensor;
  std::optional<double> min_range, max_range;
  std::vector<std::array<float, 6>> drop_boxes;
  View view;
  std::array<double, 36> camera;
  std::array<double, 2> image;
  std::vector<Motion> motions;
  std::optional<std::array<float, 6>> crop;
  std::vector<int> columns;
  float time_lag;
  std::vector<std::pair<int, double>> factors;
};

struct Prepared {
  size_t kept = 0;
  std::array<size_t, 5> dropped{};  // by the two ranges, the boxes, the view and the crop
};

struct Border;
struct Column;
struct ColumnKernels;

// Those of steps/in_lanes.hpp.
struct LaneKernels {
  std::unique_ptr<Workspace> (*workspace)();
  void (*bounds)(const Table& xyz, int threads, double low[3], double high[3]);  // low > high if none is finite
  bool (*may_have_origin)(const Table& xyz);
  void (*dynamic_voxelize)(const Table& xyz, const Lattice& lattice, i32* zyx);
  Tally (*trace_beams)(const Beams& beams, const Lattice& lattice, int threads, u8* state);
  // Runs the steps on an f32 scan. `out` and `rows` need room for all of its points; `rows` may be null.
  // Points whose `passing` is 0 are dropped first, and not counted. It may be null too.
  Prepared (*prepare)(const Table& scan, const u8* passing, const Steps& steps, Type type, void* out, i32* rows, i32 first_row);
  void (*nearest_cells)(const Table& xyz, const Lattice& lattice, bool swap_xz, float* out);
  void (*places)(const Column* xyz, const Border* borders, size_t points, Type type, void* table);  // three of each
};

// Those of steps/in_loops.hpp. Functions that take indices return false if one is out of bounds.
struct LoopKernels {
  const ColumnKernels* columns;
  bool (*scatter_sum)(const Table& features, const i64* starts, size_t groups, const void* order, Type order_type,
                      size_t members, void* sums);
  bool (*scatter)(const Scatter& job);
  // `counts` are from 1 to `max_points`, and add up to the number of points, which is not 0.
  void (*unpack)(const Table& points, const i32* counts, size_t voxels, size_t max_points, Reduce how, void* reduced,
                 void* padded);
  // These two take f32 and f16, and are null where NumPy's own loops are as fast.
  void (*sum_last_axis)(const void* values, Type type, size_t rows, size_t length, void* sums);
  void (*trunc)(const void* values, Type type, size_t count, void* whole);
};

struct Kernels : LaneKernels, LoopKernels {};

// The time this thread has spent in steps that threads share. The benchmark shows the serial share with it.
inline thread_local double parallel_seconds = 0;

// The instruction sets that this processor can run, fastest first.
std::vector<std::string> instruction_sets();
const Kernels& kernels_for(const std::string& instruction_set);

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define VOXCLI_X86 1
namespace avx512 { extern const LaneKernels lane_kernels; }
namespace avx2 { extern const LaneKernels lane_kernels; extern const LoopKernels loop_kernels; }
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define VOXCLI_ARM 1
namespace neon { extern const LaneKernels lane_kernels; extern const LoopKernels loop_kernels; }
#endif
namespace portable { extern const LaneKernels lane_kernels; extern const LoopKernels loop_kernels; }

}  // namespace voxcli
