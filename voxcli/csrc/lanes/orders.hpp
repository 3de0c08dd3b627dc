// For `compress` and `expand`: by set of lanes, where each lane takes its value from. An entry has kParts
// bytes a lane, for processors that shuffle bytes.

template <size_t kParts>
struct Orders {
  constexpr Orders() {
    for (size_t lanes = 0; lanes < size_t(1) << kLanes; ++lanes) {
      for (size_t lane = 0, filled = 0, run = 0; lane < kLanes; ++lane) {
        const size_t chosen = lanes >> lane & 1;
        if (lane) run += chosen;
        for (size_t part = 0; part < kParts; ++part) {
          compressing[lanes][filled * kParts + part] = u8(lane * kParts + part);
          expanding[lanes][lane * kParts + part] = u8(run * kParts + part);
        }
        filled += chosen;
      }
    }
  }
  u8 compressing[1 << kLanes][kLanes * kParts] = {}, expanding[1 << kLanes][kLanes * kParts] = {};
};
