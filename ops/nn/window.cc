#include "ops/nn/window.h"

#include <algorithm>

#include "core/error.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

AutoPad ParseAutoPad(const NodeDef& node) {
  if (node.GetString("auto_pad", "").empty()) return AutoPad::kNotSet;  // Early exporters wrote "".
  return node.GetChoice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}, AutoPad::kNotSet);
}

void RequireLength(const Ints& list, std::string_view name, size_t length, size_t rank) {
  if (!list.empty() && list.size() != length) {
    Invalid("{} is {}, but {} spatial axes need {} values", name, ToString(list), rank, length);
  }
}

void PadToSame(WindowAxis& axis, AutoPad auto_pad) {
  axis.output = CeilDiv(axis.input, axis.stride);
  const int64_t total = std::max<int64_t>(0, CheckedAdd((axis.output - 1) * axis.stride, Extent(axis)) - axis.input);
  axis.pad_begin = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

void CountOutputs(WindowAxis& axis, bool ceil_mode) {
  const int64_t padded = CheckedAdd(axis.input, CheckedAdd(axis.pad_begin, axis.pad_end));
  const int64_t slack = padded - Extent(axis);
  axis.output = 1 + (ceil_mode ? -FloorDiv(-slack, axis.stride) : FloorDiv(slack, axis.stride));
  if (ceil_mode) axis.output = std::min(axis.output, CeilDiv(axis.input + axis.pad_begin, axis.stride));
  if (axis.output < (axis.input == 0 ? 0 : 1)) {
    Invalid("the kernel spans {} elements, but the input has only {} on that axis, padding included", Extent(axis),
            padded);
  }
}

}  // namespace

std::vector<int64_t> IntsAtLeast(const NodeDef& node, std::string_view name, int64_t least) {
  Ints values = node.GetInts(name);
  for (const int64_t value : values) {
    if (value < least) Invalid("{} is {}, but each value must be at least {}", name, ToString(values), least);
  }
  return values;
}

WindowAttributes::WindowAttributes(const NodeDef& node)
    : auto_pad(ParseAutoPad(node)),
      kernel_shape(IntsAtLeast(node, "kernel_shape", 1)),
      strides(IntsAtLeast(node, "strides", 1)),
      dilations(IntsAtLeast(node, "dilations", 1)),
      pads(auto_pad == AutoPad::kNotSet ? IntsAtLeast(node, "pads", 0) : Ints()) {
  node.Ignore({"pads"});  // Exporters write them beside an auto_pad, which overrides them.
}

Window WindowAttributes::Resolve(std::span<const int64_t> input, std::span<const int64_t> kernel) const {
  const size_t rank = input.size();
  if (kernel.size() != rank)
    Invalid("the kernel {} does not fit the spatial sizes {}", ToString(kernel), ToString(input));
  if (!kernel_shape.empty() && !std::ranges::equal(kernel_shape, kernel)) {
    Invalid("kernel_shape is {}, but the weights have a kernel of {}", ToString(kernel_shape), ToString(kernel));
  }
  RequireLength(strides, "strides", rank, rank);
  RequireLength(dilations, "dilations", rank, rank);
  RequireLength(pads, "pads", 2 * rank, rank);

  Window window(rank);
  for (size_t i = 0; i < rank; ++i) {
    if (kernel[i] < 1) Invalid("the kernel {} is empty", ToString(kernel));
    window[i].input = input[i];
    window[i].kernel = kernel[i];
    if (!strides.empty()) window[i].stride = strides[i];
    if (!dilations.empty()) window[i].dilation = dilations[i];
    if (!pads.empty()) {
      window[i].pad_begin = pads[i];
      window[i].pad_end = pads[rank + i];
    }
  }
  return window;
}

Window WindowAttributes::Slide(std::span<const int64_t> input, std::span<const int64_t> kernel, bool ceil_mode) const {
  Window window = Resolve(input, kernel);
  for (WindowAxis& axis : window) {
    if (pads_to_same()) {
      PadToSame(axis, auto_pad);
    } else {
      CountOutputs(axis, ceil_mode && auto_pad == AutoPad::kNotSet);
    }
    // With room for one more window, kernels may compute any position unchecked.
    CheckedAdd(CheckedMultiply(axis.output, axis.stride), CheckedAdd(axis.input, Extent(axis)));
  }
  return window;
}

std::span<const int64_t> SpatialSizes(const Tensor& data) {
  if (data.rank() < 3) {
    Invalid("the input has shape {}, but needs a batch, a channel and at least one spatial axis",
            ToString(data.shape()));
  }
  return std::span(data.shape()).subspan(2);
}

int64_t Extent(const WindowAxis& axis) { return CheckedAdd(CheckedMultiply(axis.kernel - 1, axis.dilation), 1); }

Shape Sizes(const Window& window, int64_t WindowAxis::*member) {
  Shape sizes;
  for (const WindowAxis& axis : window) sizes.push_back(axis.*member);
  return sizes;
}

Shape OutputShape(int64_t batch, int64_t channels, const Window& window) {
  Shape shape = {batch, channels};
  for (const WindowAxis& axis : window) shape.push_back(axis.output);
  return shape;
}

void WindowCells(const Window& window, int64_t position, std::span<int64_t> cells) {
  // From the innermost axis out: each tap of an axis repeats the cells so far. Tap 0 comes last, as it overwrites them.
  cells[0] = 0;
  int64_t count = 1;
  int64_t pitch = 1;
  for (size_t i = window.size(); i-- > 0;) {
    const WindowAxis& axis = window[i];
    const int64_t start = position % axis.output * axis.stride - axis.pad_begin;
    for (int64_t tap = axis.kernel - 1; tap >= 0; --tap) {
      const int64_t at = start + tap * axis.dilation;
      const bool inside = at >= 0 && at < axis.input;
      for (int64_t j = 0; j < count; ++j) cells[tap * count + j] = inside && cells[j] >= 0 ? cells[j] + at * pitch : -1;
    }
    position /= axis.output;
    count *= axis.kernel;
    pitch *= axis.input;
  }
}

}  // namespace ortlite
