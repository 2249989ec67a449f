// Float32 weights that are exact in 16 bits, as those of a float16 or bfloat16 checkpoint are. Held so, they take half
// the memory and half the time to read, and give the same bits.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ortlite/model.h"

namespace ortlite::cpu {

// The 16-bit type that holds a sample of a weight exactly, and that the kernels for `isa` widen quickly. A sample that
// is nearly all zeros tells too little, and has none.
std::optional<DType> NarrowTypeOf(Isa isa, std::span<const float> sample);

// To a type that NarrowTypeOf gave. False unless widening gives back every bit. `to` may start where `from` does.
bool NarrowExactly(Isa isa, DType dtype, std::span<const float> from, uint16_t* to);

}  // namespace ortlite::cpu
