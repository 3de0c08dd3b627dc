// Memory for results. An allocator hands large freed blocks back to the system, and the page faults of the next
// result then take as long as the kernels do. So the last few blocks are kept.
#pragma once

#include <list>
#include <unordered_map>

#include "support.hpp"

namespace voxcli {

// Not for several threads at once: NumPy calls it only with Python's lock held.
class Recycler {
 public:
  static bool keeps(double bytes) { return bytes >= kSmallest && bytes <= kMostIdle; }

  // Null if there is no memory.
  void* take(size_t bytes) noexcept try {
    // The newest is the likeliest to be in the cache. A result may be held for long, so it must fit closely.
    auto block = std::find_if(idle_.begin(), idle_.end(), [=](const Buffer<u8>& one) {
      return one.capacity() >= bytes && one.capacity() <= bytes + (kExactSizes ? 0 : bytes / 2);
    });
    if (block == idle_.end()) {
      Buffer<u8> made;
      made.reserve(std::max<size_t>(bytes, 1));
      block = idle_.insert(idle_.begin(), std::move(made));
      idle_bytes_ += block->capacity();
    }
    places_[block->data()] = block;
    lent_.splice(lent_.begin(), idle_, block);
    idle_bytes_ -= block->capacity();
    return block->data();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  void give_back(void* memory) noexcept {
    if (!memory) return;
    const auto place = places_.find(memory);
    idle_bytes_ += place->second->capacity();
    idle_.splice(idle_.begin(), lent_, place->second);
    places_.erase(place);
    for (; idle_bytes_ > kMostIdle; idle_.pop_back()) idle_bytes_ -= idle_.back().capacity();
  }

  void* resize(void* memory, size_t bytes) noexcept {
    void* const moved = take(bytes);
    if (moved && memory) {
      std::memcpy(moved, memory, std::min(bytes, places_.find(memory)->second->capacity()));
      give_back(memory);
    }
    return moved;
  }

 private:
  static constexpr size_t kSmallest = 32 << 10, kMostIdle = 32 << 20;

  std::list<Buffer<u8>> idle_, lent_;  // the newest first
  std::unordered_map<void*, std::list<Buffer<u8>>::iterator> places_;
  size_t idle_bytes_ = 0;
};

}  // namespace voxcli
