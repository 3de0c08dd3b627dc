// The reductions.

// Each fold has a starting value and a step, which is also told how many points the voxel had before.
struct Add {
  static constexpr double kStart = 0;
  template <class T> VOXCLI_INLINE static T step(T sum, T value, i32) { return sum + value; }
};
struct Multiply {
  static constexpr double kStart = 1;
  template <class T> VOXCLI_INLINE static T step(T product, T value, i32) { return product * value; }
};
struct Largest {
  static constexpr double kStart = -kInfinity;
  template <class T> VOXCLI_INLINE static T step(T best, T value, i32) {
    return (value > best) | (value != value) ? value : best;
  }
};
struct Smallest {
  static constexpr double kStart = kInfinity;
  template <class T> VOXCLI_INLINE static T step(T best, T value, i32) {
    return (value < best) | (value != value) ? value : best;
  }
};
struct First {
  static constexpr double kStart = 0;
  template <class T> VOXCLI_INLINE static T step(T first, T value, i32 before) { return before ? first : value; }
};
struct Last {
  static constexpr double kStart = 0;
  template <class T> VOXCLI_INLINE static T step(T, T value, i32) { return value; }
};

template <class Visit>
void with_fold(Reduce how, Visit visit) {
  switch (how) {
    case Reduce::sum:
    case Reduce::mean: return visit(Add{});
    case Reduce::prod: return visit(Multiply{});
    case Reduce::max: return visit(Largest{});
    case Reduce::min: return visit(Smallest{});
    case Reduce::first: return visit(First{});
    case Reduce::last: return visit(Last{});
  }
}
