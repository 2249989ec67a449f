#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ops/fused/fused_ops.h"

namespace ortlite {

// How bytes stand for floats: (byte - zero) * scale. The scale is positive and of ordinary size.
struct Quantization {
  float scale = 1;
  int zero = 0;
};

// A convolution or matrix product of int8. It takes its exact sums through as many of these
// stages as it has, and its output is int32, float32 or int8 accordingly:
//   1. It adds `sum_bias`.
//   2. It converts to float32, multiplies by `sum_scale` or the input kScale, and applies the epilogue.
//   3. It quantizes by `result`.
//   4. It adds the input kResidual, which then holds bytes of the same type, to what those stand for, and quantizes the
//   total.
class IntegerProductOp final : public EpilogueOp {
 public:
  static constexpr int kDataZero = kResidual + 1;     // Optional; one number.
  static constexpr int kScale = kResidual + 2;        // Optional; one number, or one for each channel.
  static constexpr int kWeightsZero = kResidual + 3;  // Only with `fed_weights`, and optional.

  struct Addition {
    Quantization own;
    Quantization residual;
    Quantization total;
  };

  std::shared_ptr<EpilogueOp> Clone() const override { return std::make_shared<IntegerProductOp>(*this); }

  std::optional<ConvGeometry> geometry;  // Without it, the weights are a matrix...
  int column_axis = 0;                   // ...whose output channels lie along this axis.
  std::vector<int32_t> weight_zeros;     // Each list is empty, or has one number for each channel.
  std::vector<int32_t> sum_bias;
  std::optional<Quantization> result;
  std::optional<Addition> addition;

  // The rest is made only for the CPU.
  bool transposed = false;  // Whether the geometry is a ConvTranspose's.
  // Whether it is a MatMul of any two operands, whose zero points are inputs that broadcast as IntegerSumsOp's do.
  // Otherwise the weights are constant.
  bool fed_weights = false;
  float sum_scale = 1;
};

}  // namespace ortlite
