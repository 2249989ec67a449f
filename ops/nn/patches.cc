#include "ops/nn/patches.h"

#include <algorithm>
#include <vector>

#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"

namespace ortlite {

PatchRow WeightedSum(std::span<const PatchRow> rows, const double* weights, int64_t weight_stride) {
  PatchRow sums = {};
  int64_t at = 0;
  for (const PatchRow& row : rows) {
    const double weight = weights[at];
#pragma GCC unroll 16  // Keeps the sums in registers.
    for (int64_t i = 0; i < kPatchWidth; ++i) sums[i] += weight * row[i];
    at += weight_stride;
  }
  return sums;
}

void MultiplyPatches(const ConvGeometry& geometry, const Tensor& weights, const Tensor* bias, GatherPatch gather,
                     Tensor& output, Threads& threads) {
  const int64_t filters = geometry.output_channels;
  const std::vector<double> w = Widen<double>(weights);
  const std::vector<double> b = bias != nullptr ? Widen<double>(*bias) : ScratchVector<double>(filters);
  const int64_t depth = weights.size() / filters;
  const int64_t positions = ElementCount(output.shape(), 2, output.rank());
  const int64_t blocks = CeilDiv(positions, kPatchWidth);

  threads.ParallelFor(geometry.batch * blocks, weights.size() * kPatchWidth, [&](int64_t begin, int64_t end, int) {
    std::vector<PatchRow> patch = ScratchVector<PatchRow>(depth * geometry.groups);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / blocks;
      const int64_t first = item % blocks * kPatchWidth;
      const int64_t count = std::min(kPatchWidth, positions - first);
      if (depth > 0) gather(image, first, count, patch);
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t group = filter / (filters / geometry.groups);
        PatchRow sums = WeightedSum(std::span(patch).subspan(group * depth, depth), w.data() + filter * depth, 1);
        for (double& sum : sums) sum += b[filter];
        Narrow<double>(std::span(sums).first(count), output, (image * filters + filter) * positions + first);
      }
    }
  });
}

}  // namespace ortlite
