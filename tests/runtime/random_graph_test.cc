// Seeded random graphs: all passes, layouts and kernels together, against the reference kernels node by node.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {
namespace {

struct Known {
  ValueId id = kNoValue;
  Tensor value;

  const Shape& shape() const { return value.shape(); }
  int64_t rank() const { return value.rank(); }
};

class RandomGraph {
 public:
  explicit RandomGraph(Dice& dice) : dice_(dice) {
    Shape shape = {dice.Between(1, 2), dice.Pick({1, 3, 4, 8, 12, 18})};
    for (int64_t rank = dice.Pick({1, 2, 2, 2, 3}), axis = 0; axis < rank; ++axis)
      shape.push_back(dice.Between(1, 16 / rank));
    values_.push_back(Input(shape));
    for (int64_t count = dice.Between(2, 14); count > 0; --count) Grow();
    for (const Known& known : values_) {
      if (&known != &values_.back() && !dice.OneIn(6)) continue;
      graph_.Output(known.id);
      expected_.emplace_back(known.value);
      text_ += fmt::format("output {}\n", known.id);
    }
  }

  void Check() const {
    SCOPED_TRACE(text_);
    graph_.Expect(expected_, 3e-4);
  }

 private:
  void Grow() {
    using Maker = Known (RandomGraph::*)(const Known&);
    const Maker make = dice_.Pick<Maker>(
        {&RandomGraph::Conv,    &RandomGraph::Conv,        &RandomGraph::Conv,      &RandomGraph::Pad,
         &RandomGraph::Norm,    &RandomGraph::Transpose,   &RandomGraph::Reshape,   &RandomGraph::Slice,
         &RandomGraph::Split,   &RandomGraph::Concat,      &RandomGraph::Concat,    &RandomGraph::Unary,
         &RandomGraph::Unary,   &RandomGraph::Binary,      &RandomGraph::Binary,    &RandomGraph::Binary,
         &RandomGraph::Pool,    &RandomGraph::MatMul,      &RandomGraph::Attention, &RandomGraph::Reduce,
         &RandomGraph::Stretch, &RandomGraph::ChannelsLast});
    const Known x = values_[dice_.OneIn(4) ? dice_.Between(0, std::ssize(values_) - 1) : values_.size() - 1];
    Known y = (this->*make)(x);
    // Rounding errors stay comparable while the values do.
    float largest = 0;
    for (const float value : y.value.values<float>()) largest = std::max(largest, std::abs(value));
    if (largest > 4) y = Add("Div", {y, Scalar(largest)});
    if (y.value.size() < 6000) values_.push_back(y);
  }

  Known Add(const std::string& name, const std::vector<Known>& inputs, const Attributes& attributes = {},
            int outputs = 1) {
    GraphCase alone;
    std::vector<ValueId> own;
    std::vector<ValueId> ids;
    text_ += name;
    for (const Known& input : inputs) {
      own.push_back(input.id == kNoValue ? kNoValue : alone.Input(input.value));
      ids.push_back(input.id);
      text_ += fmt::format(" {}{}", input.id, ToString(input.shape()));
    }
    const int64_t chosen = dice_.Between(0, outputs - 1);
    alone.Output(alone.AddMany(name, outputs, own, attributes)[chosen]);
    Known result{graph_.AddMany(name, outputs, ids, attributes)[chosen],
                 alone.Run({.options = {.optimize = false}})[0].tensor()};
    text_ += fmt::format(" -> {}{}\n", result.id, ToString(result.shape()));
    return result;
  }

  Known Constant(const Tensor& value) { return {graph_.Constant(value), value}; }
  Known Scalar(float value) { return Constant(ScalarTensor(DType::kFloat32, value)); }
  Known List(const Ints& values) { return Constant(IntsTensor(values)); }
  Known Input(const Shape& shape) {
    const Tensor value = dice_.Floats(shape);
    return {graph_.Input(value), value};
  }
  Known Parameter(const Shape& shape, float spread = 1, float centre = 0) {
    const Tensor value = dice_.Floats(shape, spread, centre);
    return {graph_.Parameter(value), value};
  }
  int64_t AxisOf(const Known& x) { return dice_.Between(0, x.rank() - 1); }

  // An earlier value whose shape is that of x, but perhaps for one axis. It may be x.
  Known Sibling(const Known& x, int64_t free_axis = -1) {
    for (const int64_t index : dice_.Permutation(std::ssize(values_))) {
      Shape shape = values_[index].shape();
      if (free_axis >= 0 && std::ssize(shape) == x.rank()) shape[free_axis] = x.shape()[free_axis];
      if (shape == x.shape()) return values_[index];
    }
    return x;
  }

