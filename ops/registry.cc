#include "ops/registry.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ortlite {

void RegisterContribOps(Registry& registry);
void RegisterControlOps(Registry& registry);
void RegisterMathOps(Registry& registry);
void RegisterMlOps(Registry& registry);
void RegisterNnOps(Registry& registry);
void RegisterQuantizationOps(Registry& registry);
void RegisterRecurrentOps(Registry& registry);
void RegisterSearchOps(Registry& registry);
void RegisterTensorOps(Registry& registry);
void RegisterTextOps(Registry& registry);
void RegisterTransformerOps(Registry& registry);

namespace {

auto FirstNotBefore(const std::vector<OpSchema>& schemas, std::string_view domain, std::string_view name) {
  return std::partition_point(schemas.begin(), schemas.end(), [&](const OpSchema& schema) {
    return std::pair(schema.domain, schema.name) < std::pair(domain, name);
  });
}

void CheckCount(std::string_view what, int count, Arity arity) {
  if (count < arity.min) Invalid("it has {} {}, but needs at least {}", count, what, arity.min);
  if (count > arity.max) Invalid("it has {} {}, but takes at most {}", count, what, arity.max);
}

void CheckInputCount(const Graph& graph, const std::vector<ValueId>& inputs, Arity arity) {
  if (std::ssize(inputs) > arity.max) {
    Invalid("it has {} inputs, but takes at most {}, so nothing would read {}", inputs.size(), arity.max,
            Quoted(graph.values[inputs.back()].name));
  }
  CheckCount("inputs", static_cast<int>(inputs.size()), arity);
}

// What a parser leaves unread may change the result: it is misspelt, or belongs to an opset that is newer than ours.
void RequireAttributesRead(const NodeDef& definition) {
  // The first opsets marked with this which inputs an operator may overwrite.
  definition.Ignore({"consumed_inputs"});
  std::string names;
  int count = 0;
  for (const Attribute& attribute : definition.attributes) {
    // ONNX leaves names with two leading underscores to tools, for their notes.
    if (attribute.read || attribute.name.starts_with("__")) continue;
    names += (count++ > 0 ? ", " : "") + Quoted(attribute.name);
  }
  if (count == 1) Unsupported("the attribute {} is not supported here", names);
  if (count > 1) Unsupported("the attributes {} are not supported here", names);
}

std::vector<bool> Presence(const std::vector<ValueId>& values) {
  std::vector<bool> present;
  for (const ValueId value : values) present.push_back(value != kNoValue);
  return present;
}

void DropAbsentTail(std::vector<ValueId>& values, int least) {
  while (std::ssize(values) > least && values.back() == kNoValue) values.pop_back();
}

// What a graph captures becomes further inputs, which no other operator expects.
bool HasSubgraph(const NodeDef& definition) {
  constexpr std::array<std::string_view, 8> kControlFlow = {
      "If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"};
  const auto graph = std::ranges::find(definition.attributes, Attribute::Kind::kGraph, &Attribute::kind);
  if (graph == definition.attributes.end()) return false;
  if (std::ranges::count(kControlFlow, definition.op_type) == 0) {
    Invalid("attribute {} is a graph, but the operator takes none", Quoted(graph->name));
  }
  return true;
}

// Equal for two definitions only if they mean the same. Empty for one that is not worth comparing.
std::string FormOf(const NodeDef& definition) {
  constexpr size_t kLongest = 512;
  std::string form;
  const auto number = [&](int64_t value) { form.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
  const auto list = [&](const auto& values) {
    number(std::ssize(values));
    if (!values.empty()) form.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0]));
  };
  form.reserve(kLongest / 2);
  list(definition.op_type);
  list(definition.domain);
  number(definition.opset);
  for (const std::vector<bool>* presence : {&definition.inputs_present, &definition.outputs_present}) {
    for (const bool present : *presence) form += present ? '1' : '0';
    form += ';';
  }
  for (const Attribute& attribute : definition.attributes) {
    if (attribute.kind == Attribute::Kind::kGraph || attribute.kind == Attribute::Kind::kType) return "";
    if (attribute.ints.size() + attribute.floats.size() + attribute.strings.size() > kLongest) return "";
    list(attribute.name);
    number(static_cast<int64_t>(attribute.kind));
    list(attribute.ints);
    list(attribute.floats);
    number(std::ssize(attribute.strings));
    for (const std::string& text : attribute.strings) list(text);
    if (attribute.kind != Attribute::Kind::kTensor) continue;
    const Tensor& tensor = attribute.tensor;
    if (tensor.size() != 1 || tensor.data() == nullptr || !IsPlain(tensor.dtype())) return "";
    number(static_cast<int64_t>(tensor.dtype()));
    list(tensor.shape());
    list(std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size()));
  }
  return form.size() <= kLongest ? form : "";
}

}  // namespace

