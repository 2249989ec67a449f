#include "ops/parse_as.h"

#include <string>
#include <utility>

#include "ops/registry.h"

namespace ortlite {

OpPointer ParseAs(const NodeDef& node, std::string_view domain, std::string_view op_type, Attributes attributes,
                  std::initializer_list<int> inputs) {
  NodeDef inner{.domain = std::string(domain),
                .op_type = std::string(op_type),
                .opset = domain.empty() ? kNewestOpset : node.opset,
                .attributes = std::move(attributes),
                .outputs_present = node.outputs_present};
  if (inputs.size() == 0) inner.inputs_present = node.inputs_present;
  for (const int input : inputs) inner.inputs_present.push_back(node.HasInput(input));
  return Registry::Global().Find(domain, op_type)->parse(inner);
}

}  // namespace ortlite
