#pragma once

#include <optional>

#include "core/backend.h"

namespace ortlite {

// Plain loops for what language models do with tokens and masks: Gather, comparisons of indices, and CumSum. Unlike
// the operators' own kernels, they allocate nothing.
std::optional<Offer> ConsiderIndexKernel(const Op& op, const Operands& operands);

}  // namespace ortlite
