// A node as the model file states it, for its operator's parser.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlite/value.h"

namespace ortlite {

// A graph attribute.
struct SubgraphInfo {
  int index = 0;                  // For DynamicContext::RunSubgraph.
  std::vector<ValueInfo> inputs;  // As declared, without captures.
  std::vector<ValueInfo> outputs;
};

// NOLINTBEGIN(google-explicit-constructor): attribute lists are written as {{"axis", 1}, {"mode", "edge"}}.
struct Attribute {
  enum class Kind : uint8_t { kInt, kInts, kFloat, kFloats, kString, kStrings, kTensor, kGraph, kType };

  Attribute(std::string name, int value);
  Attribute(std::string name, int64_t value);
  Attribute(std::string name, DType value);
  Attribute(std::string name, double value);
  Attribute(std::string name, std::string value);
  Attribute(std::string name, std::vector<int64_t> values);
  Attribute(std::string name, std::vector<float> values);
  Attribute(std::string name, std::vector<std::string> values);
  Attribute(std::string name, Tensor value);
  Attribute(std::string name, SubgraphInfo value);
  Attribute(std::string name, const ValueInfo& type);

  std::string name;
  Kind kind;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  Tensor tensor;
  SubgraphInfo graph;  // A type is its only output.

  mutable bool read = false;  // By a getter of NodeDef, or through Ignore.
};
// NOLINTEND(google-explicit-constructor)

using Attributes = std::vector<Attribute>;
using Ints = std::vector<int64_t>;

// Each getter throws if the attribute has another type, or is missing where there is no fallback. A node is refused
// if its parser leaves an attribute unread, and Has does not count as reading.
struct NodeDef {
  std::string domain;  // Empty for the default one.
  std::string op_type;
  int opset = 0;
  Attributes attributes;
  std::vector<bool> inputs_present;  // False for a name "".
  std::vector<bool> outputs_present;

  // Constants that the parser puts in the place of inputs.
  std::vector<std::pair<int, Tensor>> supplied_inputs;

  int input_count() const { return static_cast<int>(inputs_present.size()); }
  int output_count() const { return static_cast<int>(outputs_present.size()); }
  bool HasInput(int index) const { return index < input_count() && inputs_present[index]; }
  bool HasOutput(int index) const { return index < output_count() && outputs_present[index]; }

  // Turns what an old version has as an attribute into the input that it later became.
  void SupplyInput(int index, Tensor constant) { supplied_inputs.emplace_back(index, std::move(constant)); }

  // Accepts attributes that have no effect on the results.
  void Ignore(std::initializer_list<std::string_view> names) const;

  bool Has(std::string_view name) const;
  int64_t GetInt(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool GetBool(std::string_view name, bool fallback) const;
  float GetFloat(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string GetString(std::string_view name, std::optional<std::string_view> fallback = std::nullopt) const;
  DType GetDType(std::string_view name, std::optional<DType> fallback = std::nullopt) const;
  const Tensor& GetTensor(std::string_view name) const;
  const SubgraphInfo& GetGraph(std::string_view name) const;
  const ValueInfo& GetType(std::string_view name) const;

  // A missing list is empty.
  std::vector<int64_t> GetInts(std::string_view name) const;
  std::vector<float> GetFloats(std::string_view name) const;
  std::vector<std::string> GetStrings(std::string_view name) const;

  // The enumerator that stands where a string attribute's text stands in `choices`.
  template <typename Enum>
  Enum GetChoice(std::string_view name, std::initializer_list<std::string_view> choices, Enum fallback) const {
    return Has(name) ? static_cast<Enum>(ChoiceIndex(name, choices)) : fallback;
  }

 private:
  int ChoiceIndex(std::string_view name, std::initializer_list<std::string_view> choices) const;
};

}  // namespace ortlite
