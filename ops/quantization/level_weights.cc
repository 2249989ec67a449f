#include "ops/quantization/level_weights.h"

#include <utility>

#include "ops/quantization/quantized_weight.h"

namespace ortlite {

LevelWeightsOp::LevelWeightsOp(const Levels& levels, Shape shape, int64_t block_size)
    : levels_(&levels), shape_(std::move(shape)), block_size_(block_size) {}

std::shared_ptr<const QuantizedWeight> LevelWeightsOp::AsWeight(const Inputs& inputs) const {
  const Tensor codes = Tensor::Borrow(DType::kUint4, shape_, inputs[0].data(), Device::kCpu, inputs[0].owner());
  return std::make_shared<QuantizedWeight>(*levels_, codes, inputs[1], block_size_);
}

bool LevelWeightsOp::Equals(const Op& other) const {
  const auto* like = As<LevelWeightsOp>(other);
  return like != nullptr && like->levels_ == levels_ && like->shape_ == shape_ && like->block_size_ == block_size_;
}

std::vector<TensorType> LevelWeightsOp::Infer(const Inputs& /*inputs*/) const { return {{DType::kFloat32, shape_}}; }

void LevelWeightsOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  AsWeight(inputs)->Read(0, outputs[0].size(), outputs[0], 0);
}

}  // namespace ortlite
