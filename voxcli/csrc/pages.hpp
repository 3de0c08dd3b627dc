// Records in storage that grows a page at a time, for the kernels of maps.hpp.
#pragma once

#include "support.hpp"

namespace voxcli {

// A record's values need not be aligned.
template <class Value>
VOXCLI_INLINE Value read(const void* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class Value>
VOXCLI_INLINE void write(u8* place, Value value) { std::memcpy(place, &value, sizeof value); }

// Records of one size, in pages, so that growing neither moves them nor holds two copies.
class Pages {
 public:
  explicit Pages(size_t record_bytes) : record_bytes_(record_bytes) {
    while (shift_ > 0 && record_bytes << (shift_ - 1) >= kPageBytes) --shift_;
  }

  // New records are not initialised.
  void grow_to(size_t records) {
    while (starts_.size() << shift_ < records) starts_.push_back(pages_.emplace_back().reserve(record_bytes_ << shift_));
  }

  // A copy for a loop, which would otherwise read the members again after each of its stores.
  struct View {
    VOXCLI_INLINE u8* operator[](size_t record) const { return starts[record >> shift] + (record & within) * record_bytes; }
    u8* const* starts;
    size_t record_bytes, within;
    int shift;
  };
  VOXCLI_INLINE View view() const { return {starts_.data(), record_bytes_, (size_t(1) << shift_) - 1, shift_}; }
  VOXCLI_INLINE u8* operator[](size_t record) const { return view()[record]; }

  size_t record_bytes() const { return record_bytes_; }

 private:
  static constexpr size_t kPageBytes = 8 << 20;  // large enough for the system's huge pages
  size_t record_bytes_;
  int shift_ = 21;
  std::vector<Buffer<u8>> pages_;
  std::vector<u8*> starts_;
};

}  // namespace voxcli
