#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// Gather and GatherND.
Consideration ConsiderGatherSlices;

}  // namespace ortlite::cpu
