#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderScatterSlices;

}  // namespace ortlite::cpu
