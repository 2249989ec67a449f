#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/integer_routines.h"

namespace ortlite::cpu {

inline uint8_t FlipOf(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

// An int8 as it is, or a uint8 less 128. Weights and their zero points both go through this, so differences stay.
inline int Signed(DType dtype, int value) { return (static_cast<uint8_t>(value) ^ FlipOf(dtype)) - 128; }

// The zero point may be given as a number of the type, or as its bits.
inline Int8Form FormOf(DType dtype, float scale, int zero_point) {
  return {scale, static_cast<uint8_t>(zero_point) ^ FlipOf(dtype), FlipOf(dtype)};
}

// The bits of an optional zero point.
inline int ZeroIn(const KernelContext& context, int input, int64_t position = 0) {
  return context.inputs[input] == nullptr ? 0 : context.input<uint8_t>(input)[position];
}

}  // namespace ortlite::cpu
