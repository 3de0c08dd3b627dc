// Checks of the bindings' arguments. No call from Python may make a kernel read or write out of bounds.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <limits>
#include <stdexcept>
#include <utility>

#include "kernels.hpp"

namespace voxcli {

namespace nb = nanobind;

// Rows and counts are int32.
constexpr size_t kMostPoints = size_t(std::numeric_limits<i32>::max());

// A C-contiguous array in main memory, with any further constraints of nanobind's.
template <class... Constraints>
using Contiguous = nb::ndarray<Constraints..., nb::c_contig, nb::device::cpu>;

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// Raises ValueError. It does not need Python's lock.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

inline void require_threads(int threads) { require(threads >= 1, "there must be at least one thread"); }

// Keeps a second thread out while the first runs a kernel. The flag is only touched with Python's lock held.
struct InUse {
  explicit InUse(bool& flag) : busy(flag) { require(!std::exchange(busy, true), "another thread is using this workspace"); }
  ~InUse() { busy = false; }
  bool& busy;
};

// A kernel with state, and the flag for `InUse`.
template <class Kernel>
struct Guarded {
  std::unique_ptr<Kernel> kernel;
  bool busy = false;
};

// Declares an argument that a kernel writes to. If nanobind converted it, the result would go to a temporary copy.
inline auto written(const char* name) { return nb::arg(name).noconvert(); }

// Signed and unsigned integers are not told apart: the kernels do the same to both.
template <class Array>
Type type_of(const Array& array) {
  using Code = nb::dlpack::dtype_code;
  const nb::dlpack::dtype type = array.dtype();
  if (type.code == u8(Code::Float))
    return type.bits == 16 ? Type::f16 : type.bits == 32 ? Type::f32 : type.bits == 64 ? Type::f64 : Type::other;
  if (type.code == u8(Code::Int) || type.code == u8(Code::UInt))
    return type.bits == 32 ? Type::int32 : type.bits == 64 ? Type::int64 : Type::other;
  return Type::other;
}

inline bool is_real(Type type) { return type == Type::f32 || type == Type::f64; }
inline bool is_index(Type type) { return type == Type::int32 || type == Type::int64; }

template <class Array>
bool has_shape(const Array& array, std::initializer_list<size_t> shape) {
  if (array.ndim() != shape.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (array.shape(axis) != shape.begin()[axis]) return false;
  return true;
}

// For contiguous arrays. A result written over indices would change them after they have been checked.
template <class Result, class... Inputs>
void require_apart(const Result& result, const Inputs&... inputs) {
  const auto start = [](const auto& array) { return reinterpret_cast<std::uintptr_t>(array.data()); };
  const auto overlaps = [&](const auto& input) {
    return input.is_valid() && input.size() && result.size() && start(input) < start(result) + result.nbytes() &&
           start(result) < start(input) + input.nbytes();
  };
  require(!(overlaps(inputs) || ...), "the result must not share memory with another argument");
}

}  // namespace voxcli
