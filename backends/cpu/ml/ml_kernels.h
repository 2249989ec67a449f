#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderForest;
Consideration ConsiderSquaredDistances;

}  // namespace ortlite::cpu
