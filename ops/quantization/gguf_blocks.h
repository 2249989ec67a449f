// The formats of DequantizePacked: blocks of a fixed number of bytes, each of which holds a fixed number of values.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ortlite {

struct BlockFormat {
  std::string_view name;
  int values = 0;
  int bytes = 0;
  // Writes one block's values. `codebook` is that of CodebookOf.
  void (*decode)(const uint8_t* block, const int8_t* codebook, float* values) = nullptr;
  std::string_view codebook = {};  // Its name in the onnx package, if the format has one.
};

inline constexpr int kMostBlockValues = 256;

// Throws if the name is unknown.
const BlockFormat& FindBlockFormat(std::string_view name);

// The vectors that a format's indices choose from, one after another. Throws if this build lacks them.
std::span<const int8_t> CodebookOf(const BlockFormat& format);

}  // namespace ortlite
