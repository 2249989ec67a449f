// The first half of an instance, group or layer norm on channels-last data.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/cpu.h"
#include "ops/fused/fused_ops.h"

namespace ortlite::cpu {

// The data is dense: [image][pixel][channel]. Statistics run over the pixels and the channels of one group.
struct NormExtents {
  int64_t images = 1;
  int64_t pixels = 1;
  int64_t channels = 1;
  int64_t groups = 1;
};

NormExtents ExtentsOf(const FusedNormOp& norm, const Shape& shape, int channel_axis);

class ChannelStatistics {
 public:
  ChannelStatistics(const Cpu& cpu, const FusedNormOp& norm, NormExtents extents, ScratchLayout& shared, ScratchLayout& worker);

  // Leaves the results in the shared scratch.
  void Gather(const float* data, const KernelContext& context) const;

  // What normalizes one image, the norm's own scale included.
  Affine AffineOf(int64_t image, const KernelContext& context, const Finish& finish) const;

 private:
  void SumPart(const float* image, Range pixels, double* totals, float* sums) const;
  void Conclude(int64_t image, const KernelContext& context) const;

  const Routines& simd_;
  NormExtents extents_;
  float epsilon_;
  bool centred_;
  std::vector<float> scale_;
  int64_t padded_;  // Channels.
  int64_t parts_;   // Of one image. They depend on its size alone, and so does the order of the sums.
  ScratchLayout::Part<double> totals_;  // [image][part][sums, then sums of squares][channel]
  ScratchLayout::Part<float> affines_;  // [image][centres, then scales][channel]
  ScratchLayout::Part<float> sums_;
};

}  // namespace ortlite::cpu
