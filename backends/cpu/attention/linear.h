#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

Consideration ConsiderLinearAttention;

}  // namespace ortlite::cpu
