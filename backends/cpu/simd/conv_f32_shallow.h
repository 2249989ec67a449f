// The vector routine for convolutions of very few input channels.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// As Routines::multiply_panel, for windows that all have one shape: element k of a row of a lies at
// a.table[row] + offsets[k]. The output and the addend need lists of offsets.
using MultiplyShallow = void(const Product& product, const int64_t* offsets);

MultiplyShallow* MultiplyShallowFor(Isa isa);

}  // namespace ortlite::cpu
