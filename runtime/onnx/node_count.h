#pragma once

#include "ortlite/model.h"
#include "runtime/onnx/operator_lookup.h"

namespace ortlite {

// Refuses a graph that nests too deep or would have too many nodes, without inlining anything: functions that each
// call the next one twice expand exponentially. A graph that a call hands to its function counts once here.
void RequireSizeWithin(const Limits& limits, const proto::GraphProto& graph, const FunctionTable& functions);

}  // namespace ortlite
