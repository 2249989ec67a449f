// Windows of up to three axes, whose taps are found by arithmetic and not through a table.
#pragma once

#include <array>

#include "backends/cpu/cpu.h"
#include "ops/nn/window.h"

namespace ortlite::cpu {

inline constexpr size_t kVolumeAxes = 3;

// Depth, height and width. A window of fewer axes has outer ones of size 1.
using Volume = std::array<WindowAxis, kVolumeAxes>;

inline Volume VolumeOf(const Window& window) {
  Volume volume;
  std::ranges::copy_backward(window, volume.end());
  return volume;
}

// The position that a tap of an output reads. It may lie in the padding.
inline int64_t InputOf(const WindowAxis& axis, int64_t output, int64_t tap) {
  return output * axis.stride + tap * axis.dilation - axis.pad_begin;
}

// The i below `count` for which start + i * step lies in [begin, end).
inline Range StepsWithin(int64_t start, int64_t step, int64_t count, int64_t begin, int64_t end) {
  if (start >= begin && start + (count - 1) * step < end) return {0, count};
  const int64_t first = std::max<int64_t>(-FloorDiv(start - begin, step), 0);
  return {first, std::max(first, std::min(FloorDiv(end - 1 - start, step) + 1, count))};
}

// The taps of an output that lie in [begin, end).
inline Range TapsWithin(const WindowAxis& axis, int64_t output, int64_t begin, int64_t end) {
  return StepsWithin(InputOf(axis, output, 0), axis.dilation, axis.kernel, begin, end);
}

// The outputs for which a tap lies in the input.
inline Range OutputsInside(const WindowAxis& axis, int64_t tap) {
  return StepsWithin(InputOf(axis, 0, tap), axis.stride, axis.output, 0, axis.input);
}

// An average is divided by the product of these over the axes.
inline int64_t CountedTaps(const WindowAxis& axis, int64_t output, bool counts_padding) {
  return counts_padding ? TapsWithin(axis, output, -axis.pad_begin, axis.input + axis.pad_end).size()
                        : TapsWithin(axis, output, 0, axis.input).size();
}

}  // namespace ortlite::cpu
