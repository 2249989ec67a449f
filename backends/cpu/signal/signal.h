#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderFourier;
Consideration ConsiderNoise;
Consideration ConsiderRange;

}  // namespace ortlite::cpu
