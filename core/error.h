// Throwing ortlite::Error, and putting users' text into messages.
#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>  // fmt::format has moved there.
#endif

#include <string>
#include <string_view>

#include "ortlite/error.h"

namespace ortlite {

#if FMT_VERSION >= 110000
constexpr fmt::string_view FormatText(const auto& format) { return format.get(); }
#else
constexpr fmt::string_view FormatText(fmt::string_view format) { return format; }
#endif

[[noreturn]] void ThrowFormatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  ThrowFormatted(kind, FormatText(format), fmt::make_format_args(arguments...));
}

template <typename... Arguments>
[[noreturn]] void Invalid(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  ThrowFormatted(ErrorKind::kInvalid, FormatText(format), fmt::make_format_args(arguments...));
}

template <typename... Arguments>
[[noreturn]] void Unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  ThrowFormatted(ErrorKind::kUnsupported, FormatText(format), fmt::make_format_args(arguments...));
}

// `text` with control characters and invalid UTF-8 escaped, so that it cannot steer a terminal.
std::string Printable(std::string_view text);

// Printable text in double quotes.
std::string Quoted(std::string_view text);

}  // namespace ortlite
