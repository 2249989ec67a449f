#include "tools/media/media.h"

namespace ortlite::media {
namespace {

std::string DecodePicture(std::string_view file, bool keep_indices, AllocatePicture allocate) {
  return file.starts_with("\x89PNG") ? DecodePng(file, keep_indices, allocate) : DecodeJpeg(file, allocate);
}

constexpr Functions kFunctions = {DecodePicture, EncodePng,   EncodeJpeg,  DecodeSound,
                                  EncodeWav,     OpenArchive, WriteArchive};

}  // namespace
}  // namespace ortlite::media

const ortlite::media::Functions* OrtliteMedia() { return &ortlite::media::kFunctions; }
