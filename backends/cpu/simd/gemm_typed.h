// The register tile of products in float64 and in integers of 32 and 64 bits, which wrap.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// sums = a x panel, or sums += that. The rows of the panel and of the sums are dense, and as many bytes long as those
// of a float32 panel.
struct TypedProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  const void* a = nullptr;
  int64_t row_stride = 0;
  int64_t depth_stride = 0;
  const void* panel = nullptr;
  void* sums = nullptr;
  bool accumulate = false;
};

using MultiplyTyped = void(const TypedProduct& product);

// Null for any other type.
MultiplyTyped* MultiplyTypedFor(Isa isa, DType dtype);

}  // namespace ortlite::cpu
