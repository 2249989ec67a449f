#include "tools/json.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/platform.h"

namespace ortlite::cli {

Json::Json(double value) : text_(nlohmann::json(value).dump()) {}

Json::Json(std::string_view value)
    : text_(nlohmann::json(value).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace)) {}

Json Json::Object(const std::vector<std::pair<std::string_view, Json>>& members) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", Json(key).text(), value.text());
  }
  return FromText("{" + text + "}");
}

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

std::optional<double> ReadJsonNumber(const std::string& path, const std::string& key) {
  const InputFile file(path);
  std::string text(file.size(), '\0');
  file.Read(0, file.size(), text.data());
  const nlohmann::json object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) Invalid("{} does not hold a JSON object", Quoted(path));
  const auto found = object.find(key);
  if (found == object.end()) return std::nullopt;
  if (!found->is_number()) Invalid("{} in {} is not a number", Quoted(key), Quoted(path));
  return found->get<double>();
}

}  // namespace ortlite::cli
