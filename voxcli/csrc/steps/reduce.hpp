// Folds each point's features into its voxel's row, in input order.

// Calls visit with the channel count as a compile-time constant where it is a usual one, and with 0 otherwise.
template <class Visit>
auto with_channels(size_t channels, Visit visit) {
  switch (channels) {
    case 3: return visit(std::integral_constant<size_t, 3>{});
    case 4: return visit(std::integral_constant<size_t, 4>{});
    case 5: return visit(std::integral_constant<size_t, 5>{});
    case 6: return visit(std::integral_constant<size_t, 6>{});
    default: return visit(std::integral_constant<size_t, 0>{});
  }
}

template <class Fold, size_t kChannels, class T>
VOXCLI_INLINE void fold_row(T* __restrict row, const T* __restrict values, size_t channels, i32 before) {
  if constexpr (kChannels != 0) {
    T folded[kChannels];  // loads before stores, so that the compiler makes one vector operation of it
    for (size_t c = 0; c < kChannels; ++c) folded[c] = Fold::step(row[c], values[c], before);
    for (size_t c = 0; c < kChannels; ++c) row[c] = folded[c];
  } else {
    for (size_t c = 0; c < channels; ++c) row[c] = Fold::step(row[c], values[c], before);
  }
}

// Which NaN an operation returns differs between processors.
template <class T>
VOXCLI_INLINE T unified(T value) {
  return value == value ? value : std::numeric_limits<T>::quiet_NaN();
}

template <class T>
void unify_nans(T* values, size_t count) {
  std::conditional_t<sizeof(T) == 4, u32, u64> found = 0;
  for (size_t i = 0; i < count; ++i) found |= values[i] != values[i] ? ~decltype(found)(0) : 0;
  for (size_t i = 0; found && i < count; ++i) values[i] = unified(values[i]);
}

// Keeps a row in registers while the points stay in its voxel. Through memory, each step waits for a store.
template <class Fold, size_t kChannels, class T>
void fold_runs(const Segment segment, const Rows<T> values, T* reduced, i32* counts) {
  for (size_t i = 0; i < segment.size;) {
    const size_t row = segment.keys[i];
    i32 count = counts[row];
    T folded[kChannels];
    std::memcpy(folded, reduced + row * kChannels, sizeof folded);
    for (; i < segment.size && segment.keys[i] == row; ++i)
      fold_row<Fold, kChannels>(folded, values[segment.points[i]], kChannels, count++);
    std::memcpy(reduced + row * kChannels, folded, sizeof folded);
    counts[row] = count;
  }
}

template <class Fold, size_t kChannels, class T>
void fold_bucket(const Bucket& bucket, const Table& features, T* reduced, i32* counts) {
  const Rows<T> values(features);
  const size_t channels = kChannels ? kChannels : features.columns;
  if constexpr (Fold::kStart == 0)
    std::memset(reduced, 0, bucket.voxels * channels * sizeof(T));
  else
    std::fill_n(reduced, bucket.voxels * channels, T(Fold::kStart));
  std::memset(counts, 0, bucket.voxels * sizeof(i32));

  for (size_t number = 0; number < bucket.segments.size(); ++number) {
    const Segment segment = bucket.segments[number];
    if constexpr (kChannels != 0) {
      if (bucket.long_runs) {
        fold_runs<Fold, kChannels>(segment, values, reduced, counts);
        continue;
      }
    }
    // A bucket's points lie all over the cloud, so those of the next block are fetched meanwhile.
    const Segment next = number + 1 < bucket.segments.size() ? bucket.segments[number + 1] : Segment{};
    const size_t both = std::min(segment.size, next.size);
    staged(segment.size, [=](size_t i) { return segment.keys[i]; }, [=](size_t i, size_t row) {
      if (i < both) VOXCLI_PREFETCH(values[next.points[i]]);
      fold_row<Fold, kChannels>(reduced + row * channels, values[segment.points[i]], channels, counts[row]++);
    });
  }
}

// For many channels, where the time goes into moving memory: a row is neither cleared beforehand nor read again.
template <class Fold, class T>
void fold_wide(const Bucket& bucket, const Table& features, bool mean, T* reduced, i32* counts) {
  constexpr size_t kAhead = 8, kLine = 64 / sizeof(T);
  const Rows<T> values(features);
  const size_t channels = features.columns;
  std::memset(counts, 0, bucket.voxels * sizeof(i32));
  for (const Segment segment : bucket.segments) {
    for (size_t i = 0; i < segment.size; ++i) {
      const size_t next = std::min(i + kAhead, segment.size - 1);
      for (size_t c = 0; c < channels; c += kLine) {
        VOXCLI_PREFETCH(values[segment.points[next]] + c);
        VOXCLI_PREFETCH(reduced + segment.keys[next] * channels + c);
      }
      T* __restrict const row = reduced + segment.keys[i] * channels;
      const T* __restrict const point = values[segment.points[i]];
      if (const i32 before = counts[segment.keys[i]]++)
        for (size_t c = 0; c < channels; ++c) row[c] = unified(Fold::step(row[c], point[c], before));
      else
        for (size_t c = 0; c < channels; ++c) row[c] = unified(Fold::step(T(Fold::kStart), point[c], 0));
    }
  }
  for (size_t row = 0; mean && row < bucket.voxels; ++row)
    for (size_t c = 0; counts[row] > 1 && c < channels; ++c)
      reduced[row * channels + c] = unified(reduced[row * channels + c] / T(counts[row]));
}

