// The scatter_sum and scatter operators, on the folds of folds.hpp.

template <size_t kChannels, class T, class Index>
bool sum_groups(const Table& features, const i64* starts, size_t groups, const Index* order, size_t members, T* sums) {
  constexpr size_t kBatch = 1024, kAhead = 16;
  const Rows<T> values(features);
  const size_t channels = kChannels ? kChannels : features.columns;
  // Groups of one or two points would make a loop per group mispredict its end. So each batch of members first
  // marks where groups start, and the running total of the marks is the row.
  u32 opened[kBatch];
  size_t next_group = 0, row = ~size_t(0);
  for (size_t begin = 0; begin < members; begin += kBatch) {
    const size_t end = std::min(members, begin + kBatch), first_group = next_group;
    const size_t first_row = first_group ? row : 0;
    std::memset(opened, 0, sizeof opened);
    for (; next_group < groups && size_t(starts[next_group]) < end; ++next_group) ++opened[starts[next_group] - begin];
    std::memset(sums + first_group * channels, 0, (next_group - first_group) * channels * sizeof(T));
    for (size_t member = begin; member < end; ++member) {
      if (u64(order[member]) >= features.rows) return false;
      if (const u64 ahead = u64(order[std::min(member + kAhead, members - 1)]); ahead < features.rows)
        for (size_t c = 0; c < channels; c += 64 / sizeof(T)) VOXCLI_PREFETCH(values[ahead] + c);
      row += opened[member - begin];
      fold_row<Add, kChannels>(sums + row * channels, values[size_t(order[member])], channels, 0);
    }
    unify_nans(sums + first_row * channels, (row + 1 - first_row) * channels);  // while the rows are in the cache
  }
  std::memset(sums + next_group * channels, 0, (groups - next_group) * channels * sizeof(T));
  return true;
}

// Whether `starts` ascends from 0 and stays within `members`. With no groups, there must be no members.
inline bool are_group_starts(const i64* starts, size_t groups, size_t members) {
  if (!groups) return !members;
  u64 signs = 0;  // the top bit is set by a negative start, or by one below the start before it
  for (size_t i = 1; i < groups; ++i) signs |= u64(starts[i]) | (u64(starts[i]) - u64(starts[i - 1]));
  return starts[0] == 0 && !(signs >> 63) && u64(starts[groups - 1]) <= members;
}

inline bool scatter_sum(const Table& features, const i64* starts, size_t groups, const void* order, Type order_type,
                        size_t members, void* sums) {
  if (!are_group_starts(starts, groups, members))
    throw std::invalid_argument("starts must ascend from 0 to at most the length of order");
  return with_type(features, [&](auto value) {
    return with_channels(features.columns, [&](auto fixed) {
      constexpr size_t kChannels = decltype(fixed)::value;
      auto* const out = static_cast<decltype(value)*>(sums);
      return order_type == Type::int32
                 ? sum_groups<kChannels>(features, starts, groups, static_cast<const i32*>(order), members, out)
                 : sum_groups<kChannels>(features, starts, groups, static_cast<const i64*>(order), members, out);
    });
  });
}

template <class Fold, class T, class Index>
bool scatter_elements(const Scatter& job) {
  constexpr int kLast = Scatter::kDimensions - 1;
  i64 strides[Scatter::kDimensions];
  std::copy_n(job.target_strides, Scatter::kDimensions, strides);
  strides[job.axis] = 0;  // along the axis, the index decides
  const i64 axis_stride = job.target_strides[job.axis], length = job.shape[kLast];
  const i64 target_step = strides[kLast], index_step = job.index_strides[kLast], source_step = job.source_strides[kLast];
  const u64 limit = u64(job.axis_length);

  T* target = static_cast<T*>(job.target);
  const Index* index = static_cast<const Index*>(job.index);
  const T* source = static_cast<const T*>(job.source);
  i64 position[kLast] = {};
  for (int dimension = 0; dimension >= 0;) {
    for (i64 i = 0; i < length; ++i) {
      const i64 place = index[i * index_step];
      if (u64(place) >= limit) return false;
      T& slot = target[i * target_step + place * axis_stride];
      slot = Fold::step(slot, source[i * source_step], 0);
    }
    for (dimension = kLast - 1; dimension >= 0; --dimension) {
      const i64 move = position[dimension] + 1 < job.shape[dimension] ? 1 : -position[dimension];
      position[dimension] += move;
      target += move * strides[dimension];
      index += move * job.index_strides[dimension];
      source += move * job.source_strides[dimension];
      if (move == 1) break;
    }
  }
  return true;
}

template <class Fold, class T>
bool scatter_typed(const Scatter& job) {
  return job.index_type == Type::int32 ? scatter_elements<Fold, T, i32>(job) : scatter_elements<Fold, T, i64>(job);
}

// Integers are unsigned here, so that they wrap around as NumPy's do.
template <class Fold>
bool scatter_arithmetic(const Scatter& job) {
  switch (job.type) {
    case Type::f32: return scatter_typed<Fold, float>(job);
    case Type::f64: return scatter_typed<Fold, double>(job);
    case Type::int32: return scatter_typed<Fold, u32>(job);
    default: return scatter_typed<Fold, u64>(job);
  }
}

// The index must not be empty.
inline bool scatter(const Scatter& job) {
  if (job.mode == ScatterMode::add) return scatter_arithmetic<Add>(job);
  if (job.mode == ScatterMode::multiply) return scatter_arithmetic<Multiply>(job);
  switch (job.item_size) {
    case 1: return scatter_typed<Last, u8>(job);
    case 2: return scatter_typed<Last, u16>(job);
    case 4: return scatter_typed<Last, u32>(job);
    default: return scatter_typed<Last, u64>(job);
  }
}