Registry& Registry::Global() {
  static Registry global = [] {
    Registry registry;
    RegisterContribOps(registry);
    RegisterControlOps(registry);
    RegisterMathOps(registry);
    RegisterMlOps(registry);
    RegisterNnOps(registry);
    RegisterQuantizationOps(registry);
    RegisterRecurrentOps(registry);
    RegisterSearchOps(registry);
    RegisterTensorOps(registry);
    RegisterTextOps(registry);
    RegisterTransformerOps(registry);
    return registry;
  }();
  return global;
}

void Registry::Add(const OpSchema& schema) {
  if (Find(schema.domain, schema.name) != nullptr) Invalid("the operator {} is registered twice", Quoted(schema.name));
  schemas_.insert(FirstNotBefore(schemas_, schema.domain, schema.name), schema);
}

const OpSchema* Registry::Find(std::string_view domain, std::string_view name) const {
  const auto found = FirstNotBefore(schemas_, domain, name);
  return found != schemas_.end() && found->domain == domain && found->name == name ? &*found : nullptr;
}

Node MakeNode(Graph& graph, std::string name, NodeDef definition, std::vector<ValueId> inputs,
              std::vector<ValueId> outputs) {
  Node node;
  node.name = std::move(name);
  node.op_type = definition.op_type;
  try {
    const OpSchema* schema = Registry::Global().Find(definition.domain, definition.op_type);
    if (schema == nullptr) Unsupported("the operator is unknown");
    // Where the count is open, as for Split and Loop, an unnamed one still takes its place.
    if (schema->inputs.max != kVariadic) DropAbsentTail(inputs, schema->inputs.min);
    if (schema->outputs.max != kVariadic) DropAbsentTail(outputs, std::max(schema->outputs.min, 1));
    CheckInputCount(graph, inputs, schema->inputs);
    CheckCount("outputs", static_cast<int>(outputs.size()), schema->outputs);
    const bool has_subgraph = HasSubgraph(definition);
    definition.inputs_present = Presence(inputs);
    definition.outputs_present = Presence(outputs);
    const std::string form = definition.op_type == "Constant" ? "" : FormOf(definition);
    node.op = schema->parse(definition);
    RequireAttributesRead(definition);
    if (!form.empty() && node.op->Foldable()) node.op = graph.operators.try_emplace(form, node.op).first->second;
    node.first_input_types = schema->types;
    node.max_inputs = schema->inputs.max == kVariadic ? 0 : schema->inputs.max;
    for (auto& [index, constant] : definition.supplied_inputs) {
      if (index >= std::ssize(inputs)) inputs.resize(index + 1, kNoValue);
      inputs[index] = graph.AddValue("", std::move(constant));
    }
    // Loop and Scan count inputs that may be absent among their least number.
    for (int index = 0; index < schema->inputs.min && !has_subgraph; ++index) {
      if (inputs[index] == kNoValue) Invalid("input {} is required, but its name is empty", index);
    }
  } catch (const Error& error) {
    RethrowIn(node, error);
  }
  for (ValueId& output : outputs) {
    if (output == kNoValue) output = graph.AddValue("");
  }
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

}  // namespace ortlite
