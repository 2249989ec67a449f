// The vector routine for squared distances.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// Points lie in panels of this many, each [features, kPanelPoints]. The last panel is padded.
inline constexpr int64_t kPanelPoints = 4 * kMostLanes;

// distances[point] = sum over the features of (row[feature] - panel[feature][point])^2, for the first `count` points.
using SquaredDistances = void(const float* row, int64_t features, const float* panel, int64_t count, float* distances);

SquaredDistances* SquaredDistancesFor(Isa isa);

}  // namespace ortlite::cpu
