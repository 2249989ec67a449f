// The products that the packed float32 GEMM does not suit.
#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// These two are asked ahead of ConsiderMatMul, which takes any float32 product.
Consideration ConsiderTinyMatMul;
Consideration ConsiderThinMatMul;

Consideration ConsiderTypedMatMul;

// The matrices of a product's first two inputs and its output, and then of any `others`, which have the output's shape.
inline LoopNest BatchesOf(const Operands& operands, std::vector<Strides> others = {}) {
  const Shape batch(operands.outputs[0].shape().begin(), operands.outputs[0].shape().end() - 2);
  std::vector<Strides> strides;
  for (const Operand* operand : {&operands.inputs[0], &operands.inputs[1], &operands.outputs[0]})
    strides.push_back(
        BroadcastStrides({operand->shape().begin(), operand->shape().end() - 2}, operand->strides, batch));
  std::ranges::move(others, std::back_inserter(strides));
  return Coalesce(batch, RowMajorOrder(static_cast<int>(batch.size())), strides);
}

}  // namespace ortlite::cpu
