#include "tools/formats/text_file.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/unicode.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

bool IsUtf16(std::string_view bytes) { return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"); }

// Nothing if the last unit is cut short.
std::optional<std::u16string> Utf16Units(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const size_t high = bytes.starts_with("\xfe") ? 0 : 1;
  std::u16string units(bytes.size() / 2, u'\0');
  for (size_t at = 0; at < units.size(); ++at) {
    units[at] = static_cast<uint8_t>(bytes[2 * at + high]) << 8 | static_cast<uint8_t>(bytes[2 * at + 1 - high]);
  }
  return units;
}

// As Excel, PowerShell and Notepad write it. The byte-order mark becomes that of UTF-8.
std::string FromUtf16(std::string bytes) {
  RequireRoom(std::ssize(bytes), 2);
  const std::optional<std::u16string> units = Utf16Units(std::exchange(bytes, {}));
  std::optional<std::string> text = units ? ToUtf8(*units) : std::nullopt;
  if (!text) Invalid("its UTF-16 cannot be read. Save it as UTF-8");
  return *std::move(text);
}

}  // namespace

bool LooksLikeText(std::string_view head) {
  // Text that was pasted into a cell may bring page breaks and a terminal's colours.
  const auto is_control = [](unsigned char byte) {
    return byte < ' ' && (byte < '\t' || byte > '\r') && byte != '\x1b';
  };
  return IsUtf16(head) || (!head.empty() && std::ranges::none_of(head, is_control));
}

std::string DecodeText(std::string bytes) {
  std::string text = IsUtf16(bytes) ? FromUtf16(std::move(bytes)) : std::move(bytes);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  return text;
}

}  // namespace ortlite::cli
