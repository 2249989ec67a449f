#include "tools/formats/literal.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr int kMostAxes = 32;

template <typename T>
std::optional<T> ParseWord(std::string_view word) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::string lower = Lowercase(std::string(word));
    return lower == "true" || lower == "false" ? std::optional(lower == "true") : std::nullopt;
  } else {
    if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
    return ParseNumber<T>(word);
  }
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Tensor Parse() {
    const Shape shape = Item(0);
    SkipSpaces();
    if (!rest_.empty()) Invalid("{} follows its end", Quoted(rest_));
    if (!texts_.empty()) {
      if (!words_.empty()) Invalid("it mixes text with {}", Quoted(words_[0]));
      return Tensor::From<std::string>(shape, texts_);
    }
    for (const auto convert : {&Parser::As<int64_t>, &Parser::As<uint64_t>, &Parser::As<double>, &Parser::As<bool>}) {
      if (std::optional<Tensor> tensor = (this->*convert)(shape)) return *std::move(tensor);
    }
    Invalid("{} is not a number", Quoted(*std::ranges::find_if_not(words_, [](std::string_view word) {
              return ParseWord<double>(word).has_value();
            })));
  }

 private:
  void SkipSpaces() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n"))); }

  bool Accept(char letter) {
    SkipSpaces();
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Shape Item(int depth) {
    if (Accept('[')) return List(depth + 1);
    for (const char quote : {'"', '\''}) {
      if (!Accept(quote)) continue;
      const size_t end = rest_.find(quote);
      if (end == std::string_view::npos) Invalid("a quotation mark is not closed");
      texts_.emplace_back(rest_.substr(0, end));
      rest_.remove_prefix(end + 1);
      return {};
    }
    words_.push_back(rest_.substr(0, rest_.find_first_of(" \t\r\n,[]")));
    if (words_.back().empty()) Invalid("{} is missing", rest_.empty() ? "a closing bracket" : "an element");
    rest_.remove_prefix(words_.back().size());
    return {};
  }

  // Commas are optional, as NumPy prints none.
  Shape List(int depth) {
    if (depth > kMostAxes) Invalid("it has more than {} axes", kMostAxes);
    Shape shape;
    int64_t count = 0;
    for (; !Accept(']'); ++count) {
      const Shape item = Item(depth);
      if (count > 0 && item != shape) Invalid("its rows differ in length");
      shape = item;
      Accept(',');
    }
    shape.insert(shape.begin(), count);
    return shape;
  }

  template <typename T>
  std::optional<Tensor> As(const Shape& shape) const {
    Tensor tensor(kDTypeOf<T>, shape);
    for (size_t index = 0; index < words_.size(); ++index) {
      const std::optional<T> value = ParseWord<T>(words_[index]);
      if (!value) return std::nullopt;
      tensor.values<T>()[index] = *value;
    }
    return tensor;
  }

  std::string_view rest_;
  std::vector<std::string_view> words_;
  std::vector<std::string> texts_;
};

}  // namespace

bool LooksLikeLiteral(std::string_view text) {
  if (text.starts_with('{')) return text.ends_with('}') || text.find('"') != std::string_view::npos;
  // A pattern such as [ab]*.png starts with a bracket too.
  if (text.starts_with('['))
    return text.ends_with(']') || text.ends_with(',') || text.find(']') == std::string_view::npos;
  return ParseWord<double>(text) || ParseWord<bool>(text);
}

Tensor ParseLiteral(std::string_view text) {
  try {
    return Parser(text).Parse();
  } catch (const Error& error) {
    Invalid("cannot read the value {}: {}. A list looks like '[1, 2, 3]', in quotes for the shell", Quoted(text),
            error.what());
  }
}

}  // namespace ortlite::cli
