#include "ops/extras/codecs/codecs.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <memory>
#include <stdexcept>
#include <string_view>

#include "ops/extras/codecs/decoders.h"

namespace ortlite {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace): signatures hold zero bytes.

struct ImageFormat {
  std::string_view name;
  void (*decode)(EncodedPicture file, AllocatePicture allocate);
};

ImageFormat FormatOf(EncodedPicture file) {
  const std::string_view head(reinterpret_cast<const char*>(file.data()), file.size());
  if (head.starts_with("\x89PNG")) {
    return {"PNG",
            [](EncodedPicture png, AllocatePicture allocate) { DecodePng(png, /*keep_indices=*/false, allocate); }};
  }
  if (head.starts_with("\xFF\xD8")) {
    return {"JPEG", [](EncodedPicture jpeg, AllocatePicture allocate) { DecodeJpeg(jpeg, allocate); }};
  }
  if (head.starts_with("\0\0\0\x0CjP  "sv) || head.starts_with("\xFF\x4F\xFF\x51"))
    return {"JPEG 2000", DecodeJpeg2000};
  if (head.starts_with("RIFF")) return {"WebP", DecodeWebp};
  if (head.starts_with("II") || head.starts_with("MM")) return {"TIFF", DecodeTiff};
  if (head.starts_with("BM")) return {"BMP", DecodeBmp};
  if (head >= "P1" && head < "P7") return {"PNM", DecodePnm};
  throw std::runtime_error(
      fmt::format("the {} bytes are not a BMP, JPEG, JPEG 2000, PNG, PNM, TIFF or WebP image", file.size()));
}

void DecodeImage(EncodedPicture file, AllocatePicture allocate) {
  const ImageFormat format = FormatOf(file);
  try {
    format.decode(file, allocate);
  } catch (const PictureError& error) {
    throw std::runtime_error(fmt::format("cannot decode the {} image: {}", format.name, error.what()));
  }
}

std::shared_ptr<const RE2> Compile(const std::string& pattern, bool longest_match) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(longest_match);
  auto expression = std::make_shared<const RE2>(pattern, options);
  if (!expression->ok()) throw std::runtime_error("the pattern is not valid RE2 syntax: " + expression->error());
  return expression;
}

Matcher CompileFullMatch(const std::string& pattern) {
  return [expression = Compile(pattern, /*longest_match=*/false)](const std::string& text) {
    return RE2::FullMatch(text, *expression);
  };
}

Searcher CompileSearch(const std::string& pattern) {
  return [expression = Compile(pattern, /*longest_match=*/true)](std::string_view text,
                                                                 size_t from) -> std::optional<std::string_view> {
    re2::StringPiece match;
    if (!expression->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1))
      return std::nullopt;
    return std::string_view(match.data(), match.size());
  };
}

}  // namespace
}  // namespace ortlite

const ortlite::Codecs* OrtliteCodecs() {
  static constexpr ortlite::Codecs kCodecs = {ortlite::DecodeImage, ortlite::CompileFullMatch, ortlite::CompileSearch};
  return &kCodecs;
}
