#include "tools/graph/outline.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "core/function_ref.h"
#include "core/tensor/shape.h"
#include "ops/custom.h"
#include "ops/registry.h"
#include "runtime/onnx/attributes.h"
#include "runtime/onnx/message_file.h"
#include "runtime/onnx/node_order.h"
#include "runtime/onnx/operator_lookup.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

constexpr int kListItemsShown = 12;
constexpr size_t kTextBytesShown = 100;

struct ParsedFile {
  explicit ParsedFile(const std::string& path) : source(std::make_shared<InputFile>(path)) {
    source.Parse(model);
    if (!model.has_graph()) Invalid("{} holds no ONNX graph", Quoted(path));
  }

  MessageFile source;
  proto::ModelProto model;
};

// Subgraphs too. The parser has bounded their depth.
void ForEachNode(const Nodes& nodes, FunctionRef<void(const proto::NodeProto&)> visit) {
  for (const proto::NodeProto& node : nodes) {
    visit(node);
    for (const proto::AttributeProto& attribute : node.attribute()) ForEachNode(attribute.g().node(), visit);
  }
}

std::string NameOf(const proto::NodeProto& node) {
  const auto output = std::ranges::find_if_not(node.output(), &std::string::empty);
  return !node.name().empty() ? node.name() : output != node.output().end() ? *output : node.op_type();
}

std::string OperatorOf(const proto::NodeProto& node) {
  return CanonicalDomain(node.domain()).empty() ? node.op_type() : node.domain() + "::" + node.op_type();
}

TensorType StoredType(const proto::TensorProto& tensor) {
  const bool known = tensor.data_type() > 0 && tensor.data_type() < kDTypeCount;
  return {known ? static_cast<DType>(tensor.data_type()) : DType::kUndefined,
          {tensor.dims().begin(), tensor.dims().end()}};
}

template <typename List>
std::string ListText(const List& list) {
  std::vector<std::string> items;
  for (int index = 0; index < std::min(list.size(), kListItemsShown); ++index)
    items.push_back(fmt::format("{}", list[index]));
  if (list.size() > kListItemsShown) items.emplace_back("...");
  return "[" + Join(items, ", ") + "]";
}

std::string AttributeText(const proto::AttributeProto& attribute) {
  if (attribute.has_g()) return "a graph of " + Counted(attribute.g().node_size(), "node");
  if (attribute.has_t()) return ToString(StoredType(attribute.t()));
  if (attribute.has_s()) return Truncated(attribute.s(), kTextBytesShown);
  if (attribute.has_f()) return fmt::format("{}", attribute.f());
  if (attribute.has_i()) return std::to_string(attribute.i());
  if (attribute.floats_size() > 0) return ListText(attribute.floats());
  return attribute.strings_size() > 0 ? ListText(attribute.strings()) : ListText(attribute.ints());
}

ValueInfo Declared(const proto::ValueInfoProto& value) {
  try {
    return ToValueInfo(value.name(), value.type());
  } catch (const Error&) {
    return {value.name()};  // A sparse tensor, say.
  }
}

void CountConstants(const proto::ModelProto& model, Outline& outline) {
  const auto add = [&](const TensorType& type) {
    if (type.dtype == DType::kInt64 || type.dtype == DType::kUndefined) return;
    outline.parameters = CheckedAdd(outline.parameters, ElementCount(type.shape));
    outline.parameter_bytes = CheckedAdd(outline.parameter_bytes, ByteCount(type.dtype, ElementCount(type.shape)));
  };
  const auto add_initializers = [&](const proto::GraphProto& graph) {
    for (const proto::TensorProto& tensor : graph.initializer()) add(StoredType(tensor));
    for (const proto::SparseTensorProto& tensor : graph.sparse_initializer()) add(StoredType(tensor.values()));
  };
  const auto count = [&](const proto::NodeProto& node) {
    ++outline.operator_counts[OperatorOf(node)];
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (node.op_type() == "Constant") add(StoredType(attribute.t()));
      add_initializers(attribute.g());
    }
  };
  add_initializers(model.graph());
  ForEachNode(model.graph().node(), count);
  for (const proto::FunctionProto& function : model.functions()) ForEachNode(function.node(), count);
}

