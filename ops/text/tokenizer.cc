// com.microsoft's Tokenizer, with which scikit-learn's text vectorizers are converted.
#include "ops/text/tokenizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/system/allocator.h"
#include "core/system/interruption.h"
#include "core/tensor/elements.h"
#include "core/unicode.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

Searcher (*search_compiler)(const std::string& pattern) = nullptr;

bool StartsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

// Where the character after the one at `position` starts. Past the end for the end.
size_t NextCharacter(std::string_view text, size_t position) {
  do {
    ++position;
  } while (position < text.size() && !StartsCharacter(text[position]));
  return position;
}

using ByteSet = std::array<bool, 256>;

// What stands between the brackets of [a-z0-9_]. Nothing if it has anything but ASCII characters and ranges.
std::optional<ByteSet> ParseClass(std::string_view list) {
  const auto is_plain = [](char c) {
    return c >= ' ' && c <= '~' && std::string_view("[]\\^-").find(c) == std::string_view::npos;
  };
  ByteSet members{};
  while (!list.empty()) {
    const bool is_range = list.size() >= 3 && list[1] == '-';
    const char low = list[0];
    const char high = list[is_range ? 2 : 0];
    if (!is_plain(low) || !is_plain(high) || high < low) return std::nullopt;
    std::fill(members.begin() + low, members.begin() + high + 1, true);
    list.remove_prefix(is_range ? 3 : 1);
  }
  return members;
}

Searcher SearcherOfRuns(const ByteSet& members, size_t shortest) {
  return [members, shortest](std::string_view text, size_t from) -> std::optional<std::string_view> {
    const auto is_member = [&](size_t position) { return members[static_cast<uint8_t>(text[position])]; };
    for (size_t end = from; end < text.size(); from = end) {
      while (from < text.size() && !is_member(from)) ++from;
      for (end = from; end < text.size() && is_member(end);) ++end;
      if (end - from >= shortest) return text.substr(from, end - from);
    }
    return std::nullopt;
  };
}

// The usual patterns only ask for runs of some characters, which needs no library: the converter's [a-zA-Z0-9_]+, and
// scikit-learn's \b\w\w+\b with its variants. A whole run of \w has a \b at each end.
std::optional<Searcher> CompileRuns(std::string_view pattern) {
  if (pattern.size() >= 4 && pattern.starts_with('[') && pattern.ends_with("]+")) {
    const std::optional<ByteSet> members = ParseClass(pattern.substr(1, pattern.size() - 3));
    return members ? std::optional(SearcherOfRuns(*members, 1)) : std::nullopt;
  }
  if (pattern.size() > 4 && pattern.starts_with("\\b") && pattern.ends_with("\\b"))
    pattern = pattern.substr(2, pattern.size() - 4);
  size_t shortest = pattern == "\\w+" ? 1 : pattern == "\\w\\w+" ? 2 : 0;
  for (size_t count = 1; count < 10; ++count) {
    if (pattern == fmt::format("\\w{{{},}}", count)) shortest = count;
  }
  return shortest > 0 ? std::optional(SearcherOfRuns(*ParseClass("a-zA-Z0-9_"), shortest)) : std::nullopt;
}

Searcher Compile(const std::string& pattern) {
  if (std::optional<Searcher> runs = CompileRuns(pattern)) return *std::move(runs);
  if (search_compiler == nullptr) {
    Unsupported("the pattern {} needs the optional library ortlite_extras, which this program has not registered",
                Quoted(pattern));
  }
  return search_compiler(pattern);
}

