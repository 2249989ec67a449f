// PNG and JPEG, for the modules ortlite_codecs and ortlite_media, which both link this code. No colour profile, gamma
// or EXIF rotation is applied.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "core/function_ref.h"

namespace ortlite {

using EncodedPicture = std::span<const uint8_t>;

// Pixels lie row by row: grey, grey and alpha, RGB or RGBA. A 16-bit sample is in the machine's byte order.
struct PictureShape {
  int64_t height = 0;
  int64_t width = 0;
  int channels = 0;
  int bits = 8;
  bool indexed = false;  // The one channel holds positions in a palette.
};

// Returns room for the pixels, or throws. A decoder calls it once, before it allocates much itself.
using AllocatePicture = FunctionRef<void*(const PictureShape&)>;

// Its text is the cause alone, such as "it is truncated". The caller names the file or the format.
class PictureError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each returns the picture's EXIF block, which may be empty. A palette's colours are looked up, unless `keep_indices`.
std::string DecodePng(EncodedPicture file, bool keep_indices, AllocatePicture allocate);
std::string DecodeJpeg(EncodedPicture file, AllocatePicture allocate);

std::string EncodePng(const void* pixels, const PictureShape& shape);
std::string EncodeJpeg(const void* pixels, const PictureShape& shape);

}  // namespace ortlite
