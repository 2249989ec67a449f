#include <algorithm>

#include "backends/cuda/kernels/architectures.h"

namespace ortlite::cuda {

int OldestCapability() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace ortlite::cuda
