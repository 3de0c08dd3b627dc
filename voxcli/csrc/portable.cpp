// The kernels in plain C++, for every processor.
#include "support.hpp"

namespace voxcli::portable {
#include "lanes/portable.hpp"
#include "steps/all.hpp"
}
