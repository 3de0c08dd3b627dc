// The cell rule, for one point and for a point a lane, and how a cell packs into a key.

// Calls visit(T{}) with the table's value type.
template <class Visit>
auto with_type(const Table& table, Visit visit) {
  return table.type == Type::f32 ? visit(float{}) : visit(double{});
}

template <class T>
struct Rows {
  explicit Rows(const Table& table) : data(static_cast<const T*>(table.data)), stride(table.stride) {}
  const T* operator[](size_t row) const { return data + row * stride; }
  const T* data;
  size_t stride;
};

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
      // A true division: multiplying by the reciprocal moves points that lie on a border.
      const double steps = double(std::floor((point[axis] - anchor_[axis]) / size_[axis])) - offset_[axis];
      const bool within = steps >= 0 && steps < shape_[axis];
      cell[axis] = u32(within ? steps : 0);
      inside &= within;
    }
    return inside;
  }

 private:
  T size_[3], anchor_[3];
  double offset_[3], shape_[3];
};

// The mask of the lanes whose point has a NaN or an infinity.
template <class T, class Real>
VOXCLI_INLINE Ints non_finite_lanes(const Real axes[3]) {
  return is_nan(axes[0] * spread(T(0)) * axes[1] * axes[2]);
}

struct LaneCells {
  Ints axes[3], inside, non_finite;
};

template <class T>
class LaneCellRule {
 public:
  explicit LaneCellRule(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      size_[axis] = T(lattice.size[axis]);
      anchor_[axis] = T(lattice.anchor[axis]);
      offset_[axis] = lattice.offset[axis];
      shape_[axis] = lattice.shape[axis];
    }
  }

  // float32 goes through int32 before the offset is taken off, so the cells must be inside int32's range.
  bool applies() const {
    for (int axis = 0; axis < 3; ++axis)
      if (std::is_same_v<T, float> && (offset_[axis] <= -0x1p31 || offset_[axis] + shape_[axis] >= 0x1p31))
        return false;
    return true;
  }

  VOXCLI_INLINE LaneCells locate(const T* row, size_t stride) const {
    decltype(spread(T())) axes[3];
    load_axes(row, stride, axes);
    LaneCells cells;
    cells.non_finite = non_finite_lanes<T>(axes);
    cells.inside = splat(~0u);
    for (int axis = 0; axis < 3; ++axis) {
      const auto steps = round_down((axes[axis] - spread(anchor_[axis])) / spread(size_[axis]));
      if constexpr (std::is_same_v<T, float>)
        cells.axes[axis] = to_ints(steps) - splat(u32(i32(offset_[axis])));
      else
        cells.axes[axis] = to_ints(steps - spread(offset_[axis]));
      // NaN and overflow end up outside the shape, like any negative cell.
      cells.inside = cells.inside & at_most(cells.axes[axis], splat(shape_[axis] - 1));
    }
    return cells;
  }

 private:
  T size_[3], anchor_[3];
  double offset_[3];
  u32 shape_[3];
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
