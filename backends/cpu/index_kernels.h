// Loops for what language models do with tokens and masks: Gather, comparisons of indices, and CumSum.
#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderIndexKernel;

}  // namespace ortlite::cpu
