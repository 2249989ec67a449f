// Reshape, Flatten, Squeeze, Unsqueeze, Expand and Tile.
#include "ops/tensor/reshape.h"

#include "core/graph/builder.h"
#include "ops/axis_set.h"
#include "ops/registry.h"
#include "ops/tensor/old_forms.h"

namespace ortlite {
namespace {

std::vector<bool> MarkAxes(const std::vector<int>& axes, int rank) {
  std::vector<bool> marked(rank);
  for (const int axis : axes) marked[axis] = true;
  return marked;
}

class ReshapeOp final : public ReshapingOp {
 public:
  explicit ReshapeOp(NodeDef& node) : zero_copies_(!node.GetBool("allowzero", false)) {
    SupplyIntsAttribute(node, "shape", 1);
  }

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    const Shape wanted = inputs.Ints(1, "shape");
    const auto fail = [&](std::string_view reason) {
      Invalid("cannot reshape {} to {}: {}", ToString(data.shape()), ToString(wanted), reason);
    };
    // Copied sizes cancel on both sides, so that -1 can be found beside an empty batch too.
    Shape shape = wanted;
    Shape uncopied = data.shape();
    int64_t stated = 1;
    int64_t* open = nullptr;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (wanted[axis] == -1) {
        if (open != nullptr) fail("only one size may be -1");
        open = &shape[axis];
      } else if (wanted[axis] == 0 && zero_copies_) {
        if (axis >= uncopied.size()) fail("a 0 has no size to copy");
        shape[axis] = std::exchange(uncopied[axis], 1);
      } else {
        if (wanted[axis] < 0) fail("a size is negative");
        stated = CheckedMultiply(stated, wanted[axis]);
      }
    }
    if (open != nullptr) {
      if (stated == 0) fail("-1 could be any size");
      *open = ElementCount(uncopied) / stated;
    }
    if (ElementCount(shape) != data.size()) fail("the numbers of elements differ");
    return {{data.dtype(), shape}};
  }

 private:
  bool zero_copies_;
};

class FlattenOp final : public ReshapingOp {
 public:
  explicit FlattenOp(NodeDef& node) : axis_(node.GetInt("axis", 1)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    const int axis = axis_ == data.rank() ? data.rank() : NormalizeAxis(axis_, data.rank());
    return {{data.dtype(), {ElementCount(data.shape(), 0, axis), ElementCount(data.shape(), axis, data.rank())}}};
  }

 private:
  int64_t axis_;
};

class SqueezeOp final : public ReshapingOp {
 public:
  explicit SqueezeOp(NodeDef& node) { SupplyIntsAttribute(node, "axes", 1); }

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    Shape shape;
    if (!inputs.has(1)) {
      shape = data.shape();
      std::erase(shape, 1);
      return {{data.dtype(), shape}};
    }
    const std::vector<bool> dropped = MarkAxes(AxisSet(inputs.Ints(1, "axes"), data.rank()), data.rank());
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (!dropped[axis]) {
        shape.push_back(data.shape()[axis]);
      } else if (data.shape()[axis] != 1) {
        Invalid("axis {} of {} cannot be squeezed, as its size is not 1", axis, ToString(data.shape()));
      }
    }
    return {{data.dtype(), shape}};
  }
};

class UnsqueezeOp final : public ReshapingOp {
 public:
  explicit UnsqueezeOp(NodeDef& node) { SupplyIntsAttribute(node, "axes", 1); }

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    const Ints axes = inputs.Ints(1, "axes");
    Shape shape;
    auto size = data.shape().begin();
    const int rank = data.rank() + static_cast<int>(axes.size());
    for (const bool added : MarkAxes(NormalizeAxes(axes, rank), rank)) {
      shape.push_back(added ? 1 : *size++);
    }
    return {{data.dtype(), shape}};
  }
};

class ExpandOp final : public ViewOp {
 public:
  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape wanted = inputs.Ints(1, "shape");
    for (const int64_t size : wanted) {
      if (size < 0) Invalid("shape {} has a negative size", ToString(wanted));
    }
    return {{inputs[0].dtype(), BroadcastShapes(inputs[0].shape(), wanted)}};
  }

  std::optional<Layout> View(const Inputs& inputs, const Strides& strides, int /*output*/,
                             const Shape& shape) const override {
    return Layout{0, BroadcastStrides(inputs[0].shape(), strides, shape)};
  }
};

// Each repeated axis gets a new one in front, which is expanded and then merged with it.
class TileOp final : public CompositeOp {
 public:
  bool ReadsValue(int input) const override { return input > 0; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& data = inputs[0];
    const Ints repeats = Repeats(TensorInputs(inputs));
    if (std::ssize(repeats) != data.rank()) {
      Invalid("repeats {} must have a count for each axis of {}", ToString(repeats), ToString(data.shape()));
    }
    Shape single;
    Shape repeated;
    Shape merged;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (repeats[axis] < 0) Invalid("repeats {} has a negative count", ToString(repeats));
      if (repeats[axis] != 1) {
        single.push_back(1);
        repeated.push_back(repeats[axis]);
      }
      single.push_back(data.shape()[axis]);
      repeated.push_back(data.shape()[axis]);
      merged.push_back(CheckedMultiply(repeats[axis], data.shape()[axis]));
    }
    if (merged == data.shape()) return {data};
    return {builder.Reshape(builder.Add("Expand", {builder.Reshape(data, single), builder.IntList(repeated)}), merged)};
  }

 private:
  static Ints Repeats(const Inputs& inputs) {
    if (!inputs.has(2)) return inputs.Ints(1, "repeats");
    // Version 1 takes one count and its axis, in the type of the data.
    const auto whole = [&](int input, std::string_view what) {
      return Widen<int64_t>(ScalarTensor(DType::kFloat64, inputs.Real(input, what)))[0];
    };
    Ints repeats(inputs[0].rank(), 1);
    repeats[NormalizeAxis(whole(2, "axis"), inputs[0].rank())] = whole(1, "tiles");
    return repeats;
  }
};

}  // namespace

std::optional<Layout> ReshapingOp::View(const Inputs& inputs, const Strides& strides, int /*output*/,
                                        const Shape& shape) const {
  std::optional<Strides> reshaped = ReshapeStrides(inputs[0].shape(), strides, shape);
  if (!reshaped) return std::nullopt;
  return Layout{0, std::move(*reshaped)};
}

void RegisterReshape(Registry& registry) {
  registry.Add({"Reshape", 1, {1, 2}, {}, kAllTypes, Parse<ReshapeOp>});
  registry.Add({"Flatten", 1, {}, {}, kAllTypes, Parse<FlattenOp>});
  registry.Add({"Squeeze", 1, {1, 2}, {}, kAllTypes, Parse<SqueezeOp>});
  registry.Add({"Unsqueeze", 1, {1, 2}, {}, kAllTypes, Parse<UnsqueezeOp>});
  registry.Add({"Expand", 8, {2, 2}, {}, kAllTypes, Parse<ExpandOp>});
  registry.Add({"Tile", 1, {2, 3}, {}, kAllTypes, Parse<TileOp>});
}

}  // namespace ortlite
