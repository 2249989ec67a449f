#pragma once

#include "tools/inputs/options.h"

namespace ortlite::cli {

// Bilinear, with the filter widened where the picture shrinks, as Pillow and torchvision do it.
// The picture is uint8 or uint16 [height, width, channels].
Tensor ResizePicture(const Tensor& picture, PictureSize size);

// Takes the nearest pixel, as Pillow does for a palette: the mean of two indices is an unrelated third.
// The picture is uint8 [height, width, 1].
Tensor ResizeIndices(const Tensor& picture, PictureSize size);

}  // namespace ortlite::cli
