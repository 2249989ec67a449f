// A maximum or an average over a box is one along each of its axes in turn.
#include <algorithm>

#include "ops/nn/pool.h"
#include "runtime/passes/rules.h"

namespace ortlite {

void SeparatePool(GraphEditor& editor, const TypedNode& node) {
  const auto* pool = node.As<PoolOp>();
  if (pool == nullptr || pool->pooling() == Pooling::kLp || node.outputs.size() > 1 ||
      editor.TensorOf(node.inputs[0]).dtype() != DType::kFloat32) {
    return;
  }
  // An average of averages rounds once for each axis.
  if (pool->pooling() == Pooling::kAverage && node.source->exact) return;
  const Window window = pool->Geometry(editor.InputsOf(node));
  constexpr double kTapsForAPass = 4;
  double together = 1;
  double apart = 0;
  for (const WindowAxis& axis : window) {
    // Each window must hold some of the input, since one of padding alone has a value of its own.
    if (axis.stride > 1 || axis.dilation > 1 || axis.input == 0 ||
        std::max(axis.pad_begin, axis.pad_end) >= axis.kernel)
      return;
    together *= static_cast<double>(axis.kernel);
    apart += static_cast<double>(axis.kernel) + kTapsForAPass;
  }
  if (together <= apart) return;

  const size_t rank = window.size();
  const bool averages = pool->pooling() == Pooling::kAverage;
  Wire x = editor.WireOf(node.inputs[0]);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (window[axis].kernel == 1) continue;
    Ints kernel(rank, 1);
    Ints pads(2 * rank, 0);
    kernel[axis] = window[axis].kernel;
    pads[axis] = window[axis].pad_begin;
    pads[rank + axis] = window[axis].pad_end;
    Attributes attributes = {{"kernel_shape", kernel}, {"pads", pads}};
    if (averages) attributes.emplace_back("count_include_pad", pool->counts_padding() ? 1 : 0);
    x = editor.builder().Add(averages ? "AveragePool" : "MaxPool", {x}, attributes);
  }
  editor.Replace(x);
}

}  // namespace ortlite
