#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderRotation;

}  // namespace ortlite::cpu
