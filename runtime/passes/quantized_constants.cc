#include "runtime/passes/quantized_constants.h"

#include <memory>

#include "core/graph/op_cast.h"
#include "core/system/interruption.h"
#include "core/tensor/convert.h"
#include "ops/quantization/quantized_weight.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/gather.h"

namespace ortlite {

bool IsDequantization(const Op& op) {
  const auto* conversion = As<QuantizationOp>(op);
  return conversion != nullptr && conversion->direction() == QuantizationOp::Direction::kDequantize;
}

std::optional<Tensor> FoldQuantized(const Op& op, const Inputs& inputs, const TensorType& type) {
  if (const auto* cast = As<CastOp>(op); cast != nullptr && cast->to() == DType::kFloat32) {
    const std::shared_ptr<const Weight> weight = WeightOf(inputs[0]);
    return weight != nullptr ? std::optional(weight->AsTensor(DType::kFloat32)) : std::nullopt;
  }
  if (!inputs.has(0) || !inputs.has(1) || !IsConstant(inputs[0]) || !HasElements(inputs[1])) return std::nullopt;
  if (IsDequantization(op) && HasElements(inputs[0]) && (!inputs.has(2) || HasElements(inputs[2]))) {
    const auto weight = std::make_shared<QuantizedWeight>(*As<QuantizationOp>(op), inputs, type.dtype);
    return inputs[0].rank() < 2 ? weight->Elements(type.dtype) : weight->AsTensor();
  }
  if (const auto* levels = As<LevelWeightsOp>(op); levels != nullptr && HasElements(inputs[0]))
    return levels->AsWeight(inputs)->AsTensor();
  const auto* gather = As<GatheringOp>(op);
  const std::shared_ptr<const QuantizedWeight> table = AsQuantized(WeightOf(inputs[0]));
  if (gather == nullptr || !gather->takes_slices() || table == nullptr || ElementCount(type.shape) > inputs[0].size())
    return std::nullopt;
  Tensor slices = UninitializedTensor(type.dtype, type.shape);
  CountWork(slices.size());
  table->Gather(gather->Axis(inputs), Widen<int64_t>(inputs[1]), slices);
  return slices;
}

}  // namespace ortlite
