#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// Resize of types other than float32.
Consideration ConsiderResizeElements;

}  // namespace ortlite::cpu
