// Element-wise nodes as programs, and chains of them as one.
#pragma once

#include "runtime/passes/graph_editor.h"

namespace ortlite {

// A plain element-wise node as a ProgramOp of one instruction, if it can be one; else the node itself.
const TypedNode& WrappedInProgram(const TypedNode& node, TypedGraph& graph);

// Rules. The first makes only programs of one input, which other nodes can take as activations.
void GroupActivations(GraphEditor& editor, const TypedNode& node);
void GroupElementwise(GraphEditor& editor, const TypedNode& node);

// Joins what those leave apart into a TypedProgramOp: casts, other types and the rare functions.
void GroupMixedTypes(GraphEditor& editor, const TypedNode& node);

}  // namespace ortlite
