// The formats that only ImageDecoder reads. Each decoder throws PictureError, and gives pixels of kPixelBytes.
#pragma once

#include <cstdint>

#include "ops/extras/codecs/codecs.h"

namespace ortlite {

void DecodeBmp(EncodedPicture file, AllocatePicture allocate);
void DecodeJpeg2000(EncodedPicture file, AllocatePicture allocate);
void DecodePnm(EncodedPicture file, AllocatePicture allocate);
void DecodeTiff(EncodedPicture file, AllocatePicture allocate);
void DecodeWebp(EncodedPicture file, AllocatePicture allocate);

// Red, green, blue and a byte that means nothing, since ImageDecoder drops alpha.
inline constexpr int kPixelBytes = 4;

inline uint8_t* AllocatePixels(AllocatePicture allocate, int64_t height, int64_t width) {
  return static_cast<uint8_t*>(allocate({height, width, kPixelBytes}));
}

}  // namespace ortlite
