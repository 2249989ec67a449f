#pragma once

#include "ortlite/tensor.h"

namespace ortlite {

class WeightCache;

// What a product's weights promise of its sums, whatever their order, and a faster method would break.
enum class WeightKind : uint8_t {
  kOrdinary,
  kCoarse,    // Small multiples of one step, as in masks, binary networks and box filters: the sums may be exact.
  kSelective  // Many are zero, so an output may not depend on much of its window; or all have one sign, which it keeps.
};

// Of a constant, whose output channels lie along `output_axis` unless it is a Weight that knows better. It looks at a
// sample, which finds all coarse weights and seldom takes others for such. Integers are quantized weights, and count as
// ordinary.
WeightKind KindOfWeights(const Tensor& weights, int output_axis);

// The same, but a Weight is sampled once for the model, and not for each plan.
WeightKind KindOfWeights(const Tensor& weights, int output_axis, WeightCache& cache);

}  // namespace ortlite
