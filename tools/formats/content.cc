#include "tools/formats/content.h"

#include <algorithm>
#include <string_view>

#include "core/error.h"
#include "core/system/allocator.h"
#include "tools/formats/npy.h"
#include "tools/formats/text_file.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace): signatures hold zero bytes.

class Head {
 public:
  explicit Head(const InputFile& file) : bytes_(std::min<int64_t>(file.size(), kBytes), '\0') {
    file.Read(0, std::ssize(bytes_), bytes_.data());
  }

  bool Has(std::string_view signature, size_t offset = 0) const {
    return bytes_.size() >= offset && std::string_view(bytes_).substr(offset).starts_with(signature);
  }

  bool IsText() const { return LooksLikeText(bytes_); }

 private:
  // A .pb file has a control character right after its name, if not before.
  static constexpr int64_t kBytes = 1024;

  std::string bytes_;
};

}  // namespace

Content ContentOf(const InputFile& file) {
  const Head head(file);
  if (head.Has(kNpyMagic)) return Content::kNpy;
  if (head.Has("PK\x03\x04") || head.Has("PK\x05\x06")) return Content::kZip;
  if (head.Has("\x89PNG") || head.Has("\xff\xd8\xff")) return Content::kPicture;
  const bool wave = (head.Has("RIFF") || head.Has("RIFX") || head.Has("RF64")) && head.Has("WAVE", 8);
  if (wave || head.Has("fLaC") || head.Has("OggS")) return Content::kSound;
  return head.IsText() ? Content::kText : Content::kOther;
}

void RefuseForeignContent(const InputFile& file) {
  const Head head(file);
  const auto refuse = [&](bool found, std::string_view what, std::string_view remedy) {
    if (found) Invalid("{} is {}. {}", Quoted(file.path()), what, remedy);
  };
  constexpr std::string_view kToPicture = "Convert it to PNG or JPEG";
  constexpr std::string_view kToArray = "Load it, and save each input with numpy.save";
  refuse(head.Has("WEBP", 8), "a WebP image", kToPicture);
  refuse(head.Has("GIF8"), "a GIF image", kToPicture);
  refuse(head.Has("BM") && head.Has("\0\0\0\0"sv, 6), "a BMP image", kToPicture);
  refuse(head.Has("II*\0"sv) || head.Has("MM\0*"sv), "a TIFF image", kToPicture);
  refuse(head.Has("ftyp", 4), "a video, or an HEIC or AVIF image", kToPicture);
  refuse(head.Has("ID3") || head.Has("\xff\xfb"), "an MP3 file", "Convert it to WAV");
  refuse(head.Has("\xd0\xcf\x11\xe0"), "an old Office file", "Save the sheet as CSV");
  refuse(head.Has("\x1f\x8b"), "compressed with gzip", kToArray);
  refuse(head.Has("\x80\x02") || head.Has("\x80\x03") || head.Has("\x80\x04") || head.Has("\x80\x05"),
         "a Python pickle", kToArray);
  const std::string path = Lowercase(file.path());
  refuse((path.ends_with(".csv") || path.ends_with(".tsv")) && !head.IsText(),
         "not text: it has no bytes, control characters, or UTF-16 without a byte-order mark", "Save it as CSV UTF-8");
}

std::string ReadFile(const InputFile& file) {
  RequireRoom(file.size(), 1);
  std::string bytes(file.size(), '\0');
  file.Read(0, file.size(), bytes.data());
  return bytes;
}

std::string ReadFile(const std::string& path) { return ReadFile(InputFile(path)); }

}  // namespace ortlite::cli
