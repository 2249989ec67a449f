#pragma once

#include <cstdint>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// The base of TopK. Inputs: data, k. The results are sorted whatever `sorted` says. Of equal elements, the earlier
// comes first; NaNs are equal, and above all numbers.
class RankingOp : public TensorOp {
 public:
  explicit RankingOp(const NodeDef& node) : axis_(node.GetInt("axis", -1)), largest_(node.GetBool("largest", true)) {}

  int Axis(int rank) const { return NormalizeAxis(axis_, rank); }
  bool largest() const { return largest_; }

  bool IsSharp() const final { return true; }

 private:
  int64_t axis_;
  bool largest_;
};

}  // namespace ortlite
