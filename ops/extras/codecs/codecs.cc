#include "ops/extras/codecs/codecs.h"

#include <re2/re2.h>

#include <memory>

#include "ops/extras/codecs/decoders.h"

namespace ortlite {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace): signatures hold zero bytes.

void DecodeImage(Bytes file, AllocatePixels allocate) {
  const std::string_view head(reinterpret_cast<const char*>(file.data()), file.size());
  if (head.starts_with("\x89PNG")) {
    DecodePng(file, allocate);
  } else if (head.starts_with("\xFF\xD8")) {
    DecodeJpeg(file, allocate);
  } else if (head.starts_with("\0\0\0\x0CjP  "sv) || head.starts_with("\xFF\x4F\xFF\x51")) {
    DecodeJpeg2000(file, allocate);
  } else if (head.starts_with("RIFF")) {
    DecodeWebp(file, allocate);
  } else if (head.starts_with("II") || head.starts_with("MM")) {
    DecodeTiff(file, allocate);
  } else if (head.starts_with("BM")) {
    DecodeBmp(file, allocate);
  } else if (head >= "P1" && head < "P7") {
    DecodePnm(file, allocate);
  } else {
    throw std::runtime_error(
        fmt::format("the {} bytes are not a BMP, JPEG, JPEG 2000, PNG, PNM, TIFF or WebP image", file.size()));
  }
}

Matcher CompileFullMatch(const std::string& pattern) {
  auto expression = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!expression->ok()) throw std::runtime_error("the pattern is not valid RE2 syntax: " + expression->error());
  return [expression](const std::string& text) { return RE2::FullMatch(text, *expression); };
}

}  // namespace
}  // namespace ortlite

const ortlite::Codecs* OrtliteCodecs() {
  static constexpr ortlite::Codecs kCodecs = {ortlite::DecodeImage, ortlite::CompileFullMatch};
  return &kCodecs;
}
