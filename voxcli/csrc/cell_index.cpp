// The `CellIndex` of maps.hpp. Its loops wait for memory, so one version serves every instruction set.
#include <map>

#include "maps.hpp"
#include "pages.hpp"

namespace voxcli {
namespace {

#include "steps/staged.hpp"

// Space is split into bricks of 32 x 32 x 8 cells, and those into tiles of 4 x 4 x 1, each made when a point first hits
// it. A tile's rows fill one cache line, which neighbouring points share.
class TiledIndex final : public CellIndex {
 public:
  size_t number(const i32* zyx, size_t count, i32* rows, u8* lengths) override {
    size_t runs = 0, unsearched = 0;
    for (size_t first = 0; first < count; first += kBatch) {
      const size_t size = std::min(kBatch, count - first);
      u32 starts[kBatch + 1];
      size_t found = unsearched ? size : find_runs(zyx + 3 * first, size, starts);
      if (!unsearched && 16 * found > 15 * size) unsearched = 16;  // shuffled points have no runs worth finding
      if (unsearched) {
        --unsearched;
        found = size;
        std::iota(starts, starts + size + 1, 0u);
      }
      for (size_t run = 0; run < found; ++run) lengths[runs + run] = u8(starts[run + 1] - starts[run]);
      number_batch(zyx + 3 * first, starts, found, rows + runs);
      runs += found;
    }
    return runs;
  }

  void sorted(const std::array<i32, 3>& shift, i32* zyx, i32* rows) const override {
    const std::vector<Brick> all(bricks_.begin(), bricks_.end());
    const auto end_of_run = [](const Brick* first, const Brick* end, size_t axis) {
      return std::find_if(first, end, [=](const Brick& brick) { return brick.first[axis] != first->first[axis]; });
    };
    Written written{shift, zyx, rows};
    for (const Brick *layer = all.data(), *end = layer + all.size(), *layer_end; layer < end; layer = layer_end) {
      layer_end = end_of_run(layer, end, 0);
      for (u32 z = 0; z < 8; ++z) {
        for (const Brick *line = layer, *line_end; line < layer_end; line = line_end) {
          line_end = end_of_run(line, layer_end, 1);
          for (u32 y = 0; y < 32; y += 4) write_strip(line, line_end, z, y, written);
        }
      }
    }
  }

  size_t size() const override { return size_; }
  size_t bytes() const override { return bricks_.size() * kBrickBytes + tile_count_ * kTileBytes; }

 private:
  static constexpr size_t kBatch = 1024, kLongestRun = 128, kTileBytes = 16 * sizeof(i32), kBrickBytes = 512 * sizeof(u32);
  static constexpr int kRecentBits = 15;

  using Place = std::array<u32, 3>;      // of a brick, as z, y, x
  using Brick = std::pair<Place, u32*>;  // with the number of each of its tiles, or 0

  struct Written {
    std::array<i32, 3> shift;
    i32 *zyx, *rows;
    size_t count = 0;
    std::vector<std::pair<u32, const i32*>> strip = {};  // each tile's x, and its rows
  };

  i32* tile(u32 number) const { return reinterpret_cast<i32*>(tiles_[number]); }
  static size_t slot_of(u32 z, u32 y, u32 x) { return (z & 7) << 6 | (y & 28) << 1 | (x & 28) >> 2; }

  // A small hash table spares nearly every search of the tree. Asking it each time is quicker than testing whether
  // the brick is still the same, which changes too often to be foreseen.
  VOXCLI_INLINE u32* brick_at(u32 z, u32 y, u32 x) {
    const u32 line = (z * 0x85EBCA77u + y * 0x9E3779B1u) >> (32 - kRecentBits);
    Brick& recent = recent_[(line + x) % (1u << kRecentBits)];  // neighbours share lines of the cache
    const Place& own = recent.first;
    if (!recent.second || ((own[0] ^ z) | (own[1] ^ y) | (own[2] ^ x))) recent = found_or_made({z, y, x});
    return recent.second;
  }

  Brick found_or_made(const Place& place) {
    brick_pages_.grow_to(bricks_.size() + 1);
    const auto [found, is_new] = bricks_.try_emplace(place, reinterpret_cast<u32*>(brick_pages_[bricks_.size()]));
    if (is_new) std::memset(found->second, 0, kBrickBytes);
    return *found;
  }