std::vector<std::string> ExternalLocations(const proto::ModelProto& model) {
  std::set<std::string> locations;
  const auto add = [&](const proto::TensorProto& tensor) {
    for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  };
  const auto add_sparse = [&](const proto::SparseTensorProto& tensor) {
    add(tensor.values());
    add(tensor.indices());
  };
  const auto add_initializers = [&](const proto::GraphProto& graph) {
    std::ranges::for_each(graph.initializer(), add);
    std::ranges::for_each(graph.sparse_initializer(), add_sparse);
  };
  const auto add_attributes = [&](const proto::NodeProto& node) {
    for (const proto::AttributeProto& attribute : node.attribute()) {
      add(attribute.t());
      std::ranges::for_each(attribute.tensors(), add);
      add_sparse(attribute.sparse_tensor());
      add_initializers(attribute.g());
    }
  };
  add_initializers(model.graph());
  ForEachNode(model.graph().node(), add_attributes);
  for (const proto::FunctionProto& function : model.functions()) ForEachNode(function.node(), add_attributes);
  return {locations.begin(), locations.end()};
}

OutlineNode OutlineOf(const proto::NodeProto& node, const std::set<std::string>& outer) {
  OutlineNode outline = {NameOf(node), OperatorOf(node)};
  const auto present = [](const std::string& name) { return !name.empty(); };
  std::ranges::copy_if(node.input(), std::back_inserter(outline.inputs), present);
  std::ranges::copy_if(node.output(), std::back_inserter(outline.outputs), present);
  const auto capture = [&](const std::string& name) {
    if (outer.contains(name) && std::ranges::count(outline.inputs, name) == 0) outline.inputs.push_back(name);
  };
  for (const proto::AttributeProto& attribute : node.attribute()) {
    outline.attributes.emplace_back(attribute.name(), AttributeText(attribute));
    ForEachNode(attribute.g().node(),
                [&](const proto::NodeProto& inner) { std::ranges::for_each(inner.input(), capture); });
    for (const proto::ValueInfoProto& output : attribute.g().output()) capture(output.name());
  }
  return outline;
}

// They stay in the file's order if they form a cycle.
std::vector<OutlineNode> Sorted(std::vector<OutlineNode> nodes) {
  Graph graph;
  std::unordered_map<std::string, ValueId> ids;
  const auto id_of = [&](const std::string& name) {
    return ids.contains(name) ? ids[name] : ids[name] = graph.AddValue(name);
  };
  for (const OutlineNode& node : nodes) {
    Node stand_in = {.name = std::to_string(graph.nodes.size())};
    for (const std::string& name : node.inputs) stand_in.inputs.push_back(id_of(name));
    for (const std::string& name : node.outputs) stand_in.outputs.push_back(id_of(name));
    graph.nodes.push_back(std::move(stand_in));
  }
  try {
    SortNodes(graph);
  } catch (const Error&) {
    return nodes;
  }
  std::vector<OutlineNode> sorted;
  sorted.reserve(nodes.size());
  for (const Node& node : graph.nodes) sorted.push_back(std::move(nodes[std::stoul(node.name)]));
  return sorted;
}

std::map<std::string, int64_t> OpsetsOf(const proto::ModelProto& model) {
  std::map<std::string, int64_t> opsets;
  for (const proto::OperatorSetIdProto& import : model.opset_import())
    opsets[std::string(CanonicalDomain(import.domain()))] = import.version();
  return opsets;
}

// Throws what the operator's parser throws. Attributes that only an import can resolve are taken on trust.
void TryParser(const proto::NodeProto& node, int64_t opset, TensorReader& tensors) {
  NodeDef definition = {std::string(CanonicalDomain(node.domain())), node.op_type(),
                        static_cast<int>(std::clamp<int64_t>(opset, 1, kNewestOpset))};
  for (const proto::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g() || attribute.has_t() || !attribute.ref_attr_name().empty()) return;
    definition.attributes.push_back(ToAttribute(attribute.name(), attribute, tensors));
  }
  Graph scratch;
  const auto values = [&](const auto& names) {
    std::vector<ValueId> ids;
    for (const std::string& name : names) ids.push_back(name.empty() ? kNoValue : scratch.AddValue(name));
    return ids;
  };
  MakeNode(scratch, NameOf(node), std::move(definition), values(node.input()), values(node.output()));
}

}  // namespace

