// Between UTF-8 and what Windows takes and tells. Only for Windows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ortlite {

// Throws if the text is not UTF-8.
std::wstring Wide(std::string_view text);

// Half a surrogate pair becomes U+FFFD.
std::string Utf8(std::wstring_view text);

// The absolute form of `path`. A long one starts with \\?\, which lifts the limit of 260 characters.
std::wstring SystemPath(std::string_view path);

// For a code of GetLastError. The commonest causes read as they do on other systems.
std::string ErrorText(uint32_t error);

}  // namespace ortlite
