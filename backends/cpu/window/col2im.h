#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderCol2Im;

}  // namespace ortlite::cpu
