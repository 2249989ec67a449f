// Copies whose rows are too short or too scattered for the copy engine: a few channels that are interleaved, parted,
// reversed or repeated, and the narrow parts of a Concat or Split.
#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// Null for a copy that is small, or has no long axis near its innermost.
std::unique_ptr<Kernel> PrepareNarrowCopy(const Cpu& cpu, const Operands& operands);

}  // namespace ortlite::cpu
