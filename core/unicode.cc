#include "core/unicode.h"

#include <utf8/checked.h>
#include <utf8/unchecked.h>

#include <cstdint>
#include <cstring>
#include <iterator>

namespace ortlite {

bool IsUtf8(std::string_view text) {
  // Most text is ASCII, which is passed over a word at a time.
  for (uint64_t word = 0; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
    std::memcpy(&word, text.data(), sizeof(word));
    if ((word & 0x8080808080808080) != 0) break;
  }
  return utf8::is_valid(text.begin(), text.end());
}

std::optional<std::u32string> FromUtf8(std::string_view text) {
  if (!IsUtf8(text)) return std::nullopt;
  std::u32string points;
  points.reserve(text.size());
  utf8::unchecked::utf8to32(text.begin(), text.end(), std::back_inserter(points));
  return points;
}

std::optional<std::string> ToUtf8(std::u32string_view text) {
  try {
    std::string bytes;
    utf8::utf32to8(text.begin(), text.end(), std::back_inserter(bytes));
    return bytes;
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
}

std::optional<std::string> ToUtf8(std::u16string_view text) {
  try {
    std::string bytes;
    bytes.reserve(text.size());
    utf8::utf16to8(text.begin(), text.end(), std::back_inserter(bytes));
    return bytes;
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
}

std::optional<char32_t> TakeCodePoint(std::string_view& text) {
  // utf8::next would throw for each invalid byte, which is too slow for binary data.
  constexpr size_t kLongestSequence = 4;
  const std::string_view head = text.substr(0, kLongestSequence);
  if (utf8::find_invalid(head.begin(), head.end()) == head.begin()) return std::nullopt;
  const char* next = text.data();
  const char32_t point = utf8::unchecked::next(next);
  text.remove_prefix(next - text.data());
  return point;
}

}  // namespace ortlite
