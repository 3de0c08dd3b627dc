// The kernels for 64-bit Arm processors, all of which have NEON.
#include "support.hpp"

#ifdef VOXCLI_ARM
#include <arm_neon.h>

namespace voxcli::neon {
#include "lanes/neon.hpp"
#include "steps/all.hpp"
}
#endif
