// Lines a bucket's values up by voxel, a column at a time, for the statistics of ../statistics.hpp.

constexpr size_t kValuesAhead = 64;  // a bucket's points lie all over the cloud

// The bucket's points one voxel after another, each voxel's in input order.
inline void line_up(const Bucket& bucket, const i32* counts, u32* lined_up) {
  Buffer<u32> room;
  u32* const next = room.reserve(bucket.voxels);
  for (u32 row = 0, start = 0; row < bucket.voxels; start += u32(counts[row++])) next[row] = start;
  for (const Segment segment : bucket.segments)
    for (size_t i = 0; i < segment.size; ++i) lined_up[next[segment.keys[i]]++] = segment.points[i];
}

template <class T>
void summarize_bucket(const Bucket& bucket, const i32* counts, const Table& values,
                      const std::vector<Statistic>& statistics, T* features) {
  for (size_t place = 0; place < statistics.size(); ++place) {
    if (statistics[place].kind != Statistic::Kind::count) continue;
    for (size_t row = 0; row < bucket.voxels; ++row) features[row * statistics.size() + place] = T(counts[row]);
  }
  if (values.columns == 0) return;
  Buffer<u32> point_room;
  Buffer<double> value_room;
  u32* const points = point_room.reserve(bucket.size);
  double* const lined_up = value_room.reserve(bucket.size);
  line_up(bucket, counts, points);
  for (size_t column = 0; column < values.columns; ++column) {
    with_type(values, [&](auto value) {
      const Rows<decltype(value)> rows(values);
      for (size_t i = 0; i < bucket.size; ++i) {
        VOXCLI_PREFETCH(rows[points[std::min(i + kValuesAhead, bucket.size - 1)]]);
        lined_up[i] = double(rows[points[i]][column]) + 0.0;  // -0.0 becomes 0.0
      }
    });
    summarize_column(lined_up, counts, bucket.voxels, statistics, column, features);
  }
}

inline void write_statistics(const Bucket& bucket, const Table& values, const std::vector<Statistic>& statistics, Type type,
                             const Output& output) {
  const auto write = [&](auto* features) {
    summarize_bucket(bucket, output.counts + bucket.first_row, values, statistics, features + bucket.first_row * statistics.size());
  };
  type == Type::f32 ? write(static_cast<float*>(output.features)) : write(static_cast<double*>(output.features));
}
