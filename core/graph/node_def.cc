#include "core/graph/node_def.h"

#include <array>

#include "core/error.h"
#include "core/tensor/dtype.h"

namespace ortlite {
namespace {

using Kind = Attribute::Kind;

std::string_view KindName(Kind kind) {
  constexpr std::array<std::string_view, 9> kNames = {
      "an integer", "a list of integers", "a float",  "a list of floats",
      "a string",   "a list of strings",  "a tensor", "a graph",
      "a type"};
  return kNames[static_cast<size_t>(kind)];
}

const Attribute* Find(const NodeDef& node, std::string_view name) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

// `also` is a kind that exporters write in the place of `kind`, with a clear meaning.
const Attribute& Require(const NodeDef& node, std::string_view name, Kind kind, std::optional<Kind> also = {}) {
  const Attribute* attribute = Find(node, name);
  if (attribute == nullptr) Invalid("the attribute \"{}\" is missing", name);
  if (attribute->kind != kind && attribute->kind != also) {
    Invalid("the attribute \"{}\" is {}, but must be {}", name, KindName(attribute->kind), KindName(kind));
  }
  attribute->read = true;
  return *attribute;
}

}  // namespace

Attribute::Attribute(std::string name, int value) : Attribute(std::move(name), int64_t{value}) {}
Attribute::Attribute(std::string name, int64_t value) : name(std::move(name)), kind(Kind::kInt), ints{value} {}
Attribute::Attribute(std::string name, DType value) : Attribute(std::move(name), static_cast<int64_t>(value)) {}
Attribute::Attribute(std::string name, double value)
    : name(std::move(name)), kind(Kind::kFloat), floats{static_cast<float>(value)} {}
Attribute::Attribute(std::string name, std::string value)
    : name(std::move(name)), kind(Kind::kString), strings{std::move(value)} {}
Attribute::Attribute(std::string name, std::vector<int64_t> values)
    : name(std::move(name)), kind(Kind::kInts), ints(std::move(values)) {}
Attribute::Attribute(std::string name, std::vector<float> values)
    : name(std::move(name)), kind(Kind::kFloats), floats(std::move(values)) {}
Attribute::Attribute(std::string name, std::vector<std::string> values)
    : name(std::move(name)), kind(Kind::kStrings), strings(std::move(values)) {}
Attribute::Attribute(std::string name, Tensor value)
    : name(std::move(name)), kind(Kind::kTensor), tensor(std::move(value)) {}
Attribute::Attribute(std::string name, SubgraphInfo value)
    : name(std::move(name)), kind(Kind::kGraph), graph(std::move(value)) {}
Attribute::Attribute(std::string name, const ValueInfo& type)
    : name(std::move(name)), kind(Kind::kType), graph{0, {}, {type}} {}

void NodeDef::Ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const Attribute* attribute = Find(*this, name)) attribute->read = true;
  }
}

bool NodeDef::Has(std::string_view name) const { return Find(*this, name) != nullptr; }

int64_t NodeDef::GetInt(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !Has(name) ? *fallback : Require(*this, name, Kind::kInt).ints[0];
}

bool NodeDef::GetBool(std::string_view name, bool fallback) const { return GetInt(name, fallback ? 1 : 0) != 0; }

float NodeDef::GetFloat(std::string_view name, std::optional<float> fallback) const {
  if (fallback && !Has(name)) return *fallback;
  const Attribute& attribute = Require(*this, name, Kind::kFloat, Kind::kInt);
  return attribute.kind == Kind::kFloat ? attribute.floats[0] : static_cast<float>(attribute.ints[0]);
}

std::string NodeDef::GetString(std::string_view name, std::optional<std::string_view> fallback) const {
  return fallback && !Has(name) ? std::string(*fallback) : Require(*this, name, Kind::kString).strings[0];
}

DType NodeDef::GetDType(std::string_view name, std::optional<DType> fallback) const {
  return fallback && !Has(name) ? *fallback : DTypeFromCode(GetInt(name));
}

const Tensor& NodeDef::GetTensor(std::string_view name) const { return Require(*this, name, Kind::kTensor).tensor; }

const SubgraphInfo& NodeDef::GetGraph(std::string_view name) const { return Require(*this, name, Kind::kGraph).graph; }

const ValueInfo& NodeDef::GetType(std::string_view name) const {
  return Require(*this, name, Kind::kType).graph.outputs[0];
}

std::vector<int64_t> NodeDef::GetInts(std::string_view name) const {
  return Has(name) ? Require(*this, name, Kind::kInts, Kind::kInt).ints : std::vector<int64_t>();
}

std::vector<float> NodeDef::GetFloats(std::string_view name) const {
  return Has(name) ? Require(*this, name, Kind::kFloats, Kind::kFloat).floats : std::vector<float>();
}

std::vector<std::string> NodeDef::GetStrings(std::string_view name) const {
  return Has(name) ? Require(*this, name, Kind::kStrings, Kind::kString).strings : std::vector<std::string>();
}

int NodeDef::ChoiceIndex(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string text = GetString(name);
  std::string known;
  int index = 0;
  for (const std::string_view choice : choices) {
    if (choice == text) return index;
    known += (index++ > 0 ? ", " : "") + Quoted(choice);
  }
  Invalid("the attribute \"{}\" is {}, but must be one of {}", name, Quoted(text), known);
}

}  // namespace ortlite
