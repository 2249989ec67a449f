#include "ops/fused/fused_ops.h"
#include "ops/math/softmax.h"
#include "runtime/passes/rules.h"

#include <utility>

namespace ortlite {
namespace {

using enum Function;

// Looks through a multiplication or division by a constant that nothing else needs, and collects it in `scale`.
ValueId UnscaledOnce(const GraphEditor& editor, ValueId value, float& scale) {
  const bool divides = editor.Is(value, kDiv);
  if (!editor.HasOneUser(value) || !(divides || editor.Is(value, kMul))) return value;
  for (int side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<double> constant = editor.ScalarOf(editor.InputOf(value, side));
    const ValueId other = editor.InputOf(value, 1 - side);
    if (!constant || editor.ShapeOf(other) != editor.ShapeOf(value)) continue;
    scale = static_cast<float>(divides ? scale / *constant : scale * *constant);
    return other;
  }
  return value;
}

ValueId Unscaled(const GraphEditor& editor, ValueId value, float& scale) {
  for (ValueId earlier = kNoValue; value != earlier;)
    earlier = std::exchange(value, UnscaledOnce(editor, value, scale));
  return value;
}

// p, if the value is Where(IsNaN(p), 0, p).
ValueId BeforeNanGuard(const GraphEditor& editor, ValueId value) {
  if (!editor.Is(value, kWhere) || editor.ScalarOf(editor.InputOf(value, 1)) != 0.0) return kNoValue;
  const ValueId test = editor.InputOf(value, 0);
  const ValueId weights = editor.InputOf(value, 2);
  const bool guards =
      editor.Is(test, kIsNan) && editor.InputOf(test) == weights && editor.ShapeOf(weights) == editor.ShapeOf(value);
  return guards ? weights : kNoValue;
}

}  // namespace

void FuseAttention(GraphEditor& editor, const TypedNode& node) {
  if (node.As<FusedMatMulOp>() == nullptr || !editor.HasOneUser(node.inputs[0])) return;
  const ValueId guarded = BeforeNanGuard(editor, node.inputs[0]);
  const ValueId weights = guarded == kNoValue ? node.inputs[0] : guarded;
  const auto* softmax = editor.OpOf<SoftmaxOp>(weights);
  if (softmax == nullptr || softmax->logarithm() || softmax->axis() != editor.TensorOf(weights).rank() - 1) return;

  const ValueId masked = editor.InputOf(weights);
  std::vector<std::pair<ValueId, ValueId>> readings = {{masked, kNoValue}};  // Scores and mask.
  if (editor.Is(masked, kAdd) && editor.HasOneUser(masked)) {
    readings = {{editor.InputOf(masked, 0), editor.InputOf(masked, 1)},
                {editor.InputOf(masked, 1), editor.InputOf(masked, 0)}};
  }
  for (const auto& [scores, mask] : readings) {
    auto attention = std::make_shared<AttentionOp>();
    attention->zeroes_nan = guarded != kNoValue;
    const ValueId product = Unscaled(editor, scores, attention->scale);
    if (editor.OpOf<FusedMatMulOp>(product) == nullptr || !editor.HasOneUser(product) || scores == mask) continue;
    if (editor.ShapeOf(product) != editor.ShapeOf(weights)) continue;
    const ValueId queries = Unscaled(editor, editor.InputOf(product, 0), attention->scale);
    const ValueId keys = Unscaled(editor, editor.InputOf(product, 1), attention->scale);
    return editor.Fuse(attention, {queries, keys, node.inputs[1], mask});
  }
}

}  // namespace ortlite
