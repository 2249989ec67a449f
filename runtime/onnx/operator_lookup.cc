#include "runtime/onnx/operator_lookup.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/error.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
using OperatorName = std::pair<std::string_view, std::string_view>;  // Domain and type.
using NodesByOperator = std::map<OperatorName, std::vector<const proto::NodeProto*>>;

constexpr size_t kNodesNamedPerOperator = 5;

NodesByOperator FindUnsupported(const proto::GraphProto& graph, const FunctionTable& functions) {
  NodesByOperator unsupported;
  std::unordered_set<const proto::FunctionProto*> seen;
  std::vector<const Nodes*> pending = {&graph.node()};
  const auto add_subgraphs = [&](const auto& attributes) {
    for (const proto::AttributeProto& attribute : attributes) {
      if (attribute.has_g()) pending.push_back(&attribute.g().node());
    }
  };
  while (!pending.empty()) {
    const Nodes& nodes = *pending.back();
    pending.pop_back();
    for (const proto::NodeProto& node : nodes) {
      add_subgraphs(node.attribute());
      const proto::FunctionProto* function = functions.Find(node);
      if (function == nullptr) {
        if (!functions.IsRegistered(node))
          unsupported[{CanonicalDomain(node.domain()), node.op_type()}].push_back(&node);
      } else if (seen.insert(function).second) {
        pending.push_back(&function->node());
        add_subgraphs(function->attribute_proto());
      }
    }
  }
  return unsupported;
}

std::string_view Remedy(const OperatorName& name) {
  const auto& [domain, type] = name;
  if (type == "PythonOp" || type == "ATen" || domain == "prim" || domain == "aten" || domain == "org.pytorch.aten") {
    return "A failed PyTorch export left this behind. Export again with torch.onnx.export(..., dynamo=True).";
  }
  if (domain == "ai.onnx.training" || domain == "ai.onnx.preview.training") {
    return "Training operators are not supported. Export the model for inference.";
  }
  if (domain.empty() && (type == "ImageDecoder" || type == "RegexFullMatch")) {
    return "It is in the optional library ortlite_extras, which this program has not registered.";
  }
  const bool compiled = domain == kMicrosoftDomain && (type == "EPContext" || type == "Snpe");
  if (domain == "com.microsoft.nchwc" || domain == "com.ms.internal.nhwc" || compiled) {
    return "onnxruntime saved this model optimized for one processor. Use the original model.";
  }
  return {};
}

std::string ListNodes(const std::vector<const proto::NodeProto*>& nodes) {
  std::string text = nodes.size() == 1 ? "node " : fmt::format("{} nodes: ", nodes.size());
  const size_t named = std::min(nodes.size(), kNodesNamedPerOperator);
  for (size_t index = 0; index < named; ++index) {
    const proto::NodeProto& node = *nodes[index];
    if (index > 0) text += ", ";
    text += Quoted(node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
  }
  if (named < nodes.size()) text += fmt::format(" and {} more", nodes.size() - named);
  return text;
}

// Whether the function only spells out a built-in operator. An overload has a meaning of its own, and so has a function
// whose name no operator had yet at the model's opset.
bool IsBuiltIn(const proto::FunctionProto& function, const proto::ModelProto& model) {
  const OpSchema* schema = Registry::Global().Find(CanonicalDomain(function.domain()), function.name());
  if (schema == nullptr || !function.overload().empty()) return false;
  return std::ranges::none_of(model.opset_import(), [&](const proto::OperatorSetIdProto& import) {
    return CanonicalDomain(import.domain()) == schema->domain && import.version() < schema->since;
  });
}

}  // namespace

FunctionTable::FunctionTable(const proto::ModelProto& model, const CustomOperators& custom) : custom_(custom) {
  for (const proto::FunctionProto& function : model.functions()) {
    const auto [place, added] =
        functions_.try_emplace({CanonicalDomain(function.domain()), function.name(), function.overload()}, &function);
    if (!added && place->second->SerializeAsString() != function.SerializeAsString()) {
      Invalid("the model has two different functions {} in domain {}", Quoted(function.name()),
              Quoted(function.domain()));
    }
  }
  std::erase_if(functions_, [&](const auto& entry) { return IsBuiltIn(*entry.second, model); });
}

bool FunctionTable::IsRegistered(const proto::NodeProto& node) const {
  const std::string_view domain = CanonicalDomain(node.domain());
  return Registry::Global().Find(domain, node.op_type()) != nullptr || custom_.Has(domain, node.op_type());
}

const proto::FunctionProto* FunctionTable::Find(const proto::NodeProto& node) const {
  const auto found = functions_.find({CanonicalDomain(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() || custom_.Has(CanonicalDomain(node.domain()), node.op_type()) ? nullptr
                                                                                                  : found->second;
}

void RequireSupportedOperators(const proto::GraphProto& graph, const FunctionTable& functions) {
  const NodesByOperator unsupported = FindUnsupported(graph, functions);
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [name, nodes] : unsupported) {
    list += fmt::format("\n  {}{}{} ({})", Printable(name.first),
                        name.first.empty() ? "" : "::", Printable(name.second), ListNodes(nodes));
    if (const std::string_view remedy = Remedy(name); !remedy.empty()) list += fmt::format("\n    {}", remedy);
  }
  Unsupported("the model uses {} unsupported operator{}:{}", unsupported.size(), unsupported.size() == 1 ? "" : "s",
              list);
}

}  // namespace ortlite
