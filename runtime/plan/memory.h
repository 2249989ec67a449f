#pragma once

#include <cstdint>

#include "runtime/plan/plan.h"

namespace ortlite {

// Gives each arena buffer an offset, so that those alive at one step are at least 2 * `guard_bytes` apart, and sets
// plan.arena_bytes and plan.least_arena_bytes.
void PlanMemory(Plan& plan, int backend_count, int64_t guard_bytes);

}  // namespace ortlite
