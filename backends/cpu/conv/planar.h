// Convolutions whose results have their pixels, and not their channels, side by side. Both are asked ahead of
// ConsiderConv.
#pragma once

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {

// Filters of a few channels, and depthwise ones of an image that arrives planar.
Consideration ConsiderPlanarConv;

// A transposed convolution that turns frames of many channels into a sound, as an inverse STFT does.
Consideration ConsiderOverlapAdd;

}  // namespace ortlite::cpu
