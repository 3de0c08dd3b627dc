// The kernels for 64-bit Arm processors, all of which have NEON.
#include "support.hpp"

#ifdef VOXCLI_ARM
#include <arm_neon.h>

namespace voxcli::neon {
#include "lanes/neon.hpp"
#include "steps/staged.hpp"
#include "steps/rows.hpp"
#include "steps/in_loops.hpp"
#include "steps/in_lanes.hpp"
}
#endif
