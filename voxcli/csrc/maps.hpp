// Voxels that persist from scan to scan, so that a map's memory follows its voxels and not its points.
#pragma once

#include "kernels.hpp"

namespace voxcli {

// Each point's row. A scanner's neighbouring points mostly share one, which is then given once.
struct RowRuns {
  size_t points() const;

  const i32* rows;
  const u8* lengths;  // null if each is 1
  size_t count;
};

// Gives each cell a row: 0 to the first that it sees, 1 to the next new one, and so on.
class CellIndex {
 public:
  static std::unique_ptr<CellIndex> make();
  virtual ~CellIndex() = default;
  // Writes the points' rows as runs, of which there may be `count`, and returns how many there are.
  // A cell with a negative x gets -1.
  virtual size_t number(const i32* zyx, size_t count, i32* rows, u8* lengths) = 0;
  // Writes every row, by ascending z, y, x as unsigned numbers, and unless `zyx` is null its cell plus `shift`.
  virtual void sorted(const std::array<i32, 3>& shift, i32* zyx, i32* rows) const = 0;
  virtual size_t size() const = 0;
  virtual size_t bytes() const = 0;
};

// For each row, a count of points and the reduction so far of each of their channels. A mean is kept as its sum.
class Running {
 public:
  // Only a sum can have a base. The base has seen the same points, so the sum does not count them again.
  static std::unique_ptr<Running> make(Type type, size_t channels, Reduce how, bool has_base);
  virtual ~Running() = default;
  // Folds in the points, but for those of a negative row. Other rows must be below `voxels`. A `base` has the same
  // type, and its finite values are first taken off the same row's first channels.
  virtual void add(const Table& points, const RowRuns& runs, size_t voxels, const Running* base) = 0;
  // Writes the values, as [count, channels] or `by_column` as [channels, count], and the counts, each unless it is
  // null. This and `add` throw std::out_of_range for a bad row.
  virtual void take(const i32* rows, size_t count, int threads, void* values, bool by_column, i32* counts) const = 0;
  virtual size_t record_bytes() const = 0;

  Type type;
  size_t channels, rows_held = 0;
  size_t most_points = 0;  // the highest count, or 0 with a base
  bool has_base;
};

}  // namespace voxcli
