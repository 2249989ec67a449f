#include "tools/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <map>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/tensor/shape.h"
#include "tools/formats/content.h"
#include "tools/support/tensor_text.h"

namespace ortlite::cli {
namespace {

// It keeps the members of an object in the order in which they were added.
using Node = nlohmann::ordered_json;

std::string Dump(const Node& tree) { return tree.dump(-1, ' ', /*ensure_ascii=*/true, Node::error_handler_t::replace); }

// No user's text can pass for it: it is written with quotation marks, which a string would have escaped.
Node Mark() { return Node::binary({}); }

std::string ElementJson(const Tensor& tensor, int64_t position) {
  if (tensor.dtype() == DType::kString) return Dump(tensor.values<std::string>()[position]);
  std::string text = ElementText(tensor, position);
  const bool is_number = text.find_first_of("nj") == std::string::npos;
  if (is_number) return text;
  return Dump(text == "-nan" ? "nan" : text);
}

void AppendLists(const Tensor& tensor, int axis, int64_t& position, std::string& text) {
  if (axis == tensor.rank()) {
    text += ElementJson(tensor, position++);
    return;
  }
  text += '[';
  for (int64_t index = 0; index < tensor.shape()[axis]; ++index) {
    if (index > 0) text += ',';
    AppendLists(tensor, axis + 1, position, text);
  }
  text += ']';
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

Json Json::Array(const std::vector<Json>& items) {
  Node::array_t array;
  std::vector<Tensor> tensors;
  for (const Json& item : items) {
    array.push_back(item.Tree());
    tensors.insert(tensors.end(), item.tensors_.begin(), item.tensors_.end());
  }
  return Holding(std::move(array), std::move(tensors));
}

Json Json::Object(const Members& members) {
  Node::object_t object;
  object.reserve(members.size());
  std::vector<Tensor> tensors;
  for (const auto& [key, value] : members) {
    object.emplace_back(key, value.Tree());
    tensors.insert(tensors.end(), value.tensors_.begin(), value.tensors_.end());
  }
  return Holding(std::move(object), std::move(tensors));
}

Json Json::Element(const Tensor& tensor, int64_t position) {
  return Holding(Node::parse(ElementJson(tensor, position)));
}

Json Json::Elements(const Tensor& tensor) {
  // An empty tensor takes no memory, yet has a "[]," for each place before its first empty axis.
  const Shape& shape = tensor.shape();
  RequireRoom(ElementCount(Shape(shape.begin(), std::ranges::find(shape, 0))), 4);
  return Holding(Mark(), {tensor});
}

std::string Json::text() const {
  const std::string marked = tree_ ? Dump(*tree_) : Dump(nullptr);
  const std::string mark = Dump(Mark());
  std::string text;
  size_t done = 0;
  for (const Tensor& tensor : tensors_) {
    const size_t at = marked.find(mark, done);
    text.append(marked, done, at - done);
    int64_t position = 0;
    AppendLists(tensor, 0, position, text);
    done = at + mark.size();
  }
  text.append(marked, done);
  return text;
}

Json Json::Holding(Node tree, std::vector<Tensor> tensors) {
  Json json;
  json.tree_ = std::make_shared<const Node>(std::move(tree));
  json.tensors_ = std::move(tensors);
  return json;
}

Node Json::Tree() const { return tree_ ? *tree_ : Node(); }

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
