#include "runtime/onnx/graph_importer.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "core/graph/op_cast.h"
#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "ops/control/adapting_op.h"
#include "ops/registry.h"
#include "ops/tensor/constant.h"
#include "runtime/limits.h"
#include "runtime/onnx/attributes.h"
#include "runtime/onnx/declared_types.h"
#include "runtime/onnx/node_count.h"
#include "runtime/onnx/node_order.h"
#include "runtime/onnx/operator_lookup.h"
#include "runtime/onnx/scope.h"

namespace ortlite {
namespace {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

constexpr int kFirstIrWithOpsets = 3;
constexpr int kFirstIrWithConstantInitializers = 4;

std::string NodeName(const proto::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  for (const std::string& output : node.output()) {
    if (!output.empty()) return output;
  }
  return node.op_type();
}

// Follows a reference to an attribute of the enclosing function. Nothing if neither the call nor a default gives it.
std::optional<BoundAttribute> Bind(const proto::AttributeProto& attribute, const Scope& scope) {
  if (attribute.ref_attr_name().empty()) return BoundAttribute{&attribute, &scope};
  if (scope.frame.function == nullptr) {
    Invalid("attribute {} refers to {} of a function, but stands in none", Quoted(attribute.name()),
            Quoted(attribute.ref_attr_name()));
  }
  const auto found = scope.frame.attributes.find(attribute.ref_attr_name());
  if (found == scope.frame.attributes.end()) return std::nullopt;
  found->second.referred_to = true;
  return BoundAttribute{found->second.message, found->second.scope};
}

void RequireDistinctAttributes(const proto::NodeProto& node) {
  if (node.attribute_size() < 2) return;
  std::unordered_set<std::string_view> names;
  for (const proto::AttributeProto& attribute : node.attribute()) {
    if (!names.insert(attribute.name()).second) Invalid("attribute {} is given twice", Quoted(attribute.name()));
  }
}

// Once its body is imported: each attribute of a call is one that the function declares or refers to.
void RequireKnownAttributes(const proto::NodeProto& call, const Node& label, const CallFrame& frame) {
  std::unordered_set<std::string_view> declared(frame.function->attribute().begin(), frame.function->attribute().end());
  for (const proto::AttributeProto& fallback : frame.function->attribute_proto()) declared.insert(fallback.name());
  for (const proto::AttributeProto& attribute : call.attribute()) {
    const std::string& name = attribute.name();
    const auto passed = frame.attributes.find(name);
    if (passed == frame.attributes.end() || passed->second.referred_to) continue;
    if (!declared.contains(name) && !name.starts_with("__")) {
      Invalid("{}: the function has no attribute {}", Describe(label), Quoted(name));
    }
  }
}

int OpsetOf(std::string_view domain, const CallFrame& frame) {
  const auto found = frame.opsets->find(domain);
  if (found != frame.opsets->end()) return found->second;
  if (domain.empty()) Invalid("the model imports no opset for the default domain, so the operator's version is open");
  return 1;
}

void CheckCall(const proto::FunctionProto& function, const proto::NodeProto& call, const Node& label,
               const CallFrame& caller) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
    const bool inputs = call.input_size() > function.input_size();
    Invalid("{}: the call has {} inputs and {} outputs, but the function has {} and {}, and no place for {}",
            Describe(label), call.input_size(), call.output_size(), function.input_size(), function.output_size(),
            Quoted(inputs ? call.input(function.input_size()) : call.output(function.output_size())));
  }
  for (const CallFrame* frame = &caller; frame != nullptr; frame = frame->caller) {
    if (frame->function == &function) Invalid("{}: the function is recursive", Describe(label));
  }
}

class GraphImporter {
 public:
  GraphImporter(const proto::ModelProto& model, const CustomOperators& custom, TensorReader& tensors,
                const ImportOptions& options)
      : model_(model),
        custom_(custom),
        functions_(model, custom),
        tensors_(tensors),
        warn_(options.warn),
        limits_(options.limits),
        replacements_(options.initializers) {
    if (model.ir_version() < kFirstIrWithOpsets && model.opset_import().empty()) model_opsets_[""] = 1;
    AddOpsets(model.opset_import(), model_opsets_);
  }

  ImportedModel Import() {
    RequireSupportedOperators(model_.graph(), functions_);
    RequireSizeWithin(limits_, model_.graph(), functions_);
    Draft draft;
    const CallFrame frame{.opsets = &model_opsets_};
    Scope scope{draft, frame};
    SubgraphInfo signature = AddGraph(model_.graph(), scope);
    WarnOfUnusedReplacements();
    return {std::move(draft.graph()), static_cast<int>(scope.names.size()), std::move(signature.inputs),
            std::move(signature.outputs)};
  }