Outline ReadOutline(const std::string& path) {
  const ParsedFile file(path);
  const proto::ModelProto& model = file.model;
  const proto::GraphProto& graph = model.graph();
  Outline outline = {{model.ir_version(), OpsetsOf(model), model.producer_name(), model.producer_version()}};
  outline.properties.external_files = ExternalLocations(model);
  for (const proto::StringStringEntryProto& entry : model.metadata_props())
    outline.metadata[entry.key()] = entry.value();
  for (const proto::TensorProto& tensor : graph.initializer()) outline.constants[tensor.name()] = StoredType(tensor);
  for (const proto::SparseTensorProto& tensor : graph.sparse_initializer()) {
    outline.constants[tensor.values().name()] = {StoredType(tensor.values()).dtype,
                                                 {tensor.dims().begin(), tensor.dims().end()}};
  }
  for (const proto::ValueInfoProto& input : graph.input()) {
    outline.inputs.emplace_back(Declared(input)).has_default = outline.constants.contains(input.name());
  }
  for (const proto::ValueInfoProto& output : graph.output()) outline.outputs.push_back(Declared(output));

  std::set<std::string> outer;
  for (const std::string& name : TensorNames(outline)) outer.insert(name);
  for (const proto::NodeProto& node : graph.node()) outer.insert(node.output().begin(), node.output().end());
  outer.erase("");
  for (const proto::NodeProto& node : graph.node()) {
    if (OperatorOf(node) == "Constant" && node.output_size() == 1 && node.attribute_size() == 1) {
      outline.constants[node.output(0)] = StoredType(node.attribute(0).t());
    } else {
      outline.nodes.push_back(OutlineOf(node, outer));
    }
  }
  outline.nodes = Sorted(std::move(outline.nodes));
  CountConstants(model, outline);
  return outline;
}

std::vector<NodeProblem> FindRefusedNodes(const std::string& path, const std::vector<CustomOperator>& custom) {
  const ParsedFile file(path);
  const CustomOperators operators(custom);
  const FunctionTable functions(file.model, operators);
  ExternalFiles external(path);
  TensorReader tensors(file.source, external);
  const std::map<std::string, int64_t> opsets = OpsetsOf(file.model);

  std::vector<NodeProblem> problems;
  std::vector<const Nodes*> bodies = {&file.model.graph().node()};
  for (size_t next = 0; next < bodies.size(); ++next) {
    ForEachNode(*bodies[next], [&](const proto::NodeProto& node) {
      const std::string domain(CanonicalDomain(node.domain()));
      if (const proto::FunctionProto* function = functions.Find(node)) {
        if (std::ranges::count(bodies, &function->node()) == 0) bodies.push_back(&function->node());
      } else if (!functions.IsRegistered(node)) {
        problems.push_back({NameOf(node), OperatorOf(node), "the operator is unknown"});
      } else if (!operators.Has(domain, node.op_type()) && opsets.contains(domain)) {
        try {
          TryParser(node, opsets.at(domain), tensors);
        } catch (const Error& error) {
          problems.push_back(ProblemOf(NameOf(node), node.op_type(), error.what()));
          problems.back().op_type = OperatorOf(node);
        }
      }
    });
  }
  return problems;
}

std::vector<std::string> ReadVocabulary(const std::string& path, const std::string& input) {
  const ParsedFile file(path);
  const proto::GraphProto& graph = file.model.graph();
  bool has_other_reader = std::ranges::count(graph.output(), input, &proto::ValueInfoProto::name) > 0;
  std::vector<std::string> words;
  std::set<std::string> known;
  const auto add = [&](const std::string& word) {
    if (known.insert(word).second) words.push_back(word);
  };
  ForEachNode(graph.node(), [&](const proto::NodeProto& node) {
    if (std::ranges::count(node.input(), input) == 0) return;
    has_other_reader = has_other_reader || OperatorOf(node) != "ai.onnx.ml::DictVectorizer";
    for (const proto::AttributeProto& attribute : node.attribute()) {
      std::ranges::for_each(attribute.strings(), add);
      for (const int64_t number : attribute.ints()) add(std::to_string(number));
    }
  });
  if (has_other_reader) words.clear();
  return words;
}

std::vector<std::string> TensorNames(const Outline& outline) {
  std::vector<std::string> names;
  for (const ValueInfo& input : outline.inputs) names.push_back(input.name);
  for (const OutlineNode& node : outline.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  for (const auto& [name, type] : outline.constants) names.push_back(name);
  return names;
}

std::string Describe(const OutlineNode& node) { return ortlite::Describe(Node{node.name, node.op_type}); }

NodeProblem ProblemOf(const std::string& node, const std::string& op_type, const std::string& message) {
  const std::string prefix = Describe(OutlineNode{node, op_type}) + ": ";
  return {node, op_type, message.starts_with(prefix) ? message.substr(prefix.size()) : message};
}

}  // namespace ortlite::cli
