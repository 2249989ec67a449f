#pragma once

#include <cstdint>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// The base of Gather and GatherElements. Inputs: data, indices.
class GatheringOp : public TensorOp {
 public:
  GatheringOp(const NodeDef& node, bool takes_slices) : axis_(node.GetInt("axis", 0)), takes_slices_(takes_slices) {}

  int Axis(const Inputs& inputs) const { return NormalizeAxis(axis_, inputs[0].rank()); }

  // Whether an index stands for a whole slice, as in Gather, or for one element.
  bool takes_slices() const { return takes_slices_; }

 private:
  int64_t axis_;
  bool takes_slices_;
};

}  // namespace ortlite
