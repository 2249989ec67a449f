#include "tools/support/maps.h"

#include <unordered_map>

#include "core/error.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/support/text.h"

namespace ortlite::cli {

std::vector<std::string> KeyTexts(const Tensor& keys) {
  if (keys.dtype() == DType::kString) return {keys.values<std::string>().begin(), keys.values<std::string>().end()};
  std::vector<std::string> texts;
  for (const int64_t key : keys.values<int64_t>()) texts.push_back(std::to_string(key));
  return texts;
}

std::optional<Tensor> ValuesInOrder(const Value& maps, const Tensor& keys) {
  const Tensor& values = maps.map_values();
  if (Identical(maps.map_keys(), keys)) return values;
  if (TypeOf(maps.map_keys()) != TypeOf(keys)) return std::nullopt;
  std::unordered_map<std::string, int64_t> positions;
  for (const std::string& key : KeyTexts(maps.map_keys())) positions.emplace(key, std::ssize(positions));
  Tensor ordered(values.dtype(), values.shape());
  int64_t column = 0;
  for (const std::string& key : KeyTexts(keys)) {
    const auto found = positions.find(key);
    if (found == positions.end()) return std::nullopt;
    for (int64_t row = 0; row < values.size(); row += keys.size())
      CopyElements(values, row + found->second, ordered, row + column);
    ++column;
  }
  return ordered;
}

Value MapsFrom(const Tensor& keys, const Tensor& values) {
  return values.rank() == 1 ? Value::Map(keys, values) : Value::MapSequence(keys, values);
}

std::vector<Tensor> ElementTensors(const Value& value) {
  if (value.kind() == ValueKind::kNone) return {};
  if (value.kind() == ValueKind::kSequence) return value.sequence();
  return {HoldsMaps(value.kind()) ? value.map_values() : value.tensor()};
}

std::string KindText(const Value& value) {
  switch (value.kind()) {
    case ValueKind::kTensor:
      return "a tensor";
    case ValueKind::kSequence:
      return fmt::format("a sequence of length {}", value.sequence().size());
    case ValueKind::kMap:
      return "a map";
    case ValueKind::kMapSequence:
      return "a sequence of " + Counted(value.map_values().shape()[0], "map");
    default:
      return "an empty optional";
  }
}

}  // namespace ortlite::cli
