#include "tools/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <sstream>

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

[[noreturn]] void RefuseMalformed(const nlohmann::json::exception& error, std::string_view where = "") {
  const std::string_view message = error.what();
  Invalid("its JSON is malformed{}: {}", where, Printable(message.substr(message.find("] ") + 2)));
}

// A tree would drop a key that repeats, and round a number twice.
class MapReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit MapReader(FunctionRef<void(const std::vector<JsonEntry>&)> take) : take_(take) {}

  bool null() override { return Put("nan"); }
  bool boolean(bool value) override { return Put(value ? "1" : "0"); }
  bool number_integer(number_integer_t value) override { return Put(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Put(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return Put(text); }
  bool string(string_t& text) override { return Put(text, /*is_text=*/true); }
  bool binary(binary_t& /*bytes*/) override { RefuseLayout(); }

  bool start_object(size_t /*count*/) override {
    if (std::exchange(in_object_, true)) RefuseLayout();
    return true;
  }
  bool key(string_t& text) override {
    entries_.push_back({text});
    return true;
  }
  bool end_object() override {
    take_(std::exchange(entries_, {}));
    in_object_ = false;
    ++count_;
    return true;
  }
  bool start_array(size_t /*count*/) override {
    if (in_object_ || std::exchange(in_list_, true)) RefuseLayout();
    return true;
  }
  bool end_array() override {
    in_list_ = false;
    return true;
  }

  // Of objects that follow one another, each counts its own lines.
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    RefuseMalformed(error, fmt::format(" at map {}", count_ + 1));
  }

 private:
  bool Put(std::string value, bool is_text = false) {
    if (!in_object_) RefuseLayout();
    entries_.back().value = std::move(value);
    entries_.back().is_text = is_text;
    return true;
  }

  [[noreturn]] void RefuseLayout() const {
    if (!in_object_) Invalid("map {} is not an object, such as {{\"age\": 30}}", count_ + 1);
    Invalid("map {}: the value of {} is neither a number nor a string", count_ + 1, Quoted(entries_.back().key));
  }

  FunctionRef<void(const std::vector<JsonEntry>&)> take_;
  std::vector<JsonEntry> entries_;
  int64_t count_ = 0;
  bool in_object_ = false;
  bool in_list_ = false;
};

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
    RefuseMalformed(error);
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

void ParseJsonMaps(std::string_view text, FunctionRef<void(const std::vector<JsonEntry>&)> take) {
  std::istringstream stream{std::string(text)};
  MapReader reader(take);
  while ((stream >> std::ws).good())
    nlohmann::json::sax_parse(stream, &reader, nlohmann::json::input_format_t::json, /*strict=*/false);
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
