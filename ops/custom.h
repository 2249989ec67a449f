// Operators that an application supplies.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/graph/graph.h"
#include "core/graph/node_def.h"
#include "ortlite/custom_operator.h"

namespace ortlite {

// Every node that CustomOperator::make_kernel gets is one of these, which tells all that the model says of it.
struct DescribedNode : CustomNode {
  // As the graph declares them, which it need not.
  struct Types {
    std::vector<ValueInfo> inputs;
    std::vector<ValueInfo> outputs;
  };

  Types types;
  std::vector<Tensor> constants;  // Undefined where an input is none. A large one may still lack its elements.
};

// Those of one model.
class CustomOperators {
 public:
  // Throws if one is incomplete, or if two have the same domain and name.
  explicit CustomOperators(std::span<const CustomOperator> operators);

  bool empty() const { return operators_.empty(); }

  // The default domain is "".
  bool Has(std::string_view domain, std::string_view name) const { return operators_.contains({domain, name}); }

  // Like ortlite::MakeNode, for an operator that this Has.
  Node MakeNode(Graph& graph, std::string name, const NodeDef& definition, std::vector<ValueId> inputs,
                std::vector<ValueId> outputs, DescribedNode::Types types = {}) const;

 private:
  std::map<std::pair<std::string_view, std::string_view>, std::shared_ptr<const CustomOperator>> operators_;
};

}  // namespace ortlite
