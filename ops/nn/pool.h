#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/op.h"
#include "ops/nn/window.h"

namespace ortlite {

// No ONNX operator is a kSum, but a large average is made of them.
enum class Pooling : uint8_t { kMax, kAverage, kLp, kSum };

// A maximum is NaN if its window holds one, and the lowest finite value if the window is all padding.
// Infer gives MaxPool's indices as a second output only if the node names it.
class PoolOp final : public TensorOp {
 public:
  PoolOp(NodeDef& node, Pooling pooling);

  Pooling pooling() const { return pooling_; }

  // Whether an average divides by the taps in [-pad_begin, input + pad_end) rather than by those in the input.
  bool counts_padding() const { return counts_padding_; }

  bool column_major_indices() const { return column_major_indices_; }
  double power() const { return power_; }

  // What a window that is all padding gives in an output of this type.
  double EmptyResult(DType dtype) const;

  // The same pool for float32 that stands for a 16-bit type, and so must keep within that type's range.
  OpPointer Widened(DType narrow) const;

  Window Geometry(const Inputs& inputs) const;

  bool IsSharp() const override { return wants_indices_; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  Pooling pooling_;
  WindowAttributes window_;
  bool ceil_mode_;
  bool counts_padding_;
  bool wants_indices_;
  bool column_major_indices_;
  double power_;
  DType range_ = DType::kFloat64;
};

}  // namespace ortlite
