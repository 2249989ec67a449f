// Compiled in fmt's header-only mode, this emits the functions of its library that ortlite calls.
#include <fmt/format.h>

#include <cstdio>
#include <string>

[[gnu::used]] static std::string (*const kFormat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
[[gnu::used]] static void (*const kPrint)(fmt::string_view, fmt::format_args) = &fmt::vprint;
[[gnu::used]] static void (*const kPrintTo)(std::FILE*, fmt::string_view, fmt::format_args) = &fmt::vprint;

// A file calls these if it instantiates a formatter of numbers, as fmt::join does.
[[gnu::used]] static auto* const kThousandsSeparator = &fmt::detail::thousands_sep_impl<char>;
[[gnu::used]] static auto* const kDecimalPoint = &fmt::detail::decimal_point_impl<char>;
