// Element-wise nodes as programs, and chains of them as one.
#pragma once

#include "runtime/passes/graph_editor.h"

namespace ortlite {

// Makes a plain element-wise node a ProgramOp of one instruction, if it can be one.
void WrapInProgram(const Graph& graph, Node& node);

// Rules. The first makes only programs of one input, which other nodes can take as activations.
void GroupActivations(GraphEditor& editor, const Node& node);
void GroupElementwise(GraphEditor& editor, const Node& node);

}  // namespace ortlite
