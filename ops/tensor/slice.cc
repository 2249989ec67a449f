// Slice and Split.
#include "ops/tensor/slice.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/graph/builder.h"
#include "ops/registry.h"
#include "ops/tensor/old_forms.h"

namespace ortlite {
namespace {

SliceAxis Clamp(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {};
  if (start < 0) start += size;
  if (end < 0) end += size;
  const bool forward = step > 0;
  start = std::clamp<int64_t>(start, 0, forward ? size : size - 1);
  end = forward ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  if (forward ? start >= end : start <= end) return {};
  const int64_t count = (end - start + (forward ? -1 : 1)) / step + 1;
  return {start, count < 2 ? 1 : step, count};
}

class SplitOp final : public ViewOp {
 public:
  explicit SplitOp(NodeDef& node)
      : axis_(node.GetInt("axis", 0)),
        parts_(node.output_count()),
        allows_uneven_(node.opset >= 18 || node.Has("num_outputs")) {
    SupplyIntsAttribute(node, "split", 1);
    if (const int64_t stated = node.GetInt("num_outputs", parts_); stated != parts_) {
      Invalid("num_outputs is {}, but the node has {} outputs", stated, parts_);
    }
  }

  bool ReadsValue(int input) const override { return input == 1; }

  int Axis(int rank) const { return NormalizeAxis(axis_, rank); }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int axis = Axis(inputs[0].rank());
    std::vector<TensorType> types(parts_, TypeOf(inputs[0]));
    const Ints sizes = Sizes(inputs, inputs[0].shape()[axis]);
    for (int part = 0; part < parts_; ++part) types[part].shape[axis] = sizes[part];
    return types;
  }

  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int output,
                             const Shape& /*shape*/) const override {
    const int axis = Axis(inputs[0].rank());
    const Ints sizes = Sizes(inputs, inputs[0].shape()[axis]);
    return Layout{std::accumulate(sizes.begin(), sizes.begin() + output, int64_t{0}) * strides[axis], strides};
  }

 private:
  Ints Sizes(const Inputs& inputs, int64_t size) const {
    if (inputs.has(1) && inputs[1].size() > 0) {
      // Version 1 gives the sizes the type of the data.
      Ints sizes = Widen<int64_t>(inputs.Typed(1, "split", kNumericTypes));
      if (std::ssize(sizes) != parts_) Invalid("split {} must have a size for {} outputs", ToString(sizes), parts_);
      CheckSplit(sizes, size);
      return sizes;
    }
    if (size % parts_ != 0 && !allows_uneven_) Invalid("an axis of size {} has no {} equal parts", size, parts_);
    return ChunkSizes(size, CeilDiv(size, parts_), parts_);
  }

  int64_t axis_;
  int parts_;
  bool allows_uneven_;
};

// Finding one view of a Split takes time in proportion to the number of its outputs, so many become Slices.
class WideSplitOp final : public CompositeOp {
 public:
  explicit WideSplitOp(NodeDef& node) : split_(node) {}

  bool ReadsValue(int input) const override { return split_.ReadsValue(input); }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const int axis = split_.Axis(inputs[0].rank());
    std::vector<Wire> parts;
    int64_t begin = 0;
    for (const TensorType& type : split_.Infer(TensorInputs(inputs))) {
      parts.push_back(builder.Slice(inputs[0], axis, begin, begin + type.shape[axis]));
      begin += type.shape[axis];
    }
    return parts;
  }

 private:
  SplitOp split_;
};

OpPointer ParseSplit(NodeDef& node) {
  constexpr int kMostViews = 256;
  return node.output_count() > kMostViews ? Parse<WideSplitOp>(node) : Parse<SplitOp>(node);
}

}  // namespace

SliceOp::SliceOp(NodeDef& node) {
  SupplyIntsAttribute(node, "starts", 1);
  SupplyIntsAttribute(node, "ends", 2);
  SupplyIntsAttribute(node, "axes", 3);
}

std::vector<SliceAxis> SliceOp::Axes(const Inputs& inputs) {
  const Tensor& data = inputs[0];
  const Ints starts = inputs.Ints(1, "starts");
  const Ints ends = inputs.Ints(2, "ends");
  Ints listed(starts.size());
  std::iota(listed.begin(), listed.end(), 0);
  if (inputs.has(3)) listed = inputs.Ints(3, "axes");
  const Ints steps = inputs.has(4) ? inputs.Ints(4, "steps") : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || listed.size() != starts.size() || steps.size() != starts.size()) {
    Invalid("starts {}, ends {}, axes {} and steps {} must have one length", ToString(starts), ToString(ends),
            ToString(listed), ToString(steps));
  }
  const std::vector<int> sliced = NormalizeAxes(listed, data.rank());
  std::vector<SliceAxis> axes(data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) axes[axis].count = data.shape()[axis];
  for (size_t index = 0; index < sliced.size(); ++index) {
    const int axis = sliced[index];
    if (steps[index] == 0) Invalid("the step of axis {} is 0", axis);
    axes[axis] = Clamp(data.shape()[axis], starts[index], ends[index], steps[index]);
  }
  return axes;
}

std::vector<TensorType> SliceOp::Infer(const Inputs& inputs) const {
  Shape shape;
  for (const SliceAxis& axis : Axes(inputs)) shape.push_back(axis.count);
  return {{inputs[0].dtype(), shape}};
}

std::optional<Layout> SliceOp::View(const Inputs& inputs, const Strides& strides, int /*output*/,
                                    const Shape& /*shape*/) const {
  const std::vector<SliceAxis> axes = Axes(inputs);
  Layout layout{0, strides};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    layout.offset += axes[axis].start * strides[axis];
    layout.strides[axis] *= axes[axis].step;
  }
  return layout;
}

std::string_view SliceOp::Caveat(const Inputs& inputs) const {
  if (!inputs.has(4)) return {};
  const Ints ends = inputs.Ints(2, "ends");
  const Ints steps = inputs.Ints(4, "steps");
  for (size_t index = 0; index < steps.size(); ++index) {
    if (steps[index] < 0 && ends[index] == std::numeric_limits<int64_t>::max()) {
      return "a backward slice that ends at INT64_MAX is empty, as the specification says, whereas onnxruntime "
             "reverses the axis; end it at INT64_MIN to reverse";
    }
  }
  return {};
}

void CheckSplit(const std::vector<int64_t>& sizes, int64_t size) {
  int64_t total = 0;
  for (const int64_t part : sizes) {
    if (part < 0) Invalid("split {} has a negative size", ToString(sizes));
    total = CheckedAdd(total, part);
  }
  if (total != size) Invalid("split {} adds up to {}, but the axis has size {}", ToString(sizes), total, size);
}

std::vector<int64_t> ChunkSizes(int64_t size, int64_t chunk, int64_t parts) {
  Ints sizes(parts);
  for (int64_t& part : sizes) {
    part = std::min(chunk, size);
    size -= part;
  }
  return sizes;
}

void RegisterSlice(Registry& registry) {
  registry.Add({"Slice", 1, {1, 5}, {}, kAllTypes, Parse<SliceOp>});
  registry.Add({"Split", 1, {1, 2}, {1, kVariadic}, kAllTypes, ParseSplit});
}

}  // namespace ortlite
