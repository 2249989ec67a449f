#pragma once

#include <optional>

#include "ops/ml/forest.h"

namespace ortlite::cpu {

// The older operators cannot test for membership in a set, so converters write a chain of tests for equality, each with
// the same subtree or a copy of it. This gives a forest with one split for each chain, or nothing if there is no chain.
// Splits that are no longer reached stay in it.
std::optional<Forest> WithMergedSets(const Forest& forest);

}  // namespace ortlite::cpu