  Known Conv(const Known& x) {
    if (x.rank() < 3 || x.shape()[1] > 64) return Reshape(x);
    const int64_t inputs = x.shape()[1];
    const int64_t groups = dice_.OneIn(4) ? dice_.Pick({inputs, std::gcd(inputs, int64_t{2})}) : 1;
    const int64_t outputs = groups > 1 || dice_.OneIn(2) ? inputs : dice_.Pick({1, 3, 8, 17});
    const bool transposed = dice_.OneIn(4);
    Shape weights = transposed ? Shape{inputs, outputs / groups} : Shape{outputs, inputs / groups};
    Ints strides;
    Ints pads(2 * (x.rank() - 2), 0);
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      weights.push_back(dice_.Pick({1, 3}));
      strides.push_back(dice_.OneIn(5) ? 2 : 1);
      if (x.shape()[axis] < 3 || !dice_.OneIn(3)) pads[axis - 2] = pads[axis + x.rank() - 4] = weights.back() / 2;
    }
    const float spread = 2 * std::sqrt(static_cast<float>(outputs) / static_cast<float>(ElementCount(weights)));
    const std::vector<Known> operands = {x, Parameter(weights, spread),
                                         dice_.OneIn(2) ? Parameter({outputs}) : Known()};
    return Add(transposed ? "ConvTranspose" : "Conv", operands,
               {{"group", groups}, {"strides", strides}, {"pads", pads}});
  }

  // As channels-last frameworks write a layer.
  Known ChannelsLast(const Known& x) {
    if (x.rank() != 4) return Transpose(x);
    const Known y = Conv(Add("Transpose", {dice_.OneIn(2) ? Pad(x) : x}, {{"perm", Ints{0, 3, 1, 2}}}));
    return y.rank() == 4 ? Add("Transpose", {y}, {{"perm", Ints{0, 2, 3, 1}}}) : y;
  }

  Known Pad(const Known& x) {
    const int64_t first = dice_.Pick({0, 1, 2, 2, 2});
    Ints pads(2 * x.rank(), 0);
    for (int64_t axis = first; axis < x.rank(); ++axis) {
      for (const int64_t side : {axis, x.rank() + axis}) pads[side] = dice_.Between(x.shape()[axis] > 2 ? -1 : 0, 2);
    }
    const std::vector<Known> operands = {x, List(pads), dice_.OneIn(2) ? Parameter({}) : Known()};
    return Add("Pad", operands, {{"mode", dice_.Pick({"constant", "reflect", "edge", "wrap"})}});
  }

  Known Norm(const Known& x) {
    const Attribute epsilon("epsilon", 0.1);
    const int64_t kind = dice_.Between(0, x.rank() < 3 ? 1 : 5);
    if (kind < 2) {
      const int64_t axis = AxisOf(x);
      const Known scale = Parameter(Shape(x.shape().begin() + axis, x.shape().end()));
      return Add(kind == 0 ? "LayerNormalization" : "RMSNormalization", {x, scale}, {epsilon, {"axis", axis}});
    }
    const int64_t channels = x.shape()[1];
    const int64_t groups = std::gcd(channels, dice_.Between(1, 4));
    if (kind == 2) {
      const Known grouped = Add("Reshape", {x, List({0, groups, -1})});
      const Known y = Add("InstanceNormalization", {grouped, Parameter({groups}), Parameter({groups})}, {epsilon});
      return Add("Reshape", {y, List(x.shape())});
    }
    std::vector<Known> operands = {x, Parameter({channels}), Parameter({channels})};
    if (kind == 3) return Add("InstanceNormalization", operands, {epsilon});
    if (kind == 4) return Add("GroupNormalization", operands, {epsilon, {"num_groups", groups}});
    operands.insert(operands.end(), {Parameter({channels}), Parameter({channels}, 0.5F, 1)});
    return Add("BatchNormalization", operands);
  }

  Known Transpose(const Known& x) { return Add("Transpose", {x}, {{"perm", dice_.Permutation(x.rank())}}); }

