#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// The first half of MatMulNBits: it gives the weights as float32 [N, K]. Inputs: the packed weights
// [N, blocks, bytes], the scales [N, blocks], the optional zero points (floats like the scales, or packed with each row
// starting a new byte), and optionally the block of each k. Exporters write any of them flat, so only their sizes
// count.
class UnpackWeightsOp : public TensorOp {
 public:
  virtual int bits() const = 0;
  virtual int64_t block_size() const = 0;

  // [N, blocks]
  virtual std::vector<float> ZeroPoints(const Inputs& inputs) const = 0;
};

}  // namespace ortlite
