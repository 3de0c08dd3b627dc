// Scratch memory, threads and bit counting, and every standard header that steps/ uses.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <exception>
#include <functional>
#include <limits>
#include <mutex>
#include <new>
#include <numeric>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "buckets.hpp"
#include "columns.hpp"
#include "kernels.hpp"

namespace voxcli {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Spare room would hide an overrun from the address sanitizer.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kExactSizes = true;
#else
constexpr bool kExactSizes = false;
#endif

// An array that only grows and is never initialised, so untouched pages cost nothing.
template <class T>
class Buffer {
 public:
  // Growing loses the contents.
  T* reserve(size_t count) {
    if (count > capacity_) {
      storage_.reset();
      capacity_ = 0;
      allocate(kExactSizes ? count : count + count / 8);  // a dataset's next scan is often a little larger
    }
    return data_;
  }
  T* data() const { return data_; }
  size_t capacity() const { return capacity_; }

 private:
  void allocate(size_t count) {
    constexpr size_t kHugePage = 2 << 20;
    const size_t bytes = count * sizeof(T), alignment = kExactSizes ? 1 : bytes >= 2 * kHugePage ? kHugePage : 64;
    size_t space = bytes + alignment - 1;
    storage_.reset(new u8[space]);
    void* start = storage_.get();
    data_ = static_cast<T*>(std::align(alignment, bytes, start, space));
    capacity_ = count;
#ifdef MADV_HUGEPAGE
    if (alignment == kHugePage) madvise(data_, bytes, MADV_HUGEPAGE);  // page faults would cost more than the work
#endif
  }

  std::unique_ptr<u8[]> storage_;
  T* data_ = nullptr;
  size_t capacity_ = 0;
};

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Runs task(number, worker) for every number below `tasks`. No thread outlives the call, so a fork is safe.
inline void parallel_for(size_t tasks, size_t threads, const std::function<void(size_t, size_t)>& task) {
  const auto start = std::chrono::steady_clock::now();
  std::atomic<size_t> next{0};
  std::exception_ptr failure;
  std::mutex failure_lock;
  const auto work = [&](size_t worker) {
    try {
      for (size_t number; (number = next++) < tasks;) task(number, worker);
    } catch (...) {
      next = tasks;
      const std::lock_guard<std::mutex> guard(failure_lock);
      failure = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  try {
    for (size_t worker = 1; worker < std::min(tasks, threads); ++worker) others.emplace_back(work, worker);
  } catch (const std::exception&) {
    // The system has no more threads to give; those that started do all the tasks.
  }
  work(0);
  for (std::thread& other : others) other.join();
  if (failure) std::rethrow_exception(failure);
  parallel_seconds += seconds_since(start);
}

// The same, but each worker starts in a stretch of the tasks of its own, and only then helps the others.
// For tasks that write to the same lines of the cache as their neighbours do.
inline void parallel_apart(size_t tasks, size_t threads, const std::function<void(size_t)>& task) {
  const size_t stretches = std::min(tasks, threads);
  std::vector<std::atomic<size_t>> taken(stretches);
  parallel_for(stretches, threads, [&](size_t own, size_t) {
    for (size_t turn = 0; turn < stretches; ++turn) {
      const size_t stretch = (own + turn) % stretches;
      const size_t begin = tasks * stretch / stretches, end = tasks * (stretch + 1) / stretches;
      for (size_t number; (number = begin + taken[stretch]++) < end;) task(number);
    }
  });
}

inline int bit_width(u64 value) {
  int width = 0;
  for (; value; value >>= 1) ++width;
  return width;
}

}  // namespace voxcli

#if defined(__GNUC__)
#define VOXCLI_INLINE inline __attribute__((always_inline))
#define VOXCLI_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define VOXCLI_PREFETCH_NEAR(address) __builtin_prefetch(address, 0, 3)  // into the first level of the cache
#else
#define VOXCLI_INLINE __forceinline
#define VOXCLI_PREFETCH(address) static_cast<void>(address)
#define VOXCLI_PREFETCH_NEAR(address) static_cast<void>(address)
#endif

namespace voxcli {

// Prefetches the address `bytes` past `place`. A prefetch never faults, so that address need not be valid.
VOXCLI_INLINE void prefetch_past(const void* place, size_t bytes) {
  VOXCLI_PREFETCH(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + bytes));
}

}  // namespace voxcli
