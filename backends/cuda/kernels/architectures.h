#pragma once

#include "backends/cuda/device.h"

namespace ortlite::cuda {

// The lowest compute capability that the kernels were compiled for, as 75 for sm_75.
int OldestCapability();

}  // namespace ortlite::cuda
