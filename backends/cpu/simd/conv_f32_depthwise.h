// The vector routine that computes two lines of a depthwise convolution at once.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// How far the second line lies beyond the first, in floats.
struct SecondLine {
  int64_t output = 0;
  int64_t addend = 0;
};

// As Routines::slide_depthwise at stride 1, and with its bits. The table has a.taps + 1 input lines: the first output
// line reads all but the last, and the second all but the first. Loading them sets the pace, and is done once for both.
using SlideTwoLines = void(const Product& product, int64_t taps, SecondLine second);

// For kernels of at least two lines. Null for unusual widths, and where the sums would not fit the registers.
SlideTwoLines* SlideTwoLinesFor(Isa isa, int64_t taps);

}  // namespace ortlite::cpu
