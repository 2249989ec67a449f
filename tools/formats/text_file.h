#pragma once

#include <string>
#include <string_view>

namespace ortlite::cli {

// Whether a file that starts with these bytes is text: it has a byte-order mark of UTF-16, or none of the control
// characters that text lacks.
bool LooksLikeText(std::string_view head);

// A text file's bytes without their byte-order mark, and as UTF-8 if the mark says UTF-16. Nothing else is checked.
std::string DecodeText(std::string bytes);

}  // namespace ortlite::cli
