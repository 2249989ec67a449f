#pragma once

#include "core/op.h"

namespace ortlite {

// Runs one of its subgraphs once, so that may be given the captured values that nothing needs afterwards.
class BranchingOp : public DynamicOp {};

}  // namespace ortlite
