#pragma once

#include <cstdint>

#include "ops/nn/conv.h"

namespace ortlite {

// The base of DeformConv. Inputs: data, weights, offsets [N, offset groups * taps * spatial rank, outputs...], the
// optional bias, and the optional mask [N, offset groups * taps, outputs...].
class DeformingOp : public TensorOp {
 public:
  enum Input : uint8_t { kData, kWeights, kOffsets, kBias, kMask };

  explicit DeformingOp(NodeDef& node) : conv_(node), offset_groups_(node.GetInt("offset_group", 1)) {
    if (offset_groups_ < 1) Invalid("offset_group is {}, but must be positive", offset_groups_);
  }

  int64_t offset_groups() const { return offset_groups_; }

  ConvGeometry Geometry(const Inputs& inputs) const {
    return conv_.Geometry(Inputs({&inputs[kData], &inputs[kWeights], inputs.has(kBias) ? &inputs[kBias] : nullptr}));
  }

 private:
  ConvOp conv_;
  int64_t offset_groups_;
};

}  // namespace ortlite
