// Softmax, LogSoftmax and Hardmax.
#include "ops/math/softmax.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "core/graph/builder.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

Wire Hardmax(Builder& builder, const Wire& x, int axis) {
  if (x.tensor().size() == 0) return x;
  Ints positions = ScratchVector<int64_t>(x.shape()[axis]);
  std::iota(positions.begin(), positions.end(), 0);
  Shape along_axis(x.rank() - axis, 1);
  along_axis[0] = x.shape()[axis];
  const Wire winners = builder.Add("ArgMax", {x}, {{"axis", axis}});
  return builder.Cast(builder.Add("Equal", {winners, builder.Reshape(builder.IntList(positions), along_axis)}),
                      x.dtype());
}

// Before opset 13, these operators take the axes from `axis` on as one.
class AnySoftmaxOp final : public CompositeOp {
 public:
  explicit AnySoftmaxOp(NodeDef& node)
      : hard_(node.op_type == "Hardmax"),
        logarithm_(node.op_type == "LogSoftmax"),
        flattens_(node.opset < 13),
        axis_(node.GetInt("axis", flattens_ ? 1 : -1)) {}

  bool IsSharp() const override { return hard_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    const int axis = NormalizeAxis(axis_, x.rank());
    Shape shape = x.shape();
    if (flattens_) {
      shape[axis] = ElementCount(shape, axis, x.rank());
      shape.resize(axis + 1);
    }
    const Wire rows = builder.Reshape(x, shape);
    const Wire result =
        hard_ ? Hardmax(builder, rows, axis) : builder.AddOp(std::make_shared<SoftmaxOp>(axis, logarithm_), {rows})[0];
    return {builder.Reshape(result, x.shape())};
  }

 private:
  bool hard_;
  bool logarithm_;
  bool flattens_;
  int64_t axis_;
};

}  // namespace

std::vector<TensorType> SoftmaxOp::Infer(const Inputs& inputs) const {
  const Tensor& x = inputs.Typed(0, "the input", kFloatTypes);
  NormalizeAxis(axis_, x.rank());
  return {TypeOf(x)};
}

void SoftmaxOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const Tensor& x = inputs[0];
  const int64_t inner = ElementCount(x.shape(), axis_ + 1, x.rank());
  const int64_t size = x.shape()[axis_] * inner;
  std::vector<double> slab = ScratchVector<double>(size);
  for (int64_t first = 0; first < x.size(); first += size) {
    Widen<double>(x, first, slab);
    for (int64_t column = 0; column < inner; ++column) {
      double largest = slab[column];
      for (int64_t i = column; i < size; i += inner) largest = std::max(largest, slab[i]);
      // The sum without the 1 of the largest element, beside which a small rest would be lost.
      double rest = 0;
      bool passed_largest = false;
      for (int64_t i = column; i < size; i += inner) {
        const double shifted = slab[i] - largest;
        const double exponential = std::exp(shifted);
        slab[i] = logarithm_ ? shifted : exponential;
        if (shifted != 0 || std::exchange(passed_largest, true)) rest += exponential;
      }
      const double correction = logarithm_ ? std::log1p(rest) : 1 / (1 + rest);
      for (int64_t i = column; i < size; i += inner) slab[i] = logarithm_ ? slab[i] - correction : slab[i] * correction;
    }
    Narrow<double>(slab, outputs[0], first);
  }
}

void RegisterSoftmax(Registry& registry) {
  registry.Add({"Softmax", 1, {}, {}, kFloatTypes, Parse<AnySoftmaxOp>});
  registry.Add({"LogSoftmax", 1, {}, {}, kFloatTypes, Parse<AnySoftmaxOp>});
  registry.Add({"Hardmax", 1, {}, {}, kFloatTypes, Parse<AnySoftmaxOp>});
}

}  // namespace ortlite
