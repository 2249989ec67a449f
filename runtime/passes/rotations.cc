#include "runtime/passes/rotations.h"

#include <memory>
#include <utility>

#include "ops/fused/rotation.h"
#include "ops/tensor/concat.h"

namespace ortlite {

void FuseRotation(GraphEditor& editor, const TypedNode& node) {
  const auto* concat = node.As<ConcatOp>();
  if (concat == nullptr || node.inputs.size() != 2 || editor.DTypeOf(node.outputs[0]) != DType::kFloat32) return;
  const auto is_only = [&](ValueId value, Function function) {
    return value != kNoValue && editor.Is(value, function) && editor.HasOneUser(value) &&
           editor.Producer(value)->inputs.size() == 2;
  };
  // The factors of one term of a sum, or nothing.
  const auto factors = [&](ValueId sum, int term) {
    const ValueId product = editor.InputOf(sum, term);
    return is_only(product, Function::kMul) ? std::pair(editor.InputOf(product, 0), editor.InputOf(product, 1))
                                            : std::pair(kNoValue, kNoValue);
  };
  const ValueId new_x = node.inputs[0];
  const ValueId new_y = node.inputs[1];
  if (!is_only(new_x, Function::kSub) || !is_only(new_y, Function::kAdd)) return;
  const auto [x, cosine] = factors(new_x, 0);
  const auto [y, sine] = factors(new_x, 1);
  if (x == kNoValue || y == kNoValue) return;
  const int x_term = factors(new_y, 0).first == x ? 0 : 1;
  if (factors(new_y, x_term) != std::pair(x, sine) || factors(new_y, 1 - x_term) != std::pair(y, cosine)) return;
  if (!editor.HaveOneType(x, y) || !editor.HaveOneType(x, new_x)) return;
  auto rotation = std::make_shared<RotationOp>();
  rotation->axis = concat->Axis(editor.RankOf(new_x));
  editor.Fuse(std::move(rotation), {x, y, cosine, sine});
}

}  // namespace ortlite
