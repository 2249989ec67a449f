// NumPy holds text as code points, and ONNX as UTF-8.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ortlite::cli {

// Nothing if the text is not valid Unicode.
std::optional<std::string> ToUtf8(std::u32string_view text);
std::optional<std::u32string> FromUtf8(std::string_view text);

}  // namespace ortlite::cli
