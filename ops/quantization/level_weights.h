// Weights of 4 bits whose codes are not evenly spaced, but choose among 16 levels.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/graph/comparable_op.h"

namespace ortlite {

class QuantizedWeight;

struct Levels {
  std::array<float, 16> values;
  bool high_first = false;  // Whether the first of a byte's two codes is in its high bits.
};

// Gives float32 weights of `shape`, which has two axes. Inputs: the codes as uint8, without gaps between rows, and the
// float32 scales [rows, blocks]. Whoever adds it has checked their sizes.
//   weight[row][k] = levels.values[code[row][k]] * scale[row][k / block_size]
class LevelWeightsOp final : public ComparableOp {
 public:
  // `levels` is static.
  LevelWeightsOp(const Levels& levels, Shape shape, int64_t block_size);

  // For inputs that have elements, which it shares.
  std::shared_ptr<const QuantizedWeight> AsWeight(const Inputs& inputs) const;

  // Quantized weights are meant to stay small. Of constants, the planner makes a QuantizedWeight instead.
  bool Foldable() const override { return false; }

  bool Equals(const Op& other) const override;
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  const Levels* levels_;
  Shape shape_;
  int64_t block_size_;
};

}  // namespace ortlite
