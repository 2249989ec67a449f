#include "runtime/onnx/scope.h"

#include "core/error.h"

namespace ortlite {

ValueId Draft::AddInput(const std::string& name) {
  ++declared_inputs_;
  return graph_.inputs.emplace_back(graph_.AddValue(name));
}

ValueId Draft::Reach(const Draft& owner, ValueId value) {
  if (&owner == this || value == kNoValue) return value;
  return FromParent(parent_->Reach(owner, value));
}

ValueId Draft::FromParent(ValueId outer) {
  const auto [place, added] = from_parent_.try_emplace(outer);
  if (!added) return place->second;
  const GraphValue& value = parent_->graph_.values[outer];
  // Constants are shared, so that the subgraph can fold and pack them. An input's default is none: it may be fed.
  const bool constant = value.tensor.dtype() != DType::kUndefined && outer >= parent_->declared_inputs_;
  if (!constant) captures_->Add(outer);
  place->second = graph_.AddValue(value.name, constant ? value.tensor : Tensor());
  return place->second;
}

void Draft::AppendCaptures() {
  for (const ValueId outer : captures_->values()) {
    const auto used = from_parent_.find(outer);
    graph_.inputs.push_back(used != from_parent_.end() ? used->second
                                                       : graph_.AddValue(parent_->graph_.values[outer].name));
  }
}

void Scope::Define(std::string_view name, ValueId value) {
  if (!names.try_emplace(name, value).second) Invalid("the value {} is defined twice", Quoted(name));
}

ValueId Scope::Resolve(std::string_view name) const {
  if (name.empty()) return kNoValue;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
    const auto found = scope->names.find(name);
    if (found != scope->names.end()) return draft.Reach(scope->draft, found->second);
  }
  Invalid("the value {} is undefined: it is no input, no initializer and no node's output", Quoted(name));
}

}  // namespace ortlite
