// The kernels in plain C++, for every processor.
#include "support.hpp"

namespace voxcli::portable {
#include "lanes/portable.hpp"
#include "steps/staged.hpp"
#include "steps/rows.hpp"
#include "steps/in_loops.hpp"
#include "steps/in_lanes.hpp"
}
