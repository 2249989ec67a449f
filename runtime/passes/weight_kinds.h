#pragma once

#include "ortlite/tensor.h"

namespace ortlite {

// What a product's weights promise of its sums, whatever their order, and a faster method would break.
enum class WeightKind : uint8_t {
  kOrdinary,
  kCoarse,    // Small multiples of one step, as in masks, binary networks and box filters: the sums may be exact.
  kSelective  // Many are zero, so an output may not depend on much of its window; or all have one sign, which it keeps.
};

// Of a constant or of panels; `output_axis` counts the output channels of the former. It looks at a sample, which
// finds all coarse weights and seldom takes others for such. Integers are quantized weights, and count as ordinary.
WeightKind KindOfWeights(const Tensor& weights, int output_axis);

}  // namespace ortlite
