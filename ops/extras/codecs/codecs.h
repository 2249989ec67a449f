// What the module ortlite_codecs offers. It uses none of ortlite's compiled code, so any binary can load it.
// Failures are std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "ops/extras/pictures/pictures.h"
#include "ops/text/searcher.h"

namespace ortlite {

// A sample in [0, most] as one in [0, 255].
inline uint8_t ScaleToByte(uint64_t sample, uint64_t most) {
  return static_cast<uint8_t>(most == 255 ? sample : (sample * 255 + most / 2) / most);
}

using Matcher = std::function<bool(const std::string& text)>;

struct Codecs {
  void (*decode_image)(EncodedPicture file, AllocatePicture allocate);
  Matcher (*compile_full_match)(const std::string& pattern);
  Searcher (*compile_search)(const std::string& pattern);
};

}  // namespace ortlite

extern "C" __attribute__((visibility("default"))) const ortlite::Codecs* OrtliteCodecs();
