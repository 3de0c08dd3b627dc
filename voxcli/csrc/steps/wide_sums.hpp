// Sums the few voxels again that are too long for float32. aggregation/long_sums.py says which they are.

inline void add_wide(const WideSums& job, double* sums) {
  const Rows<float> values(job.values);
  const size_t channels = job.values.columns;
  u32 points[kBlock], places[kBlock];
  for (size_t begin = 0; begin < job.values.rows; begin += kBlock) {
    // The chosen points are listed first, since a branch on each would often be mispredicted.
    size_t chosen = 0;
    for (size_t point = begin, end = std::min(begin + kBlock, job.values.rows); point < end; ++point) {
      const i32 place = job.rows[point] < 0 ? -1 : job.places[checked_row(job.rows[point], job.voxels)];
      points[chosen] = u32(point), places[chosen] = u32(place);
      chosen += place >= 0;
    }
    for (size_t i = 0; i < chosen; ++i) {
      double* const sum = sums + checked_row(i32(places[i]), job.summed_voxels) * channels;
      for (size_t c = 0; c < channels; ++c) sum[c] += values[points[i]][c];
    }
  }
}
