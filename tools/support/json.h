// JSON, behind an interface that keeps the library's slow header in one file.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/function_ref.h"
#include "ortlite/tensor.h"

namespace ortlite::cli {

// A finished JSON value.
// NOLINTBEGIN(google-explicit-constructor): objects are written as {{"runs", 3}, {"isa", "avx2"}}.
class Json {
 public:
  using Members = std::vector<std::pair<std::string_view, Json>>;

  Json() = default;  // null
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>>(value)) {}
  Json(double value);  // null unless it is finite.
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json Array(const std::vector<Json>& items);
  template <typename T>
  static Json Array(const std::vector<T>& items) {
    return Array(std::vector<Json>(items.begin(), items.end()));
  }
  static Json Object(const Members& members);

  // Nested lists. NaN and the infinities are the strings "nan", "inf" and "-inf"; a complex number is a string too.
  static Json Elements(const Tensor& tensor);
  static Json Element(const Tensor& tensor, int64_t position);

  // One line of ASCII. It is valid JSON whatever bytes a string holds.
  std::string text() const;

 private:
  static Json Holding(nlohmann::ordered_json tree, std::vector<Tensor> tensors = {});
  nlohmann::ordered_json Tree() const;

  std::shared_ptr<const nlohmann::ordered_json> tree_;  // Empty for null.
  // As nodes of the tree, a tensor's elements would take ten times the memory of their text. So the tree holds only a
  // mark for each of these, at which text() writes them.
  std::vector<Tensor> tensors_;
};
// NOLINTEND(google-explicit-constructor)

// The names in a JSON list, in an object keyed by index, or in the "id2label" of one; or as Keras has them, in pairs of
// an identifier and a name, or as the keys of their indices. Nothing if `text` is not JSON.
std::optional<std::vector<std::string>> ParseJsonLabels(const std::string& text);

struct JsonEntry {
  std::string key;
  std::string value;  // A number keeps its digits. true and false are 1 and 0, and null is nan.
  bool is_text = false;
};

// Calls `take` for an object, for each in a list, or for each of several that follow one another.
void ParseJsonMaps(std::string_view text, FunctionRef<void(const std::vector<JsonEntry>&)> take);

// A number in the object that a JSON file holds, if it has that key.
std::optional<double> ReadJsonNumber(const std::string& path, const std::string& key);

}  // namespace ortlite::cli
