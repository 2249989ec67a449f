// Refusals of what passes the Limits of a model. Each names the limit and how to raise it.
#pragma once

#include <cstdint>

#include "ortlite/model.h"

namespace ortlite {

// Subgraphs and calls are walked by recursion, so the stack bounds how far their limit may be raised.
inline constexpr int kHighestNestingLimit = 256;
inline constexpr int kHighestRankLimit = 1024;

// Throws if a limit is itself out of range.
void CheckLimits(const Limits& limits);

void RequireRankWithin(const Limits& limits, int64_t rank);
void RequireNestingWithin(const Limits& limits, int depth);
void RequireNodesWithin(const Limits& limits, int64_t nodes);

}  // namespace ortlite
