// Direct convolution in bfloat16. It is the float32 one on a copy of the data whose channels are pairs.
#pragma once

#include <memory>
#include <span>

#include "backends/cpu/bfloat16/product.h"
#include "backends/cpu/conv/tiling.h"

namespace ortlite::cpu {

// Whether all of an operator's problems may run in bfloat16, and are then faster than with these float32 tilings.
bool Bfloat16Pays(const Cpu& cpu, const FusedConvOp& op, const Operand& data, std::span<const ConvProblem> problems,
                  std::span<const std::optional<Tiling>> tilings);

// The constant weights as pairs of input channels: those that the model holds, or else ones packed once.
ConvPanels PairPanelsOf(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache);

// Which of an operator's problems. The first rounds the data for all, so each must start from the same `shared` layout.
struct ConvPhase {
  size_t index = 0;
  size_t count = 1;
};

std::unique_ptr<ConvMethod> MakeBfloat16Conv(const Cpu& cpu, const ConvProblem& problem, const Operand& data,
                                             ConvPhase phase, WeightCache& cache, ScratchLayout& shared,
                                             ScratchLayout& worker);

}  // namespace ortlite::cpu