  // Writes where each run of equal cells starts and where the last ends, and returns how many there are.
  static size_t find_runs(const i32* zyx, size_t count, u32* starts) {
    size_t runs = 0;
    for (size_t first = 0; first < count; first += kLongestRun) {
      starts[runs++] = u32(first);
      for (size_t i = first + 1, end = std::min(count, first + kLongestRun); i < end; ++i) {
        const i32* const cell = zyx + 3 * i;
        prefetch_past(cell, 3 * kBatch * sizeof(i32));
        starts[runs] = u32(i);
        runs += ((read<u64>(cell) ^ read<u64>(cell - 3)) | u32(cell[2] ^ cell[-1])) != 0;
      }
    }
    starts[runs] = u32(count);
    return runs;
  }

  // Numbers the cells at `starts`, in stages, each of which asks for the memory that the next one needs.
  void number_batch(const i32* zyx, const u32* starts, size_t count, i32* rows) {
    if (size_ + count > size_t(std::numeric_limits<i32>::max())) throw std::length_error("there are too many cells");
    tiles_.grow_to(tile_count_ + count);
    u32* slots[kBatch];
    u8 places[kBatch];
    for (size_t i = 0; i < count; ++i) {
      const i32* const cell = zyx + 3 * starts[i];
      const u32 z = u32(cell[0]), y = u32(cell[1]), x = u32(cell[2]);
      places[i] = u8((y & 3) << 2 | (x & 3));
      VOXCLI_PREFETCH_NEAR(slots[i] = i32(x) < 0 ? nullptr : brick_at(z >> 3, y >> 5, x >> 5) + slot_of(z, y, x));
    }
    i32 *cells[kBatch], dropped = std::numeric_limits<i32>::max();  // no row, and not new either
    const Pages::View tiles = tiles_.view();
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] && !*slots[i]) std::memset(tiles[*slots[i] = u32(tile_count_++)], 0xFF, kTileBytes);
      VOXCLI_PREFETCH_NEAR(cells[i] = slots[i] ? reinterpret_cast<i32*>(tiles[*slots[i]]) + places[i] : &dropped);
    }
    i32 next = i32(size_);
    staged(count, [&](size_t i) { return cells[i]; }, [&](size_t i, i32* cell) {
      const i32 is_new = *cell >> 31;  // all bits or none: a branch would be mispredicted
      *cell = (*cell & ~is_new) | (next & is_new);
      rows[i] = cell == &dropped ? -1 : *cell;
      next -= is_new;
    });
    size_ = size_t(next);
  }

  // The cells of four neighbouring y at one z, through a line of bricks.
  void write_strip(const Brick* line, const Brick* end, u32 z, u32 first_y, Written& written) const {
    written.strip.clear();
    for (const Brick* brick = line; brick < end; ++brick) {
      for (u32 x = 0; x < 32; x += 4) {
        if (const u32 number = brick->second[slot_of(z, first_y, x)]) {
          VOXCLI_PREFETCH(tile(number));
          written.strip.emplace_back(brick->first[2] << 5 | x, tile(number));
        }
      }
    }
    const auto [shift, zyx, rows] = std::tuple(written.shift, written.zyx, written.rows);
    size_t count = written.count;
    for (u32 y = 0; y < 4; ++y) {
      const i32 cell_z = i32((line->first[0] << 3 | z) + u32(shift[0])), cell_y = i32((line->first[1] << 5 | first_y | y) + u32(shift[1]));
      for (const auto& [first_x, held] : written.strip) {
        i32 four[4];
        std::memcpy(four, held + 4 * y, sizeof four);
        // To avoid a branch, an empty cell is written too, and then overwritten.
        for (u32 x = 0; x < 4 && count < size_; count += four[x++] >= 0) {
          rows[count] = four[x];
          if (zyx) zyx[3 * count] = cell_z, zyx[3 * count + 1] = cell_y, zyx[3 * count + 2] = i32(first_x + x + u32(shift[2]));
        }
      }
    }
    written.count = count;
  }

  std::map<Place, u32*> bricks_;
  std::vector<Brick> recent_ = std::vector<Brick>(size_t(1) << kRecentBits);
  Pages brick_pages_{kBrickBytes}, tiles_{kTileBytes};
  size_t tile_count_ = 1, size_ = 0;  // no tile has the number 0
};

}  // namespace

std::unique_ptr<CellIndex> CellIndex::make() { return std::make_unique<TiledIndex>(); }

}  // namespace voxcli
