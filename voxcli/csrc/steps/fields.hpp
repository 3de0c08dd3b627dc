// Downsampling's rules for a field's values in a voxel. aggregation/in_memory.py defines each result.

constexpr size_t kBlock = 1024;

template <class T>
void widen(const Column& column, size_t begin, size_t count, double* values) {
  const char* place = column.data + i64(begin) * column.stride;
  const auto [stride, scale, offset] = std::tuple(column.stride, column.scale, column.offset);
  const auto read = [=](size_t i) {
    T value;
    std::memcpy(&value, place + i64(i) * stride, sizeof value);  // a file's records are not aligned
    return double(value);
  };
  if (column.scaled)
    for (size_t i = 0; i < count; ++i) values[i] = read(i) * scale + offset;
  else
    staged(count, read, [=](size_t i, double value) { values[i] = value; });
}

// Every rule is written for doubles, which hold all these types exactly.
void read_block(const Column& column, size_t begin, size_t count, double* values) {
  switch (column.type) {
    case 'b': return widen<std::int8_t>(column, begin, count, values);
    case 'B': return widen<u8>(column, begin, count, values);
    case 'h': return widen<std::int16_t>(column, begin, count, values);
    case 'H': return widen<u16>(column, begin, count, values);
    case 'i': return widen<i32>(column, begin, count, values);
    case 'I': return widen<u32>(column, begin, count, values);
    case 'f': return widen<float>(column, begin, count, values);
    default: return widen<double>(column, begin, count, values);
  }
}

[[noreturn]] inline void refuse_row() { throw std::out_of_range("a point's row is not that of a voxel"); }
[[noreturn]] inline void refuse_counts() { throw std::invalid_argument("counts must be each voxel's number of points, and at least 1"); }

// The loops that call this wait for memory, so they hardly notice a branch that is never taken.
VOXCLI_INLINE size_t checked_row(i32 row, size_t voxels) {
  if (u32(row) >= voxels) refuse_row();
  return u32(row);
}

// For the kernels that use the counts. Counting each voxel's points again would take as long as most of them do.
inline void check_counts(const Members& members) {
  u32 total = 0;  // it may wrap around, but a wider sum would take twice as long
  u32 signs = 0;  // the top bit is set by a count below 1
  for (size_t row = 0; row < members.voxels; ++row) {
    const u32 count = u32(members.counts[row]);
    total += count;
    signs |= count | (count - 1);
  }
  if (signs >> 31 || total != members.points) refuse_counts();
}

// Calls visit(point, row, values) for each point in order, with its value in each of the columns.
template <size_t kColumns, class Visit>
VOXCLI_INLINE void for_each_point(const Column* columns, const Members& members, Visit visit) {
  double block[kColumns][kBlock];
  for (size_t begin = 0; begin < members.points; begin += kBlock) {
    const size_t count = std::min(kBlock, members.points - begin);
    for (size_t c = 0; c < kColumns; ++c) read_block(columns[c], begin, count, block[c]);
    const i32* const rows = members.rows + begin;
    const size_t voxels = members.voxels;
    const char* const stored = columns->data;
    const i64 stride = columns->stride;
    staged(count, [=](size_t i) { return checked_row(rows[i], voxels); }, [&](size_t i, size_t row) {
      prefetch_past(stored, size_t(i64(begin + kBlock + i) * stride));  // the next block arrives meanwhile
      double values[kColumns];
      for (size_t c = 0; c < kColumns; ++c) values[c] = block[c][i];
      visit(begin + i, row, values);
    });
  }
}

inline void first_points(const Members& members, i32* first) {
  const auto [rows, voxels] = std::pair(members.rows, members.voxels);
  std::fill_n(first, voxels, -1);
  for (size_t point = members.points; point--;) first[checked_row(rows[point], voxels)] = i32(point);
  i32 signs = 0;
  for (size_t row = 0; row < voxels; ++row) signs |= first[row];
  if (signs < 0) throw std::invalid_argument("a voxel has no point");
}

// Each voxel's mean, less its `base` unless that is null.
inline void averages(const Column& column, const Members& members, const double* base, double* means) {
  check_counts(members);
  std::fill_n(means, members.voxels, 0.0);
  if (base)
    for_each_point<1>(&column, members, [=](size_t, size_t row, const double* value) { means[row] += *value - base[row]; });
  else
    for_each_point<1>(&column, members, [=](size_t, size_t row, const double* value) { means[row] += *value; });
  for (size_t row = 0; row < members.voxels; ++row) means[row] /= members.counts[row];
}

template <bool kLargest>
void fold_extremes(const Column& column, const Members& members, double* best) {
  std::fill_n(best, members.voxels, kLargest ? -kInfinity : kInfinity);
  bool any_nan = false;  // NaNs get a second pass, which keeps this one free of branches
  for_each_point<1>(&column, members, [=, &any_nan](size_t, size_t row, const double* value) {
    best[row] = kLargest ? std::max(best[row], *value) : std::min(best[row], *value);
    any_nan |= *value != *value;
  });
  if (!any_nan) return;
  for_each_point<1>(&column, members, [=](size_t, size_t row, const double* value) {
    if (std::isnan(*value)) best[row] = *value;
  });
}

inline void extremes(const Column& column, const Members& members, bool largest, double* best) {
  largest ? fold_extremes<true>(column, members, best) : fold_extremes<false>(column, members, best);
}

