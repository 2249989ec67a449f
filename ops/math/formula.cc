#include "ops/math/formula.h"

#include <memory>

#include "ops/math/runs.h"

namespace ortlite {
namespace {

template <typename Wide>
void Apply(const ElementwiseOp& op, Formula::Row<Wide> row, const Inputs& inputs, Tensor& output) {
  const bool binary = inputs.has(1);
  RunBuffer<Wide> first;
  RunBuffer<Wide> second;
  ForEachRun(output.shape(), {inputs[0].shape(), binary ? inputs[1].shape() : Shape()}, [&](const Run& run) {
    const std::span<Wide> x = first.Load(inputs[0], run, 0);
    row(x, binary ? second.Load(inputs[1], run, 1) : x, op.alpha(), op.beta());
    Narrow<Wide>(x, output, run.first);
  });
}

}  // namespace

std::vector<TensorType> FormulaOp::Infer(const Inputs& inputs) const {
  inputs.RequireSameType(0, inputs.size());
  const Tensor& x = inputs[0];
  return {{formula_.gives_bool ? DType::kBool : x.dtype(),
           inputs.has(1) ? BroadcastShapes(x.shape(), inputs[1].shape()) : x.shape()}};
}

void FormulaOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const DType dtype = inputs[0].dtype();
  if (formula_.on_signed != nullptr && kSignedTypes.Has(dtype)) {
    Apply(*this, formula_.on_signed, inputs, outputs[0]);
  } else if (formula_.on_unsigned != nullptr && (kIntegerTypes | kBoolType).Has(dtype)) {
    Apply(*this, formula_.on_unsigned, inputs, outputs[0]);
  } else {
    Apply(*this, formula_.on_real, inputs, outputs[0]);
  }
}

OpPointer MakeFormulaOp(Function function, const Formula& formula, float alpha, float beta) {
  return std::make_shared<FormulaOp>(function, formula, alpha, beta);
}

}  // namespace ortlite
