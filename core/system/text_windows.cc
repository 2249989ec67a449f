#include <windows.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/error.h"
#include "core/system/windows_text.h"
#include "core/unicode.h"

namespace ortlite {

std::wstring Wide(std::string_view text) {
  if (!IsUtf8(text)) Invalid("{} is not valid UTF-8", Quoted(text));
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string Utf8(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, narrow.data(), 3 * size, nullptr, nullptr));
  return narrow;
}

std::wstring SystemPath(std::string_view path) {
  constexpr size_t kLongestPlainPath = MAX_PATH - 13;  // That of a folder must leave room for a short name.
  std::wstring given = Wide(path);
  if (given.starts_with(LR"(\\?\)")) return given;
  std::wstring full;
  // Given too little room, it tells how much it needs. Another thread may change the current folder meanwhile.
  for (DWORD length = MAX_PATH; length > full.size();) {
    full.resize(length);
    length = GetFullPathNameW(given.c_str(), length, full.data(), nullptr);
    if (length == 0) return given;  // Whoever opens it is told why.
    if (length < full.size()) full.resize(length);
  }
  if (full.size() <= kLongestPlainPath || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string ErrorText(uint32_t error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return std::generic_category().message(ENOENT);
    case ERROR_ACCESS_DENIED:
      return std::generic_category().message(EACCES);
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return std::generic_category().message(EEXIST);
    case ERROR_DISK_FULL:
      return std::generic_category().message(ENOSPC);
    default:
      break;
  }
  constexpr DWORD kOnOneLine =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 512> buffer{};
  const DWORD length = FormatMessageW(kOnOneLine, nullptr, error, 0, buffer.data(), buffer.size(), nullptr);
  std::string text = Utf8({buffer.data(), length});
  text.erase(text.find_last_not_of(". ") + 1);
  return text.empty() ? fmt::format("error {} of Windows", error) : text;
}

}  // namespace ortlite
