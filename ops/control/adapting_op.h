#pragma once

#include "core/graph/graph.h"
#include "ops/control/flow.h"

namespace ortlite {

// An operator that moves some of its work into its subgraphs, where that is planned and placed like any other.
class AdaptingOp : public FlowOp {
 public:
  // What the importer puts in the place of `node`, whose operator this is.
  virtual Node Adapted(const Node& node) const = 0;
};

}  // namespace ortlite
