// UTF-8, which is how ONNX holds text. Surrogates, overlong forms and code points above U+10FFFF are invalid.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ortlite {

bool IsUtf8(std::string_view text);

// Each gives nothing if the text is invalid.
std::optional<std::u32string> FromUtf8(std::string_view text);
std::optional<std::string> ToUtf8(std::u32string_view text);
std::optional<std::string> ToUtf8(std::u16string_view text);

// Removes the code point that `text` starts with. If there is no valid one, it gives nothing and leaves `text` alone.
std::optional<char32_t> TakeCodePoint(std::string_view& text);

}  // namespace ortlite
