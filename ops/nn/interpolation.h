// What Resize, GridSample, DeformConv and Col2Im share.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/tensor/dtype.h"
#include "ops/nn/interpolation_weights.h"
#include "ortlite/tensor.h"

namespace ortlite {

// How many real numbers make up an element.
inline int64_t PartCount(DType dtype) { return kComplexTypes.Has(dtype) ? 2 : 1; }

// Writes interpolated parts. Integers and bools round to nearest even and saturate.
void NarrowRounded(std::vector<double> parts, Tensor& tensor);

// One element's share in an interpolated value.
struct Tap {
  int64_t cell = 0;  // Row-major, over the axes so far.
  double weight = 1;
};

// Appends the first `count` taps again, extended to position `at` on a further, inner axis of `size`. A weight of 0
// appends nothing, lest an infinity become NaN.
inline void AppendTaps(int64_t count, int64_t size, int64_t at, double weight, std::vector<Tap>& taps) {
  if (weight == 0) return;
  for (int64_t i = 0; i < count; ++i) taps.push_back({taps[i].cell * size + at, taps[i].weight * weight});
}

}  // namespace ortlite
