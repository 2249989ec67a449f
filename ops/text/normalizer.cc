// StringNormalizer. Case changes one code point at a time, by the C library's Unicode tables, so the result does not
// depend on which languages' locales a machine has installed.
#include <algorithm>
#include <array>
#include <bit>
#include <locale>
#include <stdexcept>
#include <string>

#include "ops/registry.h"

namespace ortlite {
namespace {

enum class Case : uint8_t { kUnchanged, kLower, kUpper };

// Removes the code point that `text` starts with.
char32_t TakeCodePoint(std::string_view& text) {
  constexpr std::array<char32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto ones = static_cast<size_t>(std::countl_one(lead));
  const size_t length = std::max<size_t>(ones, 1);
  bool valid = ones != 1 && length <= std::min<size_t>(4, text.size());
  char32_t code = lead & (0x7FU >> ones);
  for (size_t i = 1; valid && i < length; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    valid = std::countl_one(byte) == 1;
    code = code << 6 | (byte & 0x3FU);
  }
  if (!valid || code < kSmallestOfLength[length] || code > 0x10FFFF) Invalid("{} is not valid UTF-8", Quoted(text));
  text.remove_prefix(length);
  return code;
}

void AppendCodePoint(char32_t code, std::string& text) {
  int trailing = 0;
  for (const char32_t limit : {0x80, 0x800, 0x10000}) trailing += code >= limit ? 1 : 0;
  const char32_t marker = trailing == 0 ? 0 : 0xFF80U >> trailing;
  text.push_back(static_cast<char>(marker | code >> (6 * trailing)));
  while (trailing-- > 0) text.push_back(static_cast<char>(0x80U | (code >> (6 * trailing) & 0x3FU)));
}

std::locale FindUnicodeLocale() {
  for (const char* name : {"C.UTF-8", "en_US.UTF-8"}) {
    try {
      return std::locale(name);
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  Unsupported("changing the case of letters beyond ASCII needs the locale C.UTF-8, which this machine lacks");
}

// Turkish and Azerbaijani keep the dot on an i, or its absence.
char32_t ChangeCase(char32_t code, Case wanted, bool turkic) {
  constexpr char32_t kDottedCapitalI = 0x130;
  constexpr char32_t kDotlessSmallI = 0x131;
  if (wanted == Case::kUpper && code >= 'a' && code <= 'z') return turkic && code == 'i' ? kDottedCapitalI : code - 32;
  if (wanted == Case::kLower && code >= 'A' && code <= 'Z') return turkic && code == 'I' ? kDotlessSmallI : code + 32;
  if (code < 0x80) return code;
  static const std::locale unicode = FindUnicodeLocale();
  const auto letter = static_cast<wchar_t>(code);
  return static_cast<char32_t>(wanted == Case::kUpper ? std::toupper(letter, unicode) : std::tolower(letter, unicode));
}

class StringNormalizerOp final : public DynamicOp {
 public:
  explicit StringNormalizerOp(NodeDef& node)
      : result_case_(node.GetChoice("case_change_action", {"NONE", "LOWER", "UPPER"}, Case::kUnchanged)),
        compared_case_(node.GetBool("is_case_sensitive", false) ? Case::kUnchanged : Case::kLower),
        stop_words_(node.GetStrings("stopwords")) {
    const std::string locale = node.GetString("locale", "");
    const std::string language = locale.substr(0, locale.find_first_of("_-."));
    turkic_ = language == "tr" || language == "az";
    for (std::string& word : stop_words_) word = InCase(word, compared_case_);
    std::sort(stop_words_.begin(), stop_words_.end());
  }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& /*context*/) const override {
    const Tensor& words = TensorInputs(inputs).Typed(0, "X", kStringType);
    Shape shape = words.shape();
    if (shape != Shape{words.size()} && shape != Shape{1, words.size()}) {
      Invalid("X must have the shape [C] or [1,C], not {}", ToString(shape));
    }
    std::vector<std::string> kept;
    for (const std::string& word : words.values<std::string>()) {
      if (stop_words_.empty() ||
          !std::binary_search(stop_words_.begin(), stop_words_.end(), InCase(word, compared_case_))) {
        kept.push_back(InCase(word, result_case_));
      }
    }
    if (kept.empty()) kept.emplace_back();
    shape.back() = std::ssize(kept);
    return {Tensor::From<std::string>(shape, kept)};
  }

 private:
  std::string InCase(std::string_view text, Case wanted) const {
    if (wanted == Case::kUnchanged) return std::string(text);
    std::string result;
    while (!text.empty()) AppendCodePoint(ChangeCase(TakeCodePoint(text), wanted, turkic_), result);
    return result;
  }

  Case result_case_;
  Case compared_case_;
  bool turkic_ = false;
  std::vector<std::string> stop_words_;  // Sorted.
};

}  // namespace

void RegisterStringNormalizer(Registry& registry) {
  registry.Add({"StringNormalizer", 10, {1, 1}, {1, 1}, kStringType, Parse<StringNormalizerOp>});
}

}  // namespace ortlite
