#include "core/error.h"

#include <cstdint>
#include <optional>

#include "core/unicode.h"

namespace ortlite {
namespace {

bool IsPrintable(char32_t point) {
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool reorders_text = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return !control && !reorders_text;
}

}  // namespace

void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    std::string_view rest = text;
    if (const std::optional<char32_t> point = TakeCodePoint(rest); point && IsPrintable(*point)) {
      result += text.substr(0, text.size() - rest.size());
      text = rest;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string Quoted(std::string_view text) { return '"' + Printable(text) + '"'; }

}  // namespace ortlite
