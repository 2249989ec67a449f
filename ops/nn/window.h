// The geometry of a sliding window, shared by convolutions and pools.
#pragma once

#include <cstdint>
#include <vector>

#include "core/node_def.h"

namespace ortlite {

// One spatial axis. Tap k of output o reads input o * stride + k * dilation - pad_begin.
// In a transposed convolution, tap k of input i adds to output i * stride + k * dilation - pad_begin.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

using Window = std::vector<WindowAxis>;

enum class AutoPad : uint8_t { kNotSet, kSameUpper, kSameLower, kValid };

// As the node states them: a list that it leaves out is empty.
struct WindowAttributes {
  explicit WindowAttributes(const NodeDef& node);

  AutoPad auto_pad;
  std::vector<int64_t> kernel_shape;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;
};

}  // namespace ortlite
