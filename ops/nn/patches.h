// The reference arithmetic of convolutions: weights times the patches that a few outputs read, in double.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/function_ref.h"
#include "ops/nn/conv.h"

namespace ortlite {

// One value for each of a few neighbouring positions: enough to fill the vector registers.
inline constexpr int64_t kPatchWidth = 16;
using PatchRow = std::array<double, kPatchWidth>;

// The sum of weights[i * weight_stride] * rows[i].
PatchRow WeightedSum(std::span<const PatchRow> rows, const double* weights, int64_t weight_stride);

// Fills patch[input channel][tap] for outputs [first, first + count) of one image.
using GatherPatch = FunctionRef<void(int64_t image, int64_t first, int64_t count, std::span<PatchRow> patch)>;

// `bias` may be null.
void MultiplyPatches(const ConvGeometry& geometry, const Tensor& weights, const Tensor* bias, GatherPatch gather,
                     Tensor& output, Threads& threads);

}  // namespace ortlite
