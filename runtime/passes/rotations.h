#pragma once

#include "runtime/passes/graph_editor.h"

namespace ortlite {

// The four products, the two sums and the Concat of a rotary embedding become a RotationOp.
void FuseRotation(GraphEditor& editor, const TypedNode& node);

}  // namespace ortlite
