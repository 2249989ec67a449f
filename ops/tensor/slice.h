#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// The elements start, start + step, ... of one axis. The step is 1 where the count is below 2.
struct SliceAxis {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// Inputs: data, starts, ends, the optional axes, the optional steps.
class SliceOp final : public ViewOp {
 public:
  explicit SliceOp(NodeDef& node);

  // One for each axis of the data.
  static std::vector<SliceAxis> Axes(const Inputs& inputs);

  bool ReadsValue(int input) const override { return input > 0; }
  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int output,
                             const Shape& shape) const override;
  std::string_view Caveat(const Inputs& inputs) const override;
};

// Throws unless `sizes` cut an axis of `size` into parts.
void CheckSplit(const std::vector<int64_t>& sizes, int64_t size);

// `parts` sizes of `chunk`, or of whatever is left of `size`.
std::vector<int64_t> ChunkSizes(int64_t size, int64_t chunk, int64_t parts);

}  // namespace ortlite