class TokenizerOp final : public TokenizingOp {
 public:
  explicit TokenizerOp(NodeDef& node)
      : marks_(node.GetInt("mark") != 0),
        padding_(node.GetString("pad_value")),
        least_characters_(node.GetInt("mincharnum")) {
    if (least_characters_ < 1) Invalid("mincharnum must be positive, but is {}", least_characters_);
    const std::vector<std::string> separators = node.GetStrings("separators");
    const std::string pattern = node.GetString("tokenexp", "");
    if (separators.empty() && pattern.empty()) Invalid("it needs either separators or a tokenexp");
    const bool by_characters = separators.empty() ? pattern == "." : separators == std::vector<std::string>{""};
    if (by_characters) {
      if (least_characters_ > 1) Invalid("each token is one character, but mincharnum is {}", least_characters_);
    } else if (separators.empty()) {
      token_ = Compile(pattern);
    } else {
      for (const std::string& separator : separators) separators_.push_back(Compile(separator));
    }
  }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& texts = inputs[0].tensor();
    Shape shape = texts.shape();
    CheckShape(shape);
    if (texts.size() == 0) {
      shape.back() = 0;  // By the operator's definition there is then no axis of tokens.
      return {Tensor(DType::kString, shape)};
    }
    Tokens tokens;
    std::vector<size_t> starts = {0};
    size_t most = 0;
    for (const std::string& text : texts.values<std::string>()) {
      RequireRoom(std::ssize(tokens) + std::ssize(text), 2 * sizeof(std::string_view));
      Tokenize(text, tokens);
      most = std::max(most, tokens.size() - starts.back());
      starts.push_back(tokens.size());
    }
    const size_t width = PaddedLength(most);
    shape.push_back(static_cast<int64_t>(width));
    RequireRoom(ElementCount(shape), std::ssize(padding_) + 1);
    Tensor result = UninitializedTensor(DType::kString, shape);
    for (int64_t row = 0; row < texts.size() && width > 0; ++row) {
      const std::span<std::string> cells = result.values<std::string>().subspan(row * width, width);
      auto cell = cells.begin();
      for (size_t token = starts[row]; token < starts[row + 1]; ++token) (cell++)->append(tokens[token]);
      for (; cell != cells.end(); ++cell) cell->append(padding_);
    }
    return {std::move(result)};
  }

  void Tokenize(std::string_view text, Tokens& tokens) const override {
    if (!IsUtf8(text)) Invalid("{} is not valid UTF-8", Quoted(text));
    if (marks_) tokens.emplace_back("\x02");
    Cut(text, tokens);
    if (marks_) tokens.emplace_back("\x03");
  }

  size_t PaddedLength(size_t most) const override { return marks_ && most == 2 ? 0 : most; }
  std::string_view padding() const override { return padding_; }

 private:
  bool IsLongEnough(std::string_view token) const {
    return std::ssize(token) >= least_characters_ &&
           (least_characters_ == 1 || std::ranges::count_if(token, StartsCharacter) >= least_characters_);
  }

  void Cut(std::string_view text, Tokens& tokens) const {
    if (token_ != nullptr) return Match(text, tokens);
    if (separators_.empty()) {
      for (size_t from = 0; from < text.size(); from += tokens.back().size())
        tokens.push_back(text.substr(from, NextCharacter(text, from) - from));
      return;
    }
    Tokens pieces = {text};
    for (const Searcher& separator : separators_) {
      for (const std::string_view piece : std::exchange(pieces, {})) Split(piece, separator, pieces);
    }
    tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  }

  void Match(std::string_view text, Tokens& tokens) const {
    for (size_t from = 0; from < text.size();) {
      CountWork(static_cast<int64_t>(text.size() - from));  // A search may read that far.
      const std::optional<std::string_view> match = token_(text, from);
      if (!match) return;
      const size_t start = match->data() - text.data();
      const bool counts = IsLongEnough(*match);
      if (counts) tokens.push_back(*match);
      from = counts ? start + match->size() : NextCharacter(text, start);
    }
  }

  // A separator that matches the empty string takes one character, as in onnxruntime.
  void Split(std::string_view text, const Searcher& separator, Tokens& tokens) const {
    for (size_t from = 0; from < text.size();) {
      CountWork(static_cast<int64_t>(text.size() - from));
      const std::optional<std::string_view> match = separator(text, from);
      const size_t end = match ? match->data() - text.data() : text.size();
      if (const std::string_view token = text.substr(from, end - from); IsLongEnough(token)) tokens.push_back(token);
      from = match && !match->empty() ? end + match->size() : NextCharacter(text, end);
    }
  }

  bool marks_;
  std::string padding_;
  int64_t least_characters_;
  Searcher token_;                    // With neither this
  std::vector<Searcher> separators_;  // nor these, each character is a token.
};

}  // namespace

void TokenizingOp::CheckShape(const Shape& texts) {
  if (texts.size() != 1 && texts.size() != 2) Invalid("X must have the shape [C] or [N,C], not {}", ToString(texts));
}

void SetSearchCompiler(Searcher (*compile)(const std::string& pattern)) { search_compiler = compile; }

void RegisterTokenizer(Registry& registry) {
  registry.Add({"Tokenizer", 1, {}, {}, kStringType, Parse<TokenizerOp>, kMicrosoftDomain});
}

}  // namespace ortlite
