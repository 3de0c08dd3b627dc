// The cell rule, for one point and for a vector of points, and how a cell packs into a key.

template <class T>
VOXCLI_INLINE bool is_finite(const T* point) {
  return point[0] * 0 * point[1] * point[2] == 0;  // zero times infinity or NaN is NaN
}

template <class T>
class CellRule {
 public:
  explicit CellRule(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      size_[axis] = T(lattice.size[axis]);
      anchor_[axis] = T(lattice.anchor[axis]);
      offset_[axis] = lattice.offset[axis];
      shape_[axis] = lattice.shape[axis];
    }
  }

  // Whether the point is inside. `cell` is 0 on the axes where it is not.
  VOXCLI_INLINE bool locate(const T* point, u32 cell[3]) const {
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      const double steps = steps_to(point[axis], axis);
      const bool within = steps >= 0 && steps < shape_[axis];
      cell[axis] = u32(within ? steps : 0);
      inside &= within;
    }
    return inside;
  }

 protected:
  // A true division: multiplying by the reciprocal moves points that lie on a border.
  VOXCLI_INLINE double steps_to(T value, int axis) const {
    return double(std::floor((value - anchor_[axis]) / size_[axis])) - offset_[axis];
  }

  T size_[3], anchor_[3];
  double offset_[3], shape_[3];
};

// The mask of the lanes whose point has a NaN or an infinity.
template <class T, class Real>
VOXCLI_INLINE Mask non_finite_lanes(const Real axes[3]) {
  return is_nan(axes[0] * spread(T(0)) * axes[1] * axes[2]);
}

// The rule never gives a higher value a lower cell, so the values inside the grid are a range on each axis.
// Knowing its exact ends, points outside are told with no division.
template <class T>
class LaneCellRule : public CellRule<T> {
 public:
  using Real = decltype(spread(T()));

  explicit LaneCellRule(const Lattice& lattice) : CellRule<T>(lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      const double first = this->offset_[axis], last = first + this->shape_[axis];
      applies_ &= std::isnormal(this->size_[axis]) && std::isfinite(this->anchor_[axis]);
      // float32 goes through int32 before the offset is taken off.
      applies_ &= std::is_same_v<T, double> || (first > -0x1p31 && last < 0x1p31);
    }
    if (applies_) find_ends();
  }

  bool applies() const { return applies_; }

  VOXCLI_INLINE Mask inside(const Real axes[3]) const {
    const auto on = [&](int axis) { return within(axes[axis], spread(ends_[axis]), spread(ends_[3 + axis])); };
    return on(0) & on(1) & on(2);
  }

  // Lanes that are not inside get any cell.
  VOXCLI_INLINE void locate_lanes(const Real axes[3], Ints cells[3]) const {
    for (int axis = 0; axis < 3; ++axis) {
      const Real steps = round_down((axes[axis] - spread(this->anchor_[axis])) / spread(this->size_[axis]));
      if constexpr (std::is_same_v<T, float>)
        cells[axis] = to_ints(steps) - splat(u32(i32(this->offset_[axis])));
      else
        cells[axis] = to_ints(steps - spread(this->offset_[axis]));
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;
  static constexpr Bits kSign = Bits(1) << (8 * sizeof(T) - 1);

  // The float with this number, when all are numbered in ascending order. NaNs lie at both ends.
  static T numbered(Bits number) {
    const Bits bits = number & kSign ? number ^ kSign : ~number;
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  // Finds the last value before each end, a bit at a time.
  void find_ends() {
    Bits before[6] = {};
    for (Bits bit = kSign; bit; bit >>= 1) {
      for (int end = 0; end < 6; ++end) {
        const Bits number = before[end] | bit;
        const double steps = this->steps_to(numbered(number), end % 3), limit = end < 3 ? 0 : this->shape_[end % 3];
        before[end] |= bit * Bits((steps < limit) | ((steps != steps) & (number < kSign)));
      }
    }
    for (int end = 0; end < 6; ++end) ends_[end] = numbered(before[end] + 1);
  }

  T ends_[6] = {};  // the lowest x, y, z inside, then the lowest beyond
  bool applies_ = true;
};

// A key is z, y and x side by side, so keys sort as rows must. It has up to 93 bits, of which the kernels carry
// the lowest 32 and, to split a large cloud, the highest 32.
struct KeyLayout {
  KeyLayout() = default;
  explicit KeyLayout(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      shift[axis] = bits;
      width[axis] = bit_width(lattice.shape[axis] - 1);
      bits += width[axis];
    }
    below_top = std::max(0, bits - 32);
  }

  // 32 bits of the cell's key, from bit `from` upwards.
  VOXCLI_INLINE u32 slice(const u32 cell[3], int from) const {
    u64 key = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int left = shift[axis] - from;
      key |= left >= 0 ? u64(cell[axis]) << left : u64(cell[axis]) >> -left;
    }
    return u32(key);
  }

  VOXCLI_INLINE Ints slice(const Ints axes[3], int from) const {
    Ints keys = splat(0);
    for (int axis = 0; axis < 3; ++axis) {
      const int left = shift[axis] - from;
      keys = keys | (from ? axes[axis] >> std::max(0, -left) : axes[axis]) << std::max(0, left);
    }
    return keys;
  }

  int shift[3] = {}, width[3] = {};
  int bits = 0, below_top = 0;
};
