#pragma once

#include "tools/inputs/options.h"

namespace ortlite::cli {

// Bilinear, with the filter widened where the picture shrinks, as Pillow and torchvision do it.
// The picture is uint8 or uint16 [height, width, channels].
Tensor ResizePicture(const Tensor& picture, PictureSize size);

}  // namespace ortlite::cli
