// The geometry of a sliding window, shared by convolutions and pools.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/graph/node_def.h"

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

  // Validated axes with strides, dilations and, unless `auto_pad` is set, pads, but without output sizes.
  Window Resolve(std::span<const int64_t> input, std::span<const int64_t> kernel) const;

  // The whole geometry of a convolution or pool.
  Window Slide(std::span<const int64_t> input, std::span<const int64_t> kernel, bool ceil_mode = false) const;

  bool pads_to_same() const { return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower; }

  AutoPad auto_pad;
  std::vector<int64_t> kernel_shape;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;
};

// A list attribute, none of whose values may be below `least`.
std::vector<int64_t> IntsAtLeast(const NodeDef& node, std::string_view name, int64_t least);

// The sizes after batch and channel. Throws unless there is one at least.
std::span<const int64_t> SpatialSizes(const Tensor& data);

// The distance that the taps cover, both ends included.
int64_t Extent(const WindowAxis& axis);

// One member of each axis, as in Sizes(window, &WindowAxis::kernel).
Shape Sizes(const Window& window, int64_t WindowAxis::*member);

// [batch, channels, outputs...]
Shape OutputShape(int64_t batch, int64_t channels, const Window& window);

// Sets cells[tap] to the row-major position in the input that output `position` reads, or to -1 in the padding.
void WindowCells(const Window& window, int64_t position, std::span<int64_t> cells);

}  // namespace ortlite
