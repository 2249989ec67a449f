#pragma once

#include "runtime/plan/plan.h"

namespace ortlite {

// Gives each node to the first backend that takes it, chooses the layouts, adds the copies that those need, and
// prepares the kernels. Arena offsets are left to PlanMemory.
Plan PlaceSegment(Segment& segment, PlanningContext& context);

}  // namespace ortlite