 private:
  void AddOpsets(const Repeated<proto::OperatorSetIdProto>& imports, Opsets& opsets) {
    for (const proto::OperatorSetIdProto& import : imports) {
      const std::string_view domain = CanonicalDomain(import.domain());
      if (domain.empty() && import.version() < 1) Invalid("the model imports opset {}", import.version());
      if (domain.empty() && import.version() > kNewestOpset && !std::exchange(warned_of_opset_, true)) {
        warn_(fmt::format("the model uses opset {}; its operators are read as in opset {}, the newest one known",
                          import.version(), kNewestOpset));
      }
      const int64_t newest = domain.empty() ? kNewestOpset : std::numeric_limits<int>::max();
      int& version = opsets[domain];
      version = std::max(version, static_cast<int>(std::clamp<int64_t>(import.version(), 1, newest)));
    }
  }

  const Opsets& OpsetsOf(const proto::FunctionProto& function) {
    const auto [place, added] = function_opsets_.try_emplace(&function);
    if (added) {
      AddOpsets(function.opset_import(), place->second);
      place->second.insert(model_opsets_.begin(), model_opsets_.end());
    }
    return place->second;
  }

  SubgraphInfo AddGraph(const proto::GraphProto& message, Scope& scope) {
    Graph& graph = scope.draft.graph();
    SubgraphInfo signature;
    AddInputs(message, scope, signature.inputs);
    for (const proto::TensorProto& initializer : message.initializer()) {
      const Tensor* given = ReplacementFor(initializer.name(), scope);
      AddInitializer(
          initializer.name(),
          given != nullptr ? CopyInPlaceOf(initializer, initializer.dims(), *given) : tensors_.ReadOrLeave(initializer),
          scope);
    }
    for (const proto::SparseTensorProto& initializer : message.sparse_initializer()) {
      const proto::TensorProto& values = initializer.values();
      const Tensor* given = ReplacementFor(values.name(), scope);
      AddInitializer(
          values.name(),
          given != nullptr ? CopyInPlaceOf(values, initializer.dims(), *given) : tensors_.ReadAsDense(initializer),
          scope);
    }
    for (size_t index = 0; index < graph.inputs.size(); ++index) {
      signature.inputs[index].has_default = graph.values[graph.inputs[index]].tensor.dtype() != DType::kUndefined;
    }
    if (!custom_.empty()) declared_types_.Enter(message);
    AddNodes(message.node(), scope, {});
    if (!custom_.empty()) declared_types_.Leave();
    for (const proto::ValueInfoProto& output : message.output()) {
      const ValueId value = scope.Resolve(output.name());
      if (value == kNoValue) Invalid("the graph's output {} has no value", Quoted(output.name()));
      graph.outputs.push_back(value);
      signature.outputs.push_back(ToValueInfo(output.name(), output.type()));
    }
    SortNodes(graph);
    return signature;
  }

  void AddInputs(const proto::GraphProto& message, Scope& scope, std::vector<ValueInfo>& declared) const {
    // Old files list every initializer as an input, though no operator passes those to its subgraph.
    std::unordered_set<std::string_view> constants;
    if (scope.draft.is_subgraph() && model_.ir_version() < kFirstIrWithConstantInitializers) {
      for (const proto::TensorProto& initializer : message.initializer()) constants.insert(initializer.name());
    }
    for (const proto::ValueInfoProto& input : message.input()) {
      if (constants.contains(input.name())) continue;
      if (input.name().empty() && !scope.draft.is_subgraph()) Invalid("input {} has no name", declared.size());
      const ValueId value = scope.draft.AddInput(input.name());
      if (!input.name().empty()) scope.Define(input.name(), value);
      declared.push_back(ToValueInfo(input.name(), input.type()));
      if (const auto& shape = declared.back().shape) RequireRankWithin(limits_, std::ssize(*shape));
    }
  }

  const Tensor* ReplacementFor(const std::string& name, const Scope& scope) {
    if (replacements_ == nullptr || scope.draft.is_subgraph()) return nullptr;
    const auto found = replacements_->find(name);
    if (found == replacements_->end()) return nullptr;
    replaced_.insert(found->first);
    return &found->second;
  }

  // No error, since one set of options may serve several models.
  void WarnOfUnusedReplacements() const {
    if (replacements_ == nullptr) return;
    for (const auto& [name, tensor] : *replacements_) {
      if (replaced_.contains(name)) continue;
      warn_(fmt::format("the main graph has no initializer {}, so the tensor given for it is not used", Quoted(name)));
    }
  }

