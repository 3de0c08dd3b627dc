// The lane layer in plain C++: one lane. This file says what each operation means; the others give the same
// names to their processor's vectors.

constexpr size_t kLanes = 1;

struct Ints { u32 all; };
using Mask = Ints;  // true or false for each lane: here with all of its bits set, or none

VOXCLI_INLINE Ints splat(u32 value) { return {value}; }
VOXCLI_INLINE Ints lane_numbers() { return {0}; }
VOXCLI_INLINE Ints load(const u32* from) { return {*from}; }
VOXCLI_INLINE void store(u32* to, Ints values) { *to = values.all; }
// Each lane's a, b and c side by side.
VOXCLI_INLINE void store_triples(i32* to, Ints a, Ints b, Ints c) { to[0] = i32(a.all), to[1] = i32(b.all), to[2] = i32(c.all); }

VOXCLI_INLINE Ints operator+(Ints a, Ints b) { return {a.all + b.all}; }
VOXCLI_INLINE Ints operator-(Ints a, Ints b) { return {a.all - b.all}; }
VOXCLI_INLINE Ints operator*(Ints a, Ints b) { return {a.all * b.all}; }
VOXCLI_INLINE Ints operator&(Ints a, Ints b) { return {a.all & b.all}; }
VOXCLI_INLINE Ints operator|(Ints a, Ints b) { return {a.all | b.all}; }
// A shift by 32 to 127 gives zero.
VOXCLI_INLINE Ints operator<<(Ints a, int count) { return {count < 32 ? a.all << count : 0}; }
VOXCLI_INLINE Ints operator>>(Ints a, int count) { return {count < 32 ? a.all >> count : 0}; }
// These two take the lanes to be signed.
VOXCLI_INLINE Ints high_half(Ints a) { return {u32(i32(a.all) >> 16)}; }
VOXCLI_INLINE Ints smaller(Ints a, Ints b) { return i32(a.all) < i32(b.all) ? a : b; }

VOXCLI_INLINE Mask mask_if(bool condition) { return {0 - u32(condition)}; }
VOXCLI_INLINE Mask equal(Ints a, Ints b) { return mask_if(a.all == b.all); }
VOXCLI_INLINE Mask at_most(Ints a, Ints b) { return mask_if(a.all <= b.all); }  // unsigned
VOXCLI_INLINE Mask below(Ints a, Ints b) { return mask_if(i32(a.all) < i32(b.all)); }
VOXCLI_INLINE Mask negative(Ints a) { return mask_if(i32(a.all) < 0); }
// Zero, or false, where the mask is true.
VOXCLI_INLINE Ints unless(Mask mask, Ints a) { return {~mask.all & a.all}; }
VOXCLI_INLINE Ints add_if(Mask mask, Ints a, Ints b) { return a + (mask & b); }
VOXCLI_INLINE Ints subtract_if(Mask mask, Ints a, Ints b) { return a - (mask & b); }

// A set of lanes is a number with a bit a lane. This is a mask's set.
VOXCLI_INLINE u32 lanes_of(Mask mask) { return mask.all >> 31; }
VOXCLI_INLINE u32 count_lanes(u32 lanes) { return lanes; }

// Moves the set's lanes to the front. The others hold anything.
VOXCLI_INLINE Ints compress(Ints values, u32 /*lanes*/) { return values; }
// Lane 0 keeps its value. Each further lane takes the next value if it is in the set, else its neighbour's.
VOXCLI_INLINE Ints expand(Ints values, u32 /*lanes*/) { return values; }
// The mask of the lanes that equal the lane before; never lane 0.
VOXCLI_INLINE Mask repeats(Ints) { return {0}; }

template <class T>
struct Reals { T all; };
using Floats = Reals<float>;
using Doubles = Reals<double>;

VOXCLI_INLINE Floats spread(float value) { return {value}; }
VOXCLI_INLINE Doubles spread(double value) { return {value}; }
VOXCLI_INLINE void store_floats(float* to, Floats values) { *to = values.all; }
// The x, y and z of a row a lane. It may read four values from each, so a table's last row is never given.
template <class T> VOXCLI_INLINE void load_axes(const T* row, size_t /*stride*/, Reals<T> axes[3]) {
  for (int axis = 0; axis < 3; ++axis) axes[axis] = {row[axis]};
}

template <class T> VOXCLI_INLINE Reals<T> operator-(Reals<T> a, Reals<T> b) { return {a.all - b.all}; }
template <class T> VOXCLI_INLINE Reals<T> operator*(Reals<T> a, Reals<T> b) { return {a.all * b.all}; }
template <class T> VOXCLI_INLINE Reals<T> operator/(Reals<T> a, Reals<T> b) { return {a.all / b.all}; }
template <class T> VOXCLI_INLINE Reals<T> round_down(Reals<T> a) { return {std::floor(a.all)}; }
template <class T> VOXCLI_INLINE Mask is_nan(Reals<T> a) { return mask_if(a.all != a.all); }
template <class T> VOXCLI_INLINE Mask within(Reals<T> a, Reals<T> lowest, Reals<T> beyond) {
  return mask_if((a.all >= lowest.all) & (a.all < beyond.all));
}
// Of whole numbers. NaN, and what int32 cannot hold, give anything.
template <class T> VOXCLI_INLINE Ints to_ints(Reals<T> a) {
  return {std::abs(a.all) < T(0x1p31) ? u32(i32(a.all)) : 0};
}

// `lower` and `higher` pass over an `a` that `blank` has made NaN.
VOXCLI_INLINE Floats blank(Mask mask, Floats a) { return {mask.all ? std::numeric_limits<float>::quiet_NaN() : a.all}; }
VOXCLI_INLINE Floats lower(Floats a, Floats best) { return a.all < best.all ? a : best; }
VOXCLI_INLINE Floats higher(Floats a, Floats best) { return a.all > best.all ? a : best; }

VOXCLI_INLINE u32 popcount(u64 word) {
#if defined(__GNUC__) && !defined(VOXCLI_X86)
  return u32(__builtin_popcountll(word));
#else
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return u32(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
#endif
}
