// One decoder for each file format. Alpha is dropped, and no colour profile, gamma or EXIF rotation is applied.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "ops/extras/codecs/codecs.h"

namespace ortlite {

void DecodeBmp(Bytes file, AllocatePixels allocate);
void DecodeJpeg(Bytes file, AllocatePixels allocate);
void DecodeJpeg2000(Bytes file, AllocatePixels allocate);
void DecodePng(Bytes file, AllocatePixels allocate);
void DecodePnm(Bytes file, AllocatePixels allocate);
void DecodeTiff(Bytes file, AllocatePixels allocate);
void DecodeWebp(Bytes file, AllocatePixels allocate);

[[noreturn]] inline void CannotDecode(std::string_view format, std::string_view reason) {
  throw std::runtime_error(fmt::format("cannot decode the {} image: {}", format, reason));
}

// A sample in [0, most] as one in [0, 255].
inline uint8_t ScaleToByte(uint64_t sample, uint64_t most) {
  return static_cast<uint8_t>(most == 255 ? sample : (sample * 255 + most / 2) / most);
}

}  // namespace ortlite
