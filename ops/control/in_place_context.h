#pragma once

#include <span>
#include <vector>

#include "ops/control/flow.h"

namespace ortlite {

// The executor's FlowContext is one of these.
class InPlaceContext : public FlowContext {
 public:
  // RunSubgraph for caches of a fixed capacity. Each tensor among `targets` is also one of the inputs, and belongs to
  // the operator alone. The output at its position must have its type, and is written over it if a kernel can do that.
  // After a failure they hold anything.
  virtual std::vector<Value> RunSubgraphInPlace(int index, std::vector<Value> inputs,
                                                std::span<const Value> targets) = 0;
};

}  // namespace ortlite
