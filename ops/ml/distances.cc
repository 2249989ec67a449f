#include "ops/ml/distances.h"

#include "core/system/interruption.h"

namespace ortlite {

const OpPointer& SquaredDistancesOp::Instance() {
  static const OpPointer op = std::make_shared<SquaredDistancesOp>();
  return op;
}

std::vector<TensorType> SquaredDistancesOp::Infer(const Inputs& inputs) const {
  const Shape& rows = inputs.Ranked(0, "the rows", 2).shape();
  const Shape& points = inputs.Ranked(1, "the points", 2).shape();
  inputs.Typed(0, "the rows", {DType::kFloat32});
  inputs.RequireSameType(0, 2);
  if (rows[1] != points[1]) Invalid("rows of {} features have no distance to points of {}", rows[1], points[1]);
  return {{DType::kFloat32, {rows[0], points[0]}}};
}

void SquaredDistancesOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const int64_t width = inputs[0].shape()[1];
  const std::span<const float> rows = inputs[0].values<float>();
  const std::span<const float> points = inputs[1].values<float>();
  float* result = outputs[0].values<float>().data();
  for (int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
    CountWork(4 * inputs[1].size());
    for (int64_t point = 0; point < inputs[1].shape()[0]; ++point) {
      double sum = 0;
      for (int64_t column = 0; column < width; ++column) {
        const double difference = double{rows[row * width + column]} - points[point * width + column];
        sum += difference * difference;
      }
      *result++ = static_cast<float>(sum);
    }
  }
}

}  // namespace ortlite
