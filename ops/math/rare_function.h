// Element-wise functions that no ElementProgram holds. Device code includes this too.
#pragma once

#include <cstdint>

namespace ortlite {

enum class RareFunction : uint8_t {
  kNone,
  kTruncatedMod,
  kFlooredMod,
  kXor,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kBitwiseNot,
  kIsInf,  // Alpha is 1 if a positive infinity counts, and beta if a negative one does.
  // Only the CPU has kernels for the rest.
  kShiftLeft,
  kShiftRight,
  kShrink,  // Alpha is the threshold, and beta the bias.
  kCelu,    // x < 0 ? alpha * (exp(x / alpha) - 1) : x
  kTan,
  kAsin,
  kAcos,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
};

}  // namespace ortlite
