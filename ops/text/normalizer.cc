// StringNormalizer. Case changes one code point at a time, by the C library's Unicode tables, so the result does not
// depend on which languages' locales a machine has installed.
#include <algorithm>
#include <locale>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/unicode.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

enum class Case : uint8_t { kUnchanged, kLower, kUpper };

#if defined(_WIN32)
// Windows has other tables, and a wchar_t of 16 bits. So the build writes down those of Linux, in ascending order.
struct CasePair {
  char32_t from;
  char32_t to;
};
#include "ortlite_case_tables.inc"

char32_t ChangeCaseBeyondAscii(char32_t code, Case wanted) {
  const auto table = wanted == Case::kUpper ? std::span<const CasePair>(kToUpper) : std::span<const CasePair>(kToLower);
  const auto found = std::ranges::lower_bound(table, code, {}, &CasePair::from);
  return found != table.end() && found->from == code ? found->to : code;
}
#else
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

char32_t ChangeCaseBeyondAscii(char32_t code, Case wanted) {
  static const std::locale unicode = FindUnicodeLocale();
  const auto letter = static_cast<wchar_t>(code);
  return static_cast<char32_t>(wanted == Case::kUpper ? std::toupper(letter, unicode) : std::tolower(letter, unicode));
}
#endif

// Turkish and Azerbaijani keep the dot on an i, or its absence.
char32_t ChangeCase(char32_t code, Case wanted, bool turkic) {
  constexpr char32_t kDottedCapitalI = 0x130;
  constexpr char32_t kDotlessSmallI = 0x131;
  if (wanted == Case::kUpper && code >= 'a' && code <= 'z') return turkic && code == 'i' ? kDottedCapitalI : code - 32;
  if (wanted == Case::kLower && code >= 'A' && code <= 'Z') return turkic && code == 'I' ? kDotlessSmallI : code + 32;
  return code < 0x80 ? code : ChangeCaseBeyondAscii(code, wanted);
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
    Tensor result(DType::kString, shape);
    std::ranges::move(kept, result.values<std::string>().begin());
    return {std::move(result)};
  }

 private:
  std::string InCase(std::string_view text, Case wanted) const {
    if (wanted == Case::kUnchanged) return std::string(text);
    if (!turkic_ && std::ranges::all_of(text, [](char byte) { return static_cast<uint8_t>(byte) < 0x80; })) {
      const char first = wanted == Case::kUpper ? 'a' : 'A';
      std::string changed(text);
      for (char& letter : changed)
        letter = static_cast<char>(letter ^ (static_cast<uint8_t>(letter - first) < 26 ? 32 : 0));
      return changed;
    }
    std::optional<std::u32string> points = FromUtf8(text);
    if (!points) Invalid("{} is not valid UTF-8", Quoted(text));
    for (char32_t& point : *points) point = ChangeCase(point, wanted, turkic_);
    return ToUtf8(*points).value_or("");  // The other case of a valid code point is valid.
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
