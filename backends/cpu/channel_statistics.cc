#include "backends/cpu/channel_statistics.h"

#include <cmath>

namespace ortlite::cpu {
namespace {

constexpr int64_t kBand = 256;  // Pixels that are summed in float32, as distances from the first of them.
constexpr int64_t kMostParts = 32;

}  // namespace

NormExtents ExtentsOf(const FusedNormOp& norm, const Shape& shape, int channel_axis) {
  NormExtents extents{.channels = shape[channel_axis], .groups = shape[channel_axis]};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced = std::binary_search(norm.axes.begin(), norm.axes.end(), axis);
    if (axis != channel_axis) (reduced ? extents.pixels : extents.images) *= shape[axis];
    if (axis == channel_axis && reduced) extents.groups = norm.groups;
  }
  return extents;
}

ChannelStatistics::ChannelStatistics(const Cpu& cpu, const FusedNormOp& norm, NormExtents extents, ScratchLayout& shared,
                                     ScratchLayout& worker)
    : simd_(cpu.simd),
      extents_(extents),
      epsilon_(norm.epsilon),
      centred_(norm.centred),
      scale_(norm.epilogue.scale),
      padded_(RoundUp(extents.channels, kMostLanes)),
      parts_(std::min(CeilDiv(extents.pixels, kBand), kMostParts)),
      totals_(shared.Add<double>(extents.images * parts_ * 2 * padded_)),
      affines_(shared.Add<float>(extents.images * 2 * padded_)),
      sums_(worker.Add<float>(2 * padded_)) {}

void ChannelStatistics::Gather(const float* data, const KernelContext& context) const {
  const int64_t image_floats = extents_.pixels * extents_.channels;
  context.threads().ParallelFor(extents_.images * parts_, image_floats / parts_ / 4, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      SumPart(data + index / parts_ * image_floats, PartOf(extents_.pixels, parts_, index % parts_),
              totals_.In(context.scratch) + index * 2 * padded_, sums_.In(context.scratch_of(worker)));
    }
  });
  context.threads().ParallelFor(extents_.images, extents_.channels * (parts_ + 20), [&](int64_t begin, int64_t end, int) {
    for (int64_t image = begin; image < end; ++image) Conclude(image, context);
  });
}

void ChannelStatistics::SumPart(const float* image, Range pixels, double* totals, float* sums) const {
  std::fill_n(totals, 2 * padded_, 0.0);
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += kBand) {
    const int64_t count = std::min(kBand, pixels.end - pixel);
    const float* first = image + pixel * extents_.channels;
    simd_.column_sums({first, extents_.channels}, count, extents_.channels, sums, sums + padded_);
    for (int64_t channel = 0; channel < extents_.channels; ++channel) {
      const double origin = first[channel];
      const double sum = sums[channel] + origin * static_cast<double>(count);
      totals[channel] += sum;
      totals[padded_ + channel] += sums[padded_ + channel] + origin * (sum + sums[channel]);
    }
  }
}

void ChannelStatistics::Conclude(int64_t image, const KernelContext& context) const {
  double* totals = totals_.In(context.scratch) + image * parts_ * 2 * padded_;
  for (int64_t part = 1; part < parts_; ++part) {
    for (int64_t i = 0; i < 2 * padded_; ++i) totals[i] += totals[part * 2 * padded_ + i];
  }
  float* centres = affines_.In(context.scratch) + image * 2 * padded_;
  std::fill_n(centres, 2 * padded_, 0.0F);
  const int64_t group_size = extents_.channels / extents_.groups;
  const auto count = static_cast<double>(group_size * extents_.pixels);
  for (int64_t first = 0; first < extents_.channels; first += group_size) {
    double sum = 0;
    double squares = 0;
    for (int64_t channel = first; channel < first + group_size; ++channel) {
      sum += totals[channel];
      squares += totals[padded_ + channel];
    }
    const double mean = centred_ ? sum / count : 0;
    const double factor = 1 / std::sqrt(std::max(squares / count - mean * mean, 0.0) + epsilon_);
    for (int64_t channel = first; channel < first + group_size; ++channel) {
      centres[channel] = static_cast<float>(mean);
      centres[padded_ + channel] = static_cast<float>(scale_.empty() ? factor : factor * scale_[channel]);
    }
  }
}

Affine ChannelStatistics::AffineOf(int64_t image, const KernelContext& context, const Finish& finish) const {
  const float* centres = affines_.In(context.scratch) + image * 2 * padded_;
  return {centres, centres + padded_, finish};
}

}  // namespace ortlite::cpu
