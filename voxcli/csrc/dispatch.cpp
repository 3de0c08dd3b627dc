// Picks the kernels that this processor can run.
#include <stdexcept>

#include "kernels.hpp"

#if defined(VOXCLI_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace voxcli {

#ifdef VOXCLI_X86
static bool has_avx2() {
#ifdef _MSC_VER
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const bool system_saves_ymm = (basic[2] >> 27 & 1) && (_xgetbv(0) & 6) == 6;
  return system_saves_ymm && (extended[1] >> 5 & 1) && (extended[1] >> 8 & 1) && (basic[2] >> 12 & 1);
#else
  // Every processor with these also has BMI1, POPCNT and F16C.
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma");
#endif
}
#endif

std::vector<std::string> instruction_sets() {
#ifdef VOXCLI_X86
  if (has_avx2()) return {"avx2", "portable"};
#elif defined(VOXCLI_ARM)
  return {"neon", "portable"};
#endif
  return {"portable"};
}

const Kernels& kernels_for(const std::string& instruction_set) {
#ifdef VOXCLI_X86
  if (instruction_set == "avx2" && has_avx2()) return avx2::kernels;
#elif defined(VOXCLI_ARM)
  if (instruction_set == "neon") return neon::kernels;
#endif
  if (instruction_set == "portable") return portable::kernels;
  throw std::invalid_argument("this processor cannot run the instruction set " + instruction_set);
}

}  // namespace voxcli
