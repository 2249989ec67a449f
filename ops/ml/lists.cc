#include "ops/ml/lists.h"

#include <algorithm>

#include "core/error.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

template <typename T>
Tensor ListOf(const std::vector<T>& values) {
  return Tensor::From<T>({std::ssize(values)}, values);
}

Tensor ReadList(const NodeDef& node, std::string_view name) {
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  const Attribute* attribute = FindAttribute(node, name);
  if (attribute == nullptr) return {};
  if (mentions("tensor")) return node.GetTensor(name).Reshaped({node.GetTensor(name).size()});
  // Writers cannot tell the type of an empty list.
  if (attribute->ints.empty() && attribute->floats.empty() && attribute->strings.empty() &&
      attribute->kind < Attribute::Kind::kTensor) {
    node.Ignore({name});
    return {};
  }
  if (mentions("string")) return ListOf(node.GetStrings(name));
  return mentions("ints") || mentions("int64") ? ListOf(node.GetInts(name)) : ListOf(node.GetFloats(name));
}

}  // namespace

const Attribute* FindAttribute(const NodeDef& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  return found == node.attributes.end() ? nullptr : &*found;
}

Tensor OptionalList(const NodeDef& node, std::initializer_list<std::string_view> names) {
  Tensor found;
  std::string_view found_name;
  for (const std::string_view name : names) {
    Tensor list = ReadList(node, name);
    if (list.size() == 0) continue;
    if (found.size() > 0) Invalid("the attributes \"{}\" and \"{}\" exclude each other", found_name, name);
    found = std::move(list);
    found_name = name;
  }
  return found;
}

Tensor RequiredList(const NodeDef& node, std::initializer_list<std::string_view> names) {
  Tensor list = OptionalList(node, names);
  if (list.size() > 0) return list;
  std::string choices;
  for (const std::string_view name : names) choices += (choices.empty() ? "" : " or ") + Quoted(name);
  Invalid("the attribute {} is missing or empty", choices);
}

Table TableOf(const Shape& shape) {
  if (shape.size() != 1 && shape.size() != 2)
    Invalid("the input must have the shape [N,C] or [C], but has {}", ToString(shape));
  return {shape.size() == 1 ? 1 : shape[0], shape.back()};
}

}  // namespace ortlite
