// The functions behind the table's entries.
#pragma once

#include <string_view>

#include "bindings/onnxruntime/abi.h"

namespace ortlite::onnxruntime {

using Text = std::string_view;

#define ORTLITE_CHECKED(name, ...) void name(__VA_ARGS__);
#define ORTLITE_PLAIN(result, name, ...) result name(__VA_ARGS__) noexcept;
#define ORTLITE_MISSING(name)
#define ORTLITE_EMPTY(name)
#include "bindings/onnxruntime/entries.inc"

// What OrtGetApiBase returns.
const OrtApiBase& ApiBase();

}  // namespace ortlite::onnxruntime
