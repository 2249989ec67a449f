// The functions behind the table's entries.
#pragma once

#include <string>
#include <string_view>

#include "bindings/onnxruntime/abi.h"

namespace ortlite::onnxruntime {

using Text = std::string_view;

// What the header calls ORTCHAR_T.
#if defined(_WIN32)
using PathCharacter = char16_t;
#else
using PathCharacter = char;
#endif

// A path that a client gave. One in UTF-16 becomes UTF-8.
struct Path {
  explicit Path(const char* given) : text(given) {}
  explicit Path(const char16_t* given);

  std::string text;
};

#define ORTLITE_CHECKED(name, ...) void name(__VA_ARGS__);
#define ORTLITE_PLAIN(result, name, ...) result name(__VA_ARGS__) noexcept;
#define ORTLITE_MISSING(name)
#define ORTLITE_EMPTY(name)
#include "bindings/onnxruntime/entries.inc"

// What OrtGetApiBase returns.
const OrtApiBase& ApiBase();

}  // namespace ortlite::onnxruntime
