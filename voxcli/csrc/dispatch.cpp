// Picks the kernels that this processor can run.
#include <stdexcept>

#include "kernels.hpp"

#if defined(VOXCLI_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace voxcli {
namespace {

#ifdef VOXCLI_X86
#ifdef _MSC_VER
// Whether the processor has all the `features` of CPUID's leaf 7, and the system saves all the `registers`.
bool has_all(u32 features, u32 registers) {
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const bool has_fma = basic[2] >> 12 & 1, can_ask_system = basic[2] >> 27 & 1;
  return has_fma && can_ask_system && (_xgetbv(0) & registers) == registers && (u32(extended[1]) & features) == features;
}
bool has_avx2() { return has_all(1u << 5 | 1u << 8, 0x06); }
bool has_avx512() { return has_all(1u << 16 | 1u << 17 | 1u << 21 | 1u << 30 | 1u << 31, 0xe6); }
#else
// Every processor with these also has BMI1, POPCNT and F16C.
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma"); }
bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512ifma") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}
#endif
#endif

// Fastest first.
const std::vector<std::pair<std::string, Kernels>>& offered() {
  static const auto found = [] {
    std::vector<std::pair<std::string, Kernels>> sets;
#ifdef VOXCLI_X86
    // No kernel uses IFMA. Asking for it passes over the Xeons before Ice Lake, which slow their clocks for wide vectors.
    if (has_avx2() && has_avx512()) sets.push_back({"avx512", {avx512::lane_kernels, avx2::loop_kernels}});
    if (has_avx2()) sets.push_back({"avx2", {avx2::lane_kernels, avx2::loop_kernels}});
#elif defined(VOXCLI_ARM)
    sets.push_back({"neon", {neon::lane_kernels, neon::loop_kernels}});
#endif
    sets.push_back({"portable", {portable::lane_kernels, portable::loop_kernels}});
    return sets;
  }();
  return found;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& set : offered()) names.push_back(set.first);
  return names;
}

const Kernels& kernels_for(const std::string& instruction_set) {
  for (const auto& [name, kernels] : offered())
    if (name == instruction_set) return kernels;
  throw std::invalid_argument("this processor cannot run the instruction set " + instruction_set);
}

}  // namespace voxcli
