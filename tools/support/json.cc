#include "tools/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "core/allocator.h"
#include "core/element_as.h"
#include "core/error.h"
#include "core/shape.h"
#include "tools/formats/content.h"
#include "tools/support/numbers.h"
#include "tools/support/tensor_text.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// It keeps the members of an object in the order in which they were added.
using Node = nlohmann::ordered_json;

Node ElementNode(const Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return tensor.values<std::string>()[position];
  if (dtype == DType::kBool) return ElementAs<int64_t>(tensor, position) != 0;
  if (dtype == DType::kUint64) return ElementAs<uint64_t>(tensor, position);
  if (kWholeTypes.Has(dtype)) return ElementAs<int64_t>(tensor, position);
  if (!kRealTypes.Has(dtype)) return ElementText(tensor, position);
  const auto value = ElementAs<double>(tensor, position);
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  if (dtype == DType::kFloat64) return value;
  // By way of its shortest digits, so that the float 0.1 is written as 0.1 and not as 0.10000000149011612.
  return ParseNumber<double>(ElementText(tensor, position)).value_or(value);
}

// The elements from `position` on, as lists nested from `axis` on.
Node NestedLists(const Tensor& tensor, int axis, int64_t& position) {
  if (axis == tensor.rank()) return ElementNode(tensor, position++);
  Node::array_t items(tensor.shape()[axis]);
  for (Node& item : items) item = NestedLists(tensor, axis + 1, position);
  return items;
}

// A list of labels may start with a bracket or brace too, but hardly with a quoted word after it.
bool IsMeantAsJson(std::string_view text) {
  std::string start;
  for (size_t at = 0; at < text.size() && start.size() < 3; ++at) {
    if (start.size() == 2 || std::string_view(" \t\r\n").find(text[at]) == std::string_view::npos) start += text[at];
  }
  return (start.starts_with("{\"") || start.starts_with("[\"")) && !start.ends_with('\n') && !start.ends_with('\r');
}

// From {"cat": 0, "dog": 1}.
std::vector<std::string> KeysByValue(const nlohmann::json& table) {
  std::map<uint64_t, std::string> names;
  for (const auto& [name, index] : table.items()) {
    if (!names.emplace(index.get<uint64_t>(), name).second)
      Invalid("its JSON has two names for class {}", index.dump());
  }
  std::vector<std::string> labels;
  for (const auto& [index, name] : names) {
    if (index != labels.size()) Invalid("its JSON has no text for class {}", labels.size());
    labels.push_back(name);
  }
  return labels;
}

// From ["n01440764", "tench"].
const nlohmann::json& NameIn(const nlohmann::json& entry) {
  return entry.is_array() && entry.size() == 2 && entry[0].is_string() ? entry[1] : entry;
}

}  // namespace

Json::Json(bool value) : Json(Holding(value)) {}
Json::Json(int64_t value) : Json(Holding(value)) {}
Json::Json(uint64_t value) : Json(Holding(value)) {}
Json::Json(double value) : Json(Holding(value)) {}
Json::Json(std::string_view value) : Json(Holding(value)) {}

Json Json::Array(std::vector<Json> items) {
  Node::array_t array;
  array.reserve(items.size());
  for (Json& item : items) array.push_back(std::move(item).Take());
  return Holding(std::move(array));
}

Json Json::Object(Members members) {
  Node::object_t object;
  object.reserve(members.size());
  for (auto& [key, value] : members) object.emplace_back(key, std::move(value).Take());
  return Holding(std::move(object));
}

Json Json::Element(const Tensor& tensor, int64_t position) { return Holding(ElementNode(tensor, position)); }

Json Json::Elements(const Tensor& tensor) {
  // An empty tensor takes no memory, yet has an empty list for each place before its first empty axis.
  const Shape& shape = tensor.shape();
  RequireRoom(ElementCount(Shape(shape.begin(), std::ranges::find(shape, 0))),
              sizeof(Node) + (tensor.size() == 0 ? sizeof(Node::array_t) : 0));
  int64_t position = 0;
  return Holding(NestedLists(tensor, 0, position));
}

std::string Json::text() const {
  return value_ ? value_->dump(-1, ' ', /*ensure_ascii=*/true, Node::error_handler_t::replace) : Node().dump();
}

Json Json::Holding(Node value) {
  Json json;
  json.value_ = std::make_shared<Node>(std::move(value));
  return json;
}

Node Json::Take() && {
  if (!value_) return nullptr;
  if (value_.use_count() > 1) return *value_;
  return std::move(*value_);
}

std::optional<std::vector<std::string>> ParseJsonLabels(const std::string& text) {
  nlohmann::json whole;
  try {
    whole = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/IsMeantAsJson(text));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    Invalid("its JSON is malformed: {}", Printable(message.substr(message.find("] ") + 2)));
  }
  if (!whole.is_structured()) return std::nullopt;
  const nlohmann::json& table = whole.contains("id2label") ? whole.at("id2label") : whole;
  if (table.is_object() && std::all_of(table.begin(), table.end(), std::mem_fn(&nlohmann::json::is_number_unsigned)))
    return KeysByValue(table);
  std::vector<std::string> labels;
  for (size_t index = 0; index < table.size(); ++index) {
    const auto found =
        table.is_array() ? table.begin() + static_cast<int64_t>(index) : table.find(std::to_string(index));
    if (found == table.end() || !NameIn(*found).is_string()) Invalid("its JSON has no text for class {}", index);
    labels.push_back(NameIn(*found).get<std::string>());
  }
  return labels;
}

std::optional<double> ReadJsonNumber(const std::string& path, const std::string& key) {
  const nlohmann::json object = nlohmann::json::parse(ReadFile(path), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) Invalid("{} does not hold a JSON object", Quoted(path));
  const auto found = object.find(key);
  if (found == object.end()) return std::nullopt;
  if (!found->is_number()) Invalid("{} in {} is not a number", Quoted(key), Quoted(path));
  return found->get<double>();
}

}  // namespace ortlite::cli
