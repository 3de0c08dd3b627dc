// The steps of one voxelization, joined up.

class Pipeline final : public Workspace {
 public:
  Tally group(const Table& xyz, const Lattice& lattice, int threads) override {
    xyz_ = xyz;
    lattice_ = lattice;
    threads_ = std::clamp<size_t>(size_t(threads), 1, kMaxThreads);
    return tally_ = with_type(xyz, [&](auto value) {
             return grouper_.group<decltype(value)>(xyz, lattice, threads_, buckets_);
           });
  }

  Tally apply_caps(u32 max_points, u32 max_voxels) override {
    max_points_ = max_points;
    capper_.apply(buckets_, xyz_.rows, threads_, max_points, max_voxels, tally_);
    return tally_;
  }

  void reduce(const Table& features, Reduce how, bool xyz_order, const Output& output) override {
    const int axes[3] = {xyz_order ? 0 : 2, 1, xyz_order ? 2 : 0};
    for_each_bucket([&](const Bucket& bucket) {
      bucket_kernels.reduce(bucket, features, how, capper_.places(), max_points_, output);
      with_type(xyz_, [&](auto value) {
        write_coords<decltype(value)>(bucket, xyz_, lattice_, axes, output.coords + 3 * bucket.first_row);
      });
    });
    if (output.point_to_voxel) write_point_map(buckets_, xyz_.rows, threads_, output.point_to_voxel);
  }

  void summarize(const Table& values, const std::vector<Statistic>& statistics, bool xyz_order, const Output& output) override {
    reduce({xyz_.data, xyz_.type, xyz_.rows, 0, xyz_.stride}, Reduce::sum, xyz_order, output);  // all but the features
    for_each_bucket([&](const Bucket& bucket) { bucket_kernels.summarize(bucket, values, statistics, xyz_.type, output); });
  }

 private:
  template <class Visit>
  void for_each_bucket(Visit visit) const {
    parallel_for(buckets_.size(), threads_, [&](size_t number, size_t) {
      if (buckets_[number].voxels) visit(buckets_[number]);
    });
  }

  Table xyz_{};
  Lattice lattice_{};
  size_t threads_ = 1, max_points_ = 0;
  Tally tally_;
  std::vector<Bucket> buckets_;
  Grouper grouper_;
  Capper capper_;
};

inline std::unique_ptr<Workspace> make_workspace() { return std::unique_ptr<Workspace>(new Pipeline); }
