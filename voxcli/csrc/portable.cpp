// The kernels in plain C++, for every processor.
#include "support.hpp"

namespace voxcli::portable {
#include "steps/all.hpp"
}
