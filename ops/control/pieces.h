// Cutting tensors apart and putting them together, outside any plan. Without a FlowContext they lie on the host.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/node_def.h"
#include "ops/control/flow.h"

namespace ortlite {

// For `lists` of `count` tensors each, apart from their elements: many tiny or empty ones take memory too.
void RequireRoomForPieces(int64_t count, int64_t lists);

// Copies of [first, first + count) of `axis`, and of one slice without that axis. The caller has checked the positions.
Tensor CopyRange(const Tensor& tensor, int axis, int64_t first, int64_t count);
Tensor CopySlice(const Tensor& tensor, int axis, int64_t index);

// The same for a tensor that may lie on a device, where the slice then stays.
Tensor CopySlice(const Tensor& tensor, int axis, int64_t index, FlowContext& context);

// Joins one or more tensors along an axis of theirs, or along a new one.
Tensor Concatenate(const std::vector<Tensor>& pieces, int64_t axis, OpContext& context);
Tensor Stack(std::vector<Tensor> pieces, int64_t axis, OpContext& context);

// Stacks what a body gave for one output in each iteration. If it never ran, only the declaration tells the type and
// the shape, whose open sizes are then 0. If any piece lies on a device, so does the result.
Tensor StackIterations(std::vector<Tensor> pieces, int64_t axis, const ValueInfo& declared, FlowContext& context);

// The one integer or bool in `value`, which messages call `what`.
int64_t IntegerIn(const Value& value, std::string_view what);

// The graph attribute `name`, after checking how many inputs and outputs it has.
SubgraphInfo CheckedGraph(const NodeDef& node, std::string_view name, int inputs, int outputs);

}  // namespace ortlite
