// Compiled in fmt's header-only mode, this emits the one function of its library that ortlite calls.
#include <fmt/format.h>

#include <string>

[[gnu::used]] static std::string (*const kFormat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
