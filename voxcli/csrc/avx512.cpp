// The kernels for x86-64 processors with AVX-512. avx2.cpp says why no compiler flag switches it on.
#include "support.hpp"

#ifdef VOXCLI_X86
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,bmi,bmi2,popcnt,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx512f,avx512vl,avx512dq,avx512bw,bmi,bmi2,popcnt,fma")
// g++ 12 takes the intrinsics' own undefined vectors for uninitialised ones.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace voxcli::avx2 {
extern const BucketKernels bucket_kernels;
void read_block(const Column& column, size_t begin, size_t count, double* values);
}

namespace voxcli::avx512 {
using avx2::bucket_kernels, avx2::read_block;
#include "lanes/avx512.hpp"
#include "steps/staged.hpp"
#include "steps/rows.hpp"
#include "steps/in_lanes.hpp"
}

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