// Picks each voxel's point with the lowest score, and the first of equals. A voxel with a NaN score gets its first point.
template <size_t kColumns, class Score>
void lowest_scores(const Column* columns, const Members& members, Score score, i32* picked) {
  Buffer<double> room;
  double* const least = room.reserve(members.voxels);
  std::fill_n(least, members.voxels, kInfinity);
  first_points(members, picked);
  bool any_nan = false;
  for_each_point<kColumns>(columns, members, [&](size_t point, size_t row, const double* values) {
    const double own = score(row, values), best = least[row];
    picked[row] += (i32(point) - picked[row]) & -i32(own < best);  // no branch, which would be mispredicted
    least[row] = std::min(best, own);
    any_nan |= own != own;
  });
  if (!any_nan) return;
  std::vector<i32> first(members.voxels);
  first_points(members, first.data());
  for_each_point<kColumns>(columns, members, [&](size_t, size_t row, const double* values) {
    if (std::isnan(score(row, values))) picked[row] = first[row];
  });
}

inline void lowest_points(const Column& column, const Members& members, i32* picked) {
  lowest_scores<1>(&column, members, [](size_t, const double* value) { return *value; }, picked);
}

inline void nearest_points(const Column xyz[3], const Members& members, i32* picked) {
  check_counts(members);
  Buffer<double> room;
  double* const centroids = room.reserve(3 * members.voxels);
  std::fill_n(centroids, 3 * members.voxels, 0.0);
  for_each_point<3>(xyz, members, [=](size_t, size_t row, const double* point) {
    fold_row<Add, 3>(centroids + 3 * row, point, 3, 0);
  });
  for (size_t row = 0; row < members.voxels; ++row)
    for (size_t axis = 0; axis < 3; ++axis) centroids[3 * row + axis] /= members.counts[row];
  const auto squared_distance = [=](size_t row, const double* point) {
    const double* const centroid = centroids + 3 * row;
    const double x = centroid[0] - point[0], y = centroid[1] - point[1], z = centroid[2] - point[2];
    return x * x + y * y + z * z;
  };
  lowest_scores<3>(xyz, members, squared_distance, picked);
}

inline bool sorts_before(double one, double other) { return one < other || (other != other && one == one); }

// Calls visit(row, values, count) for each voxel that is wanted, with its values in a stable sort, NaN last.
template <class Wanted, class Visit>
void for_each_sorted(const Column& column, const Members& members, Wanted wanted, Visit visit) {
  check_counts(members);
  std::vector<u32> ends(members.voxels);
  size_t total = 0;
  for (size_t row = 0; row < members.voxels; ++row) {
    ends[row] = u32(total);
    total += size_t(members.counts[row]) * wanted(row);  // no branch, which would be mispredicted
  }
  if (!total) return;
  if (total > members.points) refuse_counts();
  Buffer<double> room;
  double* const values = room.reserve(total);
  for_each_point<1>(&column, members, [=, next = ends.data()](size_t, size_t row, const double* value) {
    if (!wanted(row)) return;
    const size_t place = next[row]++;
    if (place >= total) refuse_counts();
    values[place] = *value;
  });
  size_t expected_end = 0, differences = 0;
  for (size_t row = 0; row < members.voxels; ++row) {
    expected_end += size_t(members.counts[row]) * wanted(row);
    differences |= expected_end ^ ends[row];
  }
  if (differences) refuse_counts();
  for (size_t row = 0; row < members.voxels; ++row) {
    if (!wanted(row)) continue;
    const size_t count = size_t(members.counts[row]);
    double *const end = values + ends[row], *const begin = end - count;
    if (count > 16)
      std::stable_sort(begin, end, sorts_before);
    else  // the library's sort would ask for memory each time
      for (double* next = begin + 1; next < end; ++next)
        for (double* place = next; place > begin && sorts_before(*place, place[-1]); --place) std::swap(*place, place[-1]);
    visit(row, begin, count);
  }
}

inline void votes(const Column& column, const Members& members, double* winners) {
  // Most voxels are unanimous, and only the others need their votes counted.
  std::vector<u8> contested(members.voxels);
  u8* const differs = contested.data();
  for_each_point<1>(&column, members, [=](size_t, size_t row, const double* value) { winners[row] = *value; });
  for_each_point<1>(&column, members, [=](size_t, size_t row, const double* value) {
    if (*value != winners[row]) differs[row] = 1;
  });
  const auto count_votes = [=](size_t row, const double* values, size_t count) {
    for (size_t begin = 0, end = 0, most = 0; begin < count; begin = end) {
      while (end < count && !sorts_before(values[begin], values[end])) ++end;
      if (end - begin > most) most = end - begin, winners[row] = values[begin];
    }
  };
  for_each_sorted(column, members, [=](size_t row) { return differs[row] != 0; }, count_votes);
}

// Fills a [3, voxels] array with each voxel's lower middle value, upper middle value, and last value in sorted order.
inline void middles(const Column& column, const Members& members, double* found) {
  for_each_sorted(column, members, [](size_t) { return true; }, [&](size_t row, const double* values, size_t count) {
    found[row] = values[(count - 1) / 2];
    found[members.voxels + row] = values[count / 2];
    found[2 * members.voxels + row] = values[count - 1];
  });
}
