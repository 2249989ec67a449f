// The tables of pooling and Resize along one axis. The host fills a short one once, and the device a long one in each
// run, so that a plan keeps nothing that grows with an axis.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/sampling.h"
#include "core/backend/host_device.h"
#include "ops/nn/resize_sampler.h"

namespace ortlite::cuda {

struct PoolTable {
  using Entry = PoolArguments::Span;

  // As in WindowAxis.
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  bool counts_padding = false;

  ORTLITE_HOST_DEVICE int64_t outputs() const { return output; }
  static int64_t entries_per_output() { return 1; }

  ORTLITE_HOST_DEVICE void Fill(int64_t position, Entry* table) const {
    const int64_t start = position * stride - pad_begin;
    const int skipped = TapsBefore(start, 0);
    const int count = TapsBefore(start, input) - skipped;
    table[position] = {count == 0 ? 0 : static_cast<int>(start + skipped * dilation),
                       count <= 1 ? 0 : static_cast<int>(dilation), count,
                       counts_padding ? TapsBefore(start, input + pad_end) : count};
  }

  ORTLITE_HOST_DEVICE int TapsBefore(int64_t start, int64_t limit) const {
    const int64_t taps = limit <= start ? 0 : (limit - start - 1) / dilation + 1;
    return static_cast<int>(taps < kernel ? taps : kernel);
  }
};

struct ResizeTable {
  using Entry = ResizeArguments::Tap;

  ResizeSampler sampler;

  ORTLITE_HOST_DEVICE int64_t outputs() const { return sampler.outputs; }
  int64_t entries_per_output() const { return sampler.taps; }

  ORTLITE_HOST_DEVICE void Fill(int64_t position, Entry* table) const {
    Entry* entry = table + position * sampler.taps;
    sampler.ForEachTap(position, [&](int64_t source, double weight) {
      *entry++ = {static_cast<int>(source), static_cast<float>(weight)};
    });
  }
};

cudaError_t EnqueueFill(const PoolTable& table, PoolTable::Entry* entries, cudaStream_t stream);
cudaError_t EnqueueFill(const ResizeTable& table, ResizeTable::Entry* entries, cudaStream_t stream);

}  // namespace ortlite::cuda
