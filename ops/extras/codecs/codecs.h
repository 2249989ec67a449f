// What the module ortlite_codecs offers. It uses none of ortlite's compiled code, so any binary can load it.
// Failures are std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "core/function_ref.h"

namespace ortlite {

using Bytes = std::span<const uint8_t>;

// A decoded pixel is red, green, blue and a byte that means nothing.
inline constexpr int kPixelBytes = 4;

// Returns room for that many pixels, row by row, or throws. A decoder calls it once, before it allocates much itself.
using AllocatePixels = FunctionRef<uint8_t*(int64_t height, int64_t width)>;

using Matcher = std::function<bool(const std::string& text)>;

struct Codecs {
  void (*decode_image)(Bytes file, AllocatePixels allocate);
  Matcher (*compile_full_match)(const std::string& pattern);
};

}  // namespace ortlite

extern "C" __attribute__((visibility("default"))) const ortlite::Codecs* OrtliteCodecs();