  Known Reshape(const Known& x) {
    Shape shape = x.shape();
    const int64_t axis = AxisOf(x);
    if (axis > 0 && (x.rank() > 4 || dice_.OneIn(2))) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      const int64_t factor = std::gcd(shape[axis], dice_.Between(1, 6));
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + dice_.Between(0, 1), factor);
    }
    return Add("Reshape", {x, List(shape)});
  }

  Known SliceAlong(const Known& x, int64_t axis) {
    const int64_t step = dice_.Pick({1, 1, 1, -1, 2});
    const int64_t start = dice_.Between(0, x.shape()[axis] - 1);
    const int64_t end = start + step * dice_.Between(1, x.shape()[axis]);
    return Add("Slice", {x, List({start}), List({end < 0 ? -1'000'000 : end}), List({axis}), List({step})});
  }
  Known Slice(const Known& x) { return SliceAlong(x, AxisOf(x)); }

  Known Split(const Known& x) {
    const int64_t axis = AxisOf(x);
    if (x.shape()[axis] < 2) return x;
    const int64_t first = dice_.Between(1, x.shape()[axis] - 1);
    return Add("Split", {x, List({first, x.shape()[axis] - first})}, {{"axis", axis}}, 2);
  }

  Known Concat(const Known& x) {
    const int64_t axis = x.rank() > 1 && dice_.OneIn(2) ? 1 : AxisOf(x);
    const bool slices = dice_.OneIn(3);
    std::vector<Known> parts;
    for (int64_t count = dice_.Between(0, 2); count > 0; --count) {
      parts.push_back(slices ? SliceAlong(x, axis) : (dice_.OneIn(3) ? Unary(x) : Sibling(x, axis)));
    }
    parts.insert(parts.begin() + dice_.Between(0, std::ssize(parts)), x);
    return Add("Concat", parts, {{"axis", axis}});
  }

  // Softsign has only a reference kernel.
  Known Unary(const Known& x) {
    if (dice_.OneIn(8)) return Add("Clip", {x, Scalar(-0.5F), Scalar(0.75F)});
    if (dice_.OneIn(8)) return Add("Mul", {x, Add("Sigmoid", {x})});
    return Add(dice_.Pick({"Relu", "Relu", "LeakyRelu", "Tanh", "Neg", "Gelu", "HardSwish", "Elu", "Softsign"}), {x});
  }

  Known Binary(const Known& x) {
    const std::string name = dice_.Pick({"Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "PRelu"});
    Shape shape = x.shape();
    const int64_t kept = x.rank() > 1 && dice_.OneIn(2) ? 1 : AxisOf(x);
    for (int64_t axis = 0; axis < x.rank(); ++axis) shape[axis] = axis == kept || dice_.OneIn(6) ? shape[axis] : 1;
    const int64_t kind = dice_.Between(0, 6);
    const Known other =
        kind < 3 ? Sibling(x) : (kind < 5 ? Parameter(shape) : (kind < 6 ? Parameter({}) : Input(x.shape())));
    return name == "PRelu" || dice_.OneIn(2) ? Add(name, {x, other}) : Add(name, {other, x});
  }

  Known Pool(const Known& x) {
    if (x.rank() < 3) return Reshape(x);
    const Attributes attributes = {{"kernel_shape", Ints(x.rank() - 2, 3)},
                                   {"pads", Ints(2 * x.rank() - 4, 1)},
                                   {"strides", Ints(x.rank() - 2, dice_.Between(1, 2))}};
    return Add(dice_.Pick({"MaxPool", "AveragePool"}), {x}, attributes);
  }

  Known MatMul(const Known& x) {
    const int64_t depth = x.shape().back();
    const int64_t columns = depth < 40 && dice_.OneIn(2) ? depth : dice_.Pick({1, 5, 18});
    return Add("MatMul", {x, Parameter({depth, columns}, 2 / std::sqrt(static_cast<float>(depth)))});
  }

  Known Attention(const Known& x) {
    if (x.rank() < 2 || x.shape()[x.rank() - 2] > 40) return Add("Softmax", {x}, {{"axis", AxisOf(x)}});
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[x.rank() - 1], order[x.rank() - 2]);
    Known scores = Add("MatMul", {x, Add("Transpose", {Sibling(x)}, {{"perm", order}})});
    scores = Add("Div", {scores, Scalar(static_cast<float>(x.shape().back()))});
    if (dice_.OneIn(2)) scores = Add("Add", {scores, Parameter({dice_.OneIn(4) ? 1 : scores.shape().back()})});
    const Known weights = Add("Softmax", {scores});
    if (dice_.OneIn(4)) values_.push_back(dice_.OneIn(2) ? weights : scores);
    return Add("MatMul", {weights, Sibling(x)});
  }

  Known Reduce(const Known& x) {
    const Known axes = List({AxisOf(x)});
    const Known y = Add(dice_.Pick({"ReduceMean", "ReduceMax"}), {x, axes});
    return dice_.OneIn(2) ? y : Add("Sub", {x, y});
  }

  Known Stretch(const Known& x) {
    Shape shape = x.shape();
    const int64_t axis = AxisOf(x);
    shape[axis] *= 2;
    if (x.shape()[axis] == 1) return Add("Expand", {x, List(shape)});
    return Add("Resize", {x, {}, {}, List(shape)}, {{"mode", dice_.Pick({"nearest", "linear"})}});
  }

  Dice& dice_;
  GraphCase graph_;
  std::vector<Known> values_;
  std::vector<Value> expected_;
  std::string text_;
};

TEST(RandomGraphs, MatchTheReference) {
  ForEachSeed(300, [](Dice& dice) { RandomGraph(dice).Check(); });
}

}  // namespace
}  // namespace ortlite::testing
