#include "tools/formats/unicode.h"

#include <bit>
#include <cstdint>

namespace ortlite::cli {
namespace {

bool IsScalarValue(char32_t point) { return point <= 0x10ffff && (point < 0xd800 || point > 0xdfff); }

int ContinuationBytes(char32_t point) {
  if (point < 0x80) return 0;
  if (point < 0x800) return 1;
  return point < 0x10000 ? 2 : 3;
}

}  // namespace

std::optional<std::string> ToUtf8(std::u32string_view text) {
  std::string bytes;
  for (const char32_t point : text) {
    if (!IsScalarValue(point)) return std::nullopt;
    int rest = ContinuationBytes(point);
    const char32_t marker = rest == 0 ? 0 : 0xff80 >> rest;
    bytes += static_cast<char>(marker | point >> (6 * rest));
    while (rest-- > 0) bytes += static_cast<char>(0x80 | (point >> (6 * rest) & 0x3f));
  }
  return bytes;
}

std::optional<std::u32string> FromUtf8(std::string_view text) {
  std::u32string points;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int ones = std::countl_one(lead);
    if (ones == 1 || ones > 4) return std::nullopt;
    const int rest = ones == 0 ? 0 : ones - 1;
    char32_t point = lead & (0x7f >> ones);
    for (int count = 0; count < rest; ++count) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return std::nullopt;
      point = point << 6 | (text[at++] & 0x3f);
    }
    if (!IsScalarValue(point) || ContinuationBytes(point) != rest) return std::nullopt;
    points += point;
  }
  return points;
}

}  // namespace ortlite::cli
