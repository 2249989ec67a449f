#pragma once

#include "runtime/plan/plan.h"

namespace ortlite {

// Gives each node to the first backend that takes it, chooses the layouts and the places of the results, adds the
// copies that those need, and prepares the kernels. Arena offsets are left to PlanMemory.
Plan PlaceSegment(const AnalyzedGraph& source, Segment& segment, OutputPlace output_place, PlanningContext& context);

}  // namespace ortlite
