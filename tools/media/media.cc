#include "tools/media/media.h"

namespace ortlite::media {
namespace {

std::string DecodePicture(std::string_view file, bool keep_indices, AllocatePicture allocate) {
  const EncodedPicture bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  return file.starts_with("\x89PNG") ? DecodePng(bytes, keep_indices, allocate) : DecodeJpeg(bytes, allocate);
}

constexpr Functions kFunctions = {DecodePicture, EncodePng,   EncodeJpeg,  DecodeSound,
                                  EncodeWav,     OpenArchive, WriteArchive};

}  // namespace
}  // namespace ortlite::media

const ortlite::media::Functions* OrtliteMedia() { return &ortlite::media::kFunctions; }
