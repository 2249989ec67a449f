#include "ops/quantization/integer_sums.h"

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/math/matmul.h"
#include "ops/tensor/cast.h"

namespace ortlite {
namespace {

// In float64, which sums bytes exactly. Each zero point holds for `run` elements in turn.
Tensor Centred(const Inputs& inputs, int data, int zero, int64_t run) {
  Tensor centred = CastTensor(inputs[data], DType::kFloat64);
  if (!inputs.has(zero)) return centred;
  const std::vector<double> zeros = Widen<double>(inputs[zero]);
  int64_t position = 0;
  for (double& value : centred.values<double>()) value -= zeros[position++ / run % std::ssize(zeros)];
  return centred;
}

}  // namespace

std::vector<TensorType> IntegerSumsOp::Infer(const Inputs& inputs) const {
  const Tensor data = Placeholder(DType::kFloat64, inputs[kData].shape());
  const Tensor weights = Placeholder(DType::kFloat64, inputs[kWeights].shape());
  const Inputs wide({&data, &weights});
  return {{DType::kInt32, (conv_ != nullptr ? conv_->Infer(wide) : MatMulOp().Infer(wide))[0].shape}};
}

void IntegerSumsOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const Tensor& filters = inputs[kWeights];
  const Tensor data = Centred(inputs, kData, kDataZero, 1);
  const Tensor weights =
      Centred(inputs, kWeights, kWeightsZero, conv_ != nullptr ? ElementCount(filters.shape(), 1, filters.rank()) : 1);
  const Inputs wide({&data, &weights});
  Tensor sums = UninitializedTensor(DType::kFloat64, outputs[0].shape());
  conv_ != nullptr ? conv_->Compute(wide, {&sums, 1}, context) : MatMulOp().Compute(wide, {&sums, 1}, context);
  Narrow<int64_t>(CastTensor(sums, DType::kInt64).values<int64_t>(), outputs[0]);
}

}  // namespace ortlite
