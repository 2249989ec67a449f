#pragma once

#include "backends/cpu/conv/tiling.h"

namespace ortlite::cpu {

// For each point of a tile, a packed matrix (see gemm.h) whose rows are [split][input channel].
std::shared_ptr<void> WinogradWeights(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling,
                                      WeightCache& cache);

}  // namespace ortlite::cpu
