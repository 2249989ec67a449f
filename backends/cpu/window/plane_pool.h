// The pools of planar data with up to three axes. Each window must hold some of the input.
#pragma once

#include <limits>
#include <string>

#include "backends/cpu/cpu.h"
#include "ops/nn/pool.h"

namespace ortlite::cpu {

inline std::string KernelName(Pooling pooling) {
  constexpr std::array kNames = {"max", "average", "lp", "sum"};
  return fmt::format("{}_pool float32", kNames.at(static_cast<size_t>(pooling)));
}

// What leaves a window's result as it is.
inline float PaddingOf(Pooling pooling) {
  return pooling == Pooling::kMax ? -std::numeric_limits<float>::infinity() : 0;
}

// A maximum, sum or average, with a pixel in each lane. The lines must have a unit stride.
std::unique_ptr<Kernel> PreparePlanePool(const Cpu& cpu, const PoolOp& op, const Window& window,
                                         const Operands& operands);

// A maximum with its indices, or a norm of power 1 or 2.
std::optional<Offer> OfferTapByTap(const PoolOp& op, const Window& window, const Operands& operands);

}  // namespace ortlite::cpu
