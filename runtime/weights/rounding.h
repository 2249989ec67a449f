// Which weights are rounded to bfloat16 as they are read, where products on the CPU have that precision.
#pragma once

#include <set>

#include "core/graph/graph.h"
#include "runtime/onnx/stored_tensor.h"

namespace ortlite {

// Their bits are lost, so these are only weights that no plan would multiply by in float32. Any other is held as usual,
// and a kernel that wants it in pairs makes a form of it.
class WeightRounding {
 public:
  explicit WeightRounding(const Graph& main) { AddExactConstants(main, false); }

  // For a constant that products want as panels, with their columns along `axis`.
  bool Rounds(const Tensor& weight, int axis) const;

 private:
  void AddExactConstants(const Graph& graph, bool exact_outputs);

  std::set<ConstantIdentity> exact_;  // The large constants that exact nodes read.
};

}  // namespace ortlite