  void AddInitializer(const std::string& name, Tensor tensor, Scope& scope) const {
    RequireRankWithin(limits_, tensor.rank());
    Graph& graph = scope.draft.graph();
    const auto known = scope.names.find(name);
    if (known == scope.names.end()) {
      scope.Define(name, graph.AddValue(scope.frame.prefix + name, std::move(tensor)));
      return;
    }
    Tensor& stored = graph.values[known->second].tensor;
    if (stored.dtype() != DType::kUndefined) {
      if (!Identical(WithElements(stored), WithElements(tensor)))
        Invalid("the initializer {} is defined twice, differently", Quoted(name));
    } else if (!scope.draft.is_subgraph()) {  // A subgraph's inputs are always fed.
      stored = std::move(tensor);
    }
  }

  // All results get their values first, so that the nodes may come in any order. Those in `results` have one already.
  void AddNodes(const Repeated<proto::NodeProto>& nodes, Scope& scope,
                const std::unordered_map<std::string_view, ValueId>& results) {
    RequireNestingWithin(limits_, nesting_++);
    for (const proto::NodeProto& node : nodes) {
      for (const std::string& name : node.output()) {
        if (name.empty()) continue;
        Charge(scope, int64_t{sizeof(GraphValue)} + std::ssize(scope.frame.prefix) + std::ssize(name));
        const auto result = results.find(name);
        scope.Define(
            name, result != results.end() ? result->second : scope.draft.graph().AddValue(scope.frame.prefix + name));
      }
    }
    for (const proto::NodeProto& node : nodes) AddNode(node, scope);
    --nesting_;
  }

  // Every call copies its function's names and attributes, so the file's size does not bound them.
  void Charge(const Scope& scope, int64_t bytes) {
    if (scope.frame.function != nullptr) RequireRoom(inlined_bytes_ += bytes, 1);
  }

  void AddNode(const proto::NodeProto& message, const Scope& scope) {
    RequireNodesWithin(limits_, ++nodes_);
    Charge(scope, int64_t{sizeof(Node)} + std::ssize(scope.frame.prefix) + std::ssize(message.name()) +
                      int64_t{sizeof(ValueId)} * message.input_size());
    const Node label{.name = scope.frame.prefix + NodeName(message), .op_type = message.op_type()};
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    try {
      RequireDistinctAttributes(message);
      for (const std::string& name : message.input()) inputs.push_back(scope.Resolve(name));
      for (const std::string& name : message.output()) outputs.push_back(scope.Resolve(name));
    } catch (const Error& error) {
      RethrowIn(label, error);
    }
    if (const proto::FunctionProto* function = functions_.Find(message)) {
      Inline(*function, message, label, inputs, outputs, scope);
    } else {
      AddOperator(message, label, std::move(inputs), std::move(outputs), scope);
    }
  }

  void AddOperator(const proto::NodeProto& message, const Node& label, std::vector<ValueId> inputs,
                   std::vector<ValueId> outputs, const Scope& scope) {
    NodeDef definition{.domain = std::string(CanonicalDomain(message.domain())), .op_type = message.op_type()};
    Captures captures;
    std::deque<Draft> subgraphs;
    try {
      definition.opset = OpsetOf(definition.domain, scope.frame);
      definition.attributes = ReadAttributes(message, scope, captures, subgraphs);
    } catch (const Error& error) {
      RethrowIn(label, error);
    }

    Graph& graph = scope.draft.graph();
    if (custom_.Has(definition.domain, definition.op_type)) {
      DescribedNode::Types types = scope.frame.function ? DescribedNode::Types() : declared_types_.Of(message);
      graph.nodes.push_back(
          custom_.MakeNode(graph, label.name, definition, std::move(inputs), std::move(outputs), std::move(types)));
      return;
    }
    Node node = MakeNode(graph, label.name, std::move(definition), std::move(inputs), std::move(outputs));
    // As a value rather than a node, subgraphs can share it like an initializer.
    if (const auto* constant = dynamic_cast<const ConstantOp*>(node.op.get())) {
      RequireRankWithin(limits_, constant->value().rank());
      graph.values[node.outputs[0]].tensor = constant->value();
      return;
    }
    for (Draft& subgraph : subgraphs) {
      subgraph.AppendCaptures();
      node.subgraphs.push_back(std::make_shared<Graph>(std::move(subgraph.graph())));
    }
    node.capture_count = static_cast<int>(captures.values().size());
    node.inputs.insert(node.inputs.end(), captures.values().begin(), captures.values().end());
    if (const auto* adapting = As<AdaptingOp>(*node.op)) node = adapting->Adapted(node);
    graph.nodes.push_back(std::move(node));
  }

