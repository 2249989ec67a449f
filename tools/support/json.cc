#include "tools/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include "core/allocator.h"
#include "core/error.h"
#include "core/shape.h"
#include "tools/formats/content.h"
#include "tools/support/tensor_text.h"

namespace ortlite::cli {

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
  const nlohmann::json whole = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!whole.is_structured()) return std::nullopt;
  const nlohmann::json& table = whole.contains("id2label") ? whole.at("id2label") : whole;
  std::vector<std::string> labels;
  for (size_t index = 0; index < table.size(); ++index) {
    const auto found =
        table.is_array() ? table.begin() + static_cast<int64_t>(index) : table.find(std::to_string(index));
    if (found == table.end() || !found->is_string()) Invalid("its JSON has no text for class {}", index);
    labels.push_back(found->get<std::string>());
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
