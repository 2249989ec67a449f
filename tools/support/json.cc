#include "tools/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <map>

#include "core/allocator.h"
#include "core/error.h"
#include "core/shape.h"
#include "tools/formats/content.h"
#include "tools/support/tensor_text.h"

namespace ortlite::cli {
namespace {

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

Json::Json(double value) : text_(nlohmann::json(value).dump()) {}

Json::Json(std::string_view value)
    : text_(nlohmann::json(value).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace)) {}

Json Json::Object(const Members& members) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", Json(key).text(), value.text());
  }
  return FromText("{" + text + "}");
}

Json Json::Element(const Tensor& tensor, int64_t position) {
  if (tensor.dtype() == DType::kString) return tensor.values<std::string>()[position];
  const std::string text = ElementText(tensor, position);
  const bool is_number = text.find_first_of("nj") == std::string::npos;
  return is_number ? FromText(text) : Json(text == "-nan" ? "nan" : text);
}

Json Json::Elements(const Tensor& tensor) {
  // An empty tensor takes no memory, yet has a "[], " for each place before its first empty axis.
  const Shape& shape = tensor.shape();
  RequireRoom(ElementCount(Shape(shape.begin(), std::ranges::find(shape, 0))), 4);

  std::string text;
  int64_t position = 0;
  const auto append = [&](const auto& self, int axis) -> void {
    if (axis == tensor.rank()) {
      text += Element(tensor, position++).text();
      return;
    }
    text += '[';
    for (int64_t index = 0; index < tensor.shape()[axis]; ++index) {
      if (index > 0) text += ", ";
      self(self, axis + 1);
    }
    text += ']';
  };
  append(append, 0);
  return FromText(std::move(text));
}

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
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
