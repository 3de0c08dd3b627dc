// The kernels for x86-64 processors with AVX2.
//
// The instruction set is switched on here, after the standard headers, and not by a compiler flag. With a flag,
// the linker could hand an AVX2 copy of some inline library function to the portable kernels.
#include "support.hpp"

#ifdef VOXCLI_X86
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt,f16c,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,bmi,bmi2,popcnt,f16c,fma")
#endif

namespace voxcli::avx2 {
#include "lanes/avx2.hpp"
#include "steps/staged.hpp"
#include "steps/rows.hpp"
#include "steps/in_loops.hpp"
#include "steps/in_lanes.hpp"
}

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
