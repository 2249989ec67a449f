// JSON, behind an interface that keeps the library's slow header in one file.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite::cli {

// A finished JSON value. Its text is ASCII and valid, whatever bytes a string held.
// NOLINTBEGIN(google-explicit-constructor): objects are written as {{"runs", 3}, {"isa", "avx2"}}.
class Json {
 public:
  using Members = std::vector<std::pair<std::string_view, Json>>;

  Json() = default;  // null
  Json(bool value) : text_(value ? "true" : "false") {}
  template <std::integral Integer>
  Json(Integer value) : text_(std::to_string(value)) {}
  Json(double value);  // null unless it is finite.
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  template <typename T>
  static Json Array(const std::vector<T>& items) {
    std::string text;
    for (const T& item : items) text += (text.empty() ? "" : ", ") + Json(item).text();
    return FromText("[" + text + "]");
  }
  static Json Object(const Members& members);

  // Nested lists. NaN and the infinities are the strings "nan", "inf" and "-inf"; a complex number is a string too.
  static Json Elements(const Tensor& tensor);
  static Json Element(const Tensor& tensor, int64_t position);

  const std::string& text() const { return text_; }

 private:
  static Json FromText(std::string text);

  std::string text_ = "null";
};
// NOLINTEND(google-explicit-constructor)

// The names in a JSON list, in an object keyed by index, or in the "id2label" of one; or as Keras has them, in pairs of
// an identifier and a name, or as the keys of their indices. Nothing if `text` is not JSON.
std::optional<std::vector<std::string>> ParseJsonLabels(const std::string& text);

// A number in the object that a JSON file holds, if it has that key.
std::optional<double> ReadJsonNumber(const std::string& path, const std::string& key);

}  // namespace ortlite::cli