inline void count_points(const Bucket& bucket, i32* counts) {
  std::memset(counts, 0, bucket.voxels * sizeof(i32));
  for (const Segment segment : bucket.segments)
    staged(segment.size, [=](size_t i) { return segment.keys[i]; }, [=](size_t, size_t row) { ++counts[row]; });
}

template <class T>
void reduce_bucket(const Bucket& bucket, const Table& features, Reduce how, T* reduced, i32* counts) {
  if (features.columns == 0) return count_points(bucket, counts);
  if (features.columns >= 16)
    return with_fold(how, [&](auto fold) { fold_wide<decltype(fold)>(bucket, features, how == Reduce::mean, reduced, counts); });
  // Each unrolled version lengthens the build, so only sums have one for every usual width.
  with_fold(how, [&](auto fold) {
    using Fold = decltype(fold);
    if constexpr (std::is_same_v<Fold, Add>)
      with_channels(features.columns, [&](auto fixed) { fold_bucket<Fold, decltype(fixed)::value>(bucket, features, reduced, counts); });
    else if (features.columns == 4 && std::is_same_v<T, float>)
      fold_bucket<Fold, std::is_same_v<T, float> ? 4 : 0>(bucket, features, reduced, counts);
    else
      fold_bucket<Fold, 0>(bucket, features, reduced, counts);
  });
  if (how == Reduce::mean) {
    with_channels(features.columns, [&](auto fixed) {
      const size_t channels = fixed ? fixed : features.columns;
      for (size_t row = 0; row < bucket.voxels; ++row)
        for (size_t c = 0; c < channels; ++c) reduced[row * channels + c] /= T(counts[row]);
    });
  }
  unify_nans(reduced, bucket.voxels * features.columns);
}

// Hard mode's [voxels, max_points, channels] array.
template <class T>
void write_padded(const Bucket& bucket, const u32* places, size_t max_points, const Table& features, T* padded) {
  const Rows<T> values(features);
  const Segment segment = bucket.segments[0];
  std::memset(padded, 0, bucket.voxels * max_points * features.columns * sizeof(T));
  with_channels(features.columns, [&](auto fixed) {
    const size_t channels = fixed ? fixed : features.columns;
    for (size_t i = 0; i < segment.size; ++i)
      std::memcpy(padded + (segment.keys[i] * max_points + places[i]) * channels, values[segment.points[i]],
                  channels * sizeof(T));
  });
}

// The same points as a [points, channels] array.
template <class T>
void write_packed(const Bucket& bucket, const u32* places, const i32* counts, const Table& features, T* packed) {
  const Rows<T> values(features);
  const Segment segment = bucket.segments[0];
  std::vector<u32> starts(bucket.voxels);
  for (size_t row = 1; row < bucket.voxels; ++row) starts[row] = starts[row - 1] + u32(counts[row - 1]);
  const size_t channels = features.columns;
  for (size_t i = 0; i < segment.size; ++i) {
    T* const target = packed + size_t(starts[segment.keys[i]] + places[i]) * channels;
    if (channels == 4)
      std::memcpy(target, values[segment.points[i]], 4 * sizeof(T));
    else
      std::copy_n(values[segment.points[i]], channels, target);
  }
}

inline void write_features(const Bucket& bucket, const Table& features, Reduce how, const u32* places, size_t max_points,
                           const Output& output) {
  with_type(features, [&](auto value) {
    using T = decltype(value);
    T* const reduced = static_cast<T*>(output.features) + bucket.first_row * features.columns;
    reduce_bucket(bucket, features, how, reduced, output.counts + bucket.first_row);
    T* const points = static_cast<T*>(output.padded);
    if (points && output.packs) write_packed(bucket, places, output.counts, features, points);
    if (points && !output.packs) write_padded(bucket, places, max_points, features, points);
  });
}

// The way back from packed points to the features and the padded array.
inline void unpack(const Table& points, const i32* counts, size_t voxels, size_t max_points, Reduce how, void* reduced,
                   void* padded) {
  // A voxel's first point adds 1 to the row. Summing that up needs no loop of unpredictable length.
  std::vector<u32> rows(points.rows + 1), members(points.rows), places(points.rows), starts(voxels + 1);
  for (size_t row = 0; row < voxels; ++row) rows[starts[row + 1] = starts[row] + u32(counts[row])] = 1;
  for (u32 point = 0, row = 0; point < points.rows; ++point) {
    rows[point] = row += rows[point];
    members[point] = point;
    places[point] = point - starts[row];
  }
  Bucket bucket{{{rows.data(), members.data(), points.rows}}, points.rows};
  bucket.voxels = voxels;
  std::vector<i32> counted(voxels);
  write_features(bucket, points, how, places.data(), max_points, {nullptr, reduced, counted.data(), nullptr, padded});
}
