// Removes copies that a view or a shared buffer makes needless.
#include <algorithm>
#include <utility>

#include "core/tensor/elements.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/pad.h"
#include "runtime/passes/rules.h"

namespace ortlite {
namespace {

void GatherAsSlice(GraphEditor& editor, const TypedNode& node, const GatheringOp& gather) {
  const Tensor& indices = editor.TensorOf(node.inputs[1]);
  const Wire data = editor.WireOf(node.inputs[0]);
  if (!gather.takes_slices() || indices.size() != 1 || !HasElements(indices) || !IsPlain(data.dtype())) return;
  const Inputs inputs = editor.InputsOf(node);
  const int axis = gather.Axis(inputs);
  const int64_t size = data.shape()[axis];
  const int64_t index = inputs.Int(1, "the index");
  if (index < -size || index >= size) return;  // The kernel reports it.
  GraphBuilder& builder = editor.builder();
  const int64_t first = FloorMod(index, size);
  editor.Replace(builder.Reshape(builder.Slice(data, axis, first, first + 1), editor.ShapeOf(node.outputs[0])));
}

void DropEmptyPad(GraphEditor& editor, const TypedNode& node, const PadOp& pad) {
  if (editor.ShapeOf(node.inputs[0]) != editor.ShapeOf(node.outputs[0])) return;
  const auto adds = [](const PadAxis& axis) { return axis.before > 0 || axis.after > 0; };
  if (std::ranges::none_of(pad.Axes(editor.InputsOf(node)), adds)) editor.Replace(editor.WireOf(node.inputs[0]));
}

}  // namespace

void CopyRemover::operator()(GraphEditor& editor, const TypedNode& node) const {
  if (const auto* gather = node.As<GatheringOp>()) return GatherAsSlice(editor, node, *gather);
  if (const auto* pad = node.As<PadOp>()) return DropEmptyPad(editor, node, *pad);
  if (const auto* concat = node.As<ConcatOp>())
    ExtendConcat(editor, node, concat->Axis(editor.TensorOf(node.outputs[0]).rank()));
}

void CopyRemover::ExtendConcat(GraphEditor& editor, const TypedNode& node, int axis) const {
  Joining& latest = joinings_[node.inputs[0]];
  const Joining earlier = std::exchange(latest, {axis, {node.inputs.begin(), node.inputs.end()}, node.outputs[0]});
  const size_t shared = earlier.parts.size();
  if (earlier.axis != axis || shared < 2 || shared >= node.inputs.size() ||
      !std::ranges::equal(earlier.parts, node.inputs.first(shared)))
    return;
  std::vector<Wire> parts = {editor.WireOf(earlier.whole)};
  for (const ValueId part : node.inputs.subspan(shared)) parts.push_back(editor.WireOf(part));
  const Wire whole = editor.builder().AddOp(*node.op, parts)[0];
  latest.whole = whole.id();
  editor.Replace(whole);
}

}  // namespace ortlite
