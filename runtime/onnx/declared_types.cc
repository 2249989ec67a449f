#include "runtime/onnx/declared_types.h"

#include "runtime/onnx/attributes.h"

namespace ortlite {

void DeclaredTypes::Enter(const proto::GraphProto& graph) {
  auto& types = graphs_.emplace_back();
  for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const proto::ValueInfoProto& value : *list) {
      if (value.type().has_tensor_type()) types.emplace(value.name(), &value.type());
    }
  }
}

ValueInfo DeclaredTypes::Find(const std::string& name) const {
  for (size_t depth = graphs_.size(); depth-- > 0;) {
    const auto found = graphs_[depth].find(name);
    if (found != graphs_[depth].end()) return ToValueInfo(name, *found->second);
  }
  return {.name = name};
}

DescribedNode::Types DeclaredTypes::Of(const proto::NodeProto& node) const {
  DescribedNode::Types types;
  for (const std::string& name : node.input()) types.inputs.push_back(Find(name));
  for (const std::string& name : node.output()) types.outputs.push_back(Find(name));
  return types;
}

}  // namespace ortlite
