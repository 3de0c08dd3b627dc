// What a kernel includes: as much of AscendC as the five kernels use, under AscendC's names.
#pragma once

#include "copies.h"
#include "masks.h"
#include "pipe.h"
#include "tiling_data.h"  // written by build.py, which also defines TILING_DATA for each kernel
#include "vector.h"

#define __aicore__
#define __global__
#define __gm__
#define GM_ADDR uint8_t*
#define ASSERT(condition) chip::require(condition, #condition)
#define TILING_KEY_IS(key) (chip::launch.tiling_key == (key))
#define GET_TILING_DATA(name, address) TILING_DATA name = *reinterpret_cast<TILING_DATA*>(address)

namespace AscendC {

constexpr int32_t ONE_BLK_SIZE = chip::BLOCK_BYTES, ONE_REPEAT_BYTE_SIZE = chip::REPEAT_BYTES;
constexpr int32_t B32_BYTE_SIZE = 4, B32_DATA_NUM_PER_BLOCK = 8, ONE_REPEAT_FLOAT_SIZE = 64;

inline int64_t GetBlockIdx() { return chip::core->index; }
inline int64_t GetBlockNum() { return chip::launch.cores; }
inline void SetSysWorkspace(GM_ADDR) {}
inline uint32_t AlignUp(uint32_t count, uint32_t unit) { return chip::round_up(count, unit); }
inline uint32_t Ceil(uint32_t count, uint32_t unit) { return AlignUp(count, unit) / unit; }

}  // namespace AscendC
