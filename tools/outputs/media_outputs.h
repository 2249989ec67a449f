// A model's tensors as pictures and sounds. Each choice that is made gets a note.
#pragma once

#include <string>
#include <vector>

#include "tools/formats/media_files.h"
#include "tools/inputs/feed.h"
#include "tools/inputs/options.h"

namespace ortlite::cli {

// What the flags and the inputs say about media that come out.
struct MediaStyle {
  // Follows the layout and bit depth of the first picture, and the rate of the first sound, where no flag says.
  MediaStyle Following(const std::vector<Feed>& feeds) const;

  PictureOptions picture;
  std::optional<int> sample_rate;
  bool input_channels_last = false;
  bool deep = false;  // 16 bits.
};

// In the form that WritePng takes, or WriteJpeg if `for_jpeg`.
Tensor ToPicture(const std::string& name, const Tensor& tensor, const MediaStyle& style, bool for_jpeg);

Sound ToSound(const std::string& name, const Tensor& tensor, const MediaStyle& style);

}  // namespace ortlite::cli
