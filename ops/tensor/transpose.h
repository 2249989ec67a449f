#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

class TransposeOp final : public ViewOp {
 public:
  explicit TransposeOp(NodeDef& node);

  // For each axis of the output, the axis of the input.
  std::vector<int> Permutation(int rank) const;

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int output,
                             const Shape& shape) const override;

 private:
  std::vector<int64_t> permutation_;
};

}  // namespace ortlite
