#include "tools/formats/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "core/allocator.h"
#include "core/error.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

bool IsUtf16(std::string_view bytes) { return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"); }

// As Excel, PowerShell and Notepad write it.
std::string FromUtf16(std::string bytes) {
  RequireRoom(std::ssize(bytes), 2);
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  if (left != 0) Invalid("its UTF-16 cannot be read. Save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

}  // namespace

bool LooksLikeText(std::string_view head) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r'; };
  return IsUtf16(head) || (!head.empty() && std::ranges::none_of(head, is_control));
}

std::string DecodeText(std::string bytes) {
  std::string text = IsUtf16(bytes) ? FromUtf16(std::move(bytes)) : std::move(bytes);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  return text;
}

}  // namespace ortlite::cli
