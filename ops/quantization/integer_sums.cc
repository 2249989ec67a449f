#include "ops/quantization/integer_sums.h"

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/layout.h"
#include "ops/math/matmul.h"
#include "ops/tensor/cast.h"

namespace ortlite {
namespace {

// In float64, which sums bytes exactly. The zero points are taken to have `zero_shape`, which broadcasts to the data.
Tensor Centred(const Inputs& inputs, int data, int zero, const Shape& zero_shape) {
  Tensor centred = CastTensor(inputs[data], DType::kFloat64);
  if (!inputs.has(zero)) return centred;
  const std::vector<double> zeros = Widen<double>(inputs[zero]);
  const Strides strides = BroadcastStrides(zero_shape, centred.shape());
  int64_t position = 0;
  for (double& value : centred.values<double>()) {
    value -= zeros[zeros.size() == 1 ? 0 : OffsetAt(position++, centred.shape(), strides)];
  }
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
  const auto shape_of = [&](int zero) { return inputs.has(zero) ? inputs[zero].shape() : Shape(); };
  Shape by_channel = shape_of(kWeightsZero);
  if (conv_ != nullptr) by_channel.resize(inputs[kWeights].rank(), 1);
  const Tensor data = Centred(inputs, kData, kDataZero, shape_of(kDataZero));
  const Tensor weights = Centred(inputs, kWeights, kWeightsZero, by_channel);
  const Inputs wide({&data, &weights});
  Tensor sums = UninitializedTensor(DType::kFloat64, outputs[0].shape());
  conv_ != nullptr ? conv_->Compute(wide, {&sums, 1}, context) : MatMulOp().Compute(wide, {&sums, 1}, context);
  Narrow<int64_t>(CastTensor(sums, DType::kInt64).values<int64_t>(), outputs[0]);
}

}  // namespace ortlite