  Attributes ReadAttributes(const proto::NodeProto& message, const Scope& scope, Captures& captures,
                            std::deque<Draft>& subgraphs) {
    // Only the built-in Constant is known not to look at the elements of its attribute.
    const bool constant =
        message.op_type() == "Constant" && CanonicalDomain(message.domain()).empty() && !custom_.Has("", "Constant");
    Attributes attributes;
    for (const proto::AttributeProto& attribute : message.attribute()) {
      const std::optional<BoundAttribute> bound = Bind(attribute, scope);
      if (!bound) continue;
      if (constant && attribute.name() == "value" && bound->message->type() == proto::AttributeProto::TENSOR) {
        attributes.emplace_back(attribute.name(), tensors_.ReadOrLeave(bound->message->t()));
        continue;
      }
      if (!bound->message->has_g()) {
        if (scope.frame.function != nullptr && !bound->message->has_t())
          Charge(scope, static_cast<int64_t>(bound->message->ByteSizeLong()));
        attributes.push_back(ToAttribute(attribute.name(), *bound->message, tensors_));
        continue;
      }
      Scope inner{subgraphs.emplace_back(scope.draft, captures), bound->scope->frame, bound->scope};
      SubgraphInfo signature = AddGraph(bound->message->g(), inner);
      signature.index = static_cast<int>(subgraphs.size()) - 1;
      attributes.emplace_back(attribute.name(), std::move(signature));
    }
    return attributes;
  }

  void Inline(const proto::FunctionProto& function, const proto::NodeProto& call, const Node& label,
              const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs, const Scope& caller) {
    CheckCall(function, call, label, caller.frame);
    CallFrame frame{
        .function = &function, .caller = &caller.frame, .opsets = &OpsetsOf(function), .prefix = label.name + "/"};
    Scope body{caller.draft, frame};
    for (const proto::AttributeProto& attribute : call.attribute()) {
      if (const auto bound = Bind(attribute, caller)) frame.attributes.try_emplace(attribute.name(), *bound);
    }
    for (const proto::AttributeProto& fallback : function.attribute_proto()) {
      frame.attributes.try_emplace(fallback.name(), BoundAttribute{&fallback, &body});
    }
    for (int index = 0; index < function.input_size(); ++index) {
      body.Define(function.input(index), index < call.input_size() ? inputs[index] : kNoValue);
    }
    std::unordered_map<std::string_view, ValueId> results;
    for (int index = 0; index < call.output_size(); ++index) {
      const std::string& name = function.output(index);
      if (outputs[index] != kNoValue && !body.names.contains(name)) results.try_emplace(name, outputs[index]);
    }

    AddNodes(function.node(), body, results);
    RequireKnownAttributes(call, label, frame);

    // No node writes a result that is one of the function's inputs, or a repeat of another result.
    Graph& graph = caller.draft.graph();
    for (int index = 0; index < call.output_size(); ++index) {
      if (outputs[index] == kNoValue) continue;
      const std::string& name = function.output(index);
      const auto result = body.names.find(name);
      if (result == body.names.end() || result->second == kNoValue) {
        Invalid("{}: the function's output {} has no value", Describe(label), Quoted(name));
      }
      if (results.contains(name) && result->second == outputs[index]) continue;
      graph.nodes.push_back(MakeNode(graph, frame.prefix + name, {.op_type = "Identity", .opset = kNewestOpset},
                                     {result->second}, {outputs[index]}));
    }
  }

  const proto::ModelProto& model_;
  const CustomOperators& custom_;
  const FunctionTable functions_;
  TensorReader& tensors_;
  FunctionRef<void(std::string_view)> warn_;
  const Limits limits_;
  const std::map<std::string, Tensor>* replacements_;
  std::unordered_set<std::string_view> replaced_;
  Opsets model_opsets_;
  DeclaredTypes declared_types_;
  std::unordered_map<const proto::FunctionProto*, Opsets> function_opsets_;
  int nesting_ = 0;
  int64_t nodes_ = 0;
  int64_t inlined_bytes_ = 0;
  bool warned_of_opset_ = false;
};

}  // namespace

ImportedModel ImportGraph(const proto::ModelProto& model, const CustomOperators& custom, TensorReader& tensors,
                          const ImportOptions& options) {
  return GraphImporter(model, custom, tensors, options).Import();
}

}  // namespace ortlite
