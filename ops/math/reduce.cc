// The Reduce family, global pools, ArgMax and ArgMin, and running sums and products.
#include "ops/math/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <ranges>

#include "core/graph/builder.h"
#include "core/system/scratch.h"
#include "ops/axis_set.h"
#include "ops/math/formula.h"
#include "ops/math/runs.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

Shape ReducedShape(Shape shape, const std::vector<int>& ascending_axes, bool keep_dims) {
  for (const int axis : std::views::reverse(ascending_axes)) {
    shape[axis] = 1;
    if (!keep_dims) shape.erase(shape.begin() + axis);
  }
  return shape;
}

// The total of each group, which `step(total, element, group)` grows from `start`. `groups` broadcasts to the data.
template <typename Wide, typename Step>
std::vector<Wide> Accumulate(const Tensor& data, const Shape& groups, Wide start, Step step) {
  std::vector<Wide> totals = ScratchVector<Wide>(ElementCount(groups), start);
  RunBuffer<Wide> buffer;
  ForEachRun(data.shape(), {groups}, [&](const Run& run) {
    const std::span<Wide> x = buffer.Load(data, run);
    const int64_t first = run.operands[0].first;
    if (run.operands[0].step == 0) {
      Wide total = totals[first];
      for (const Wide element : x) total = step(total, element, first);
      totals[first] = total;
    } else {
      for (int64_t i = 0; i < run.count; ++i) totals[first + i] = step(totals[first + i], x[i], first + i);
    }
  });
  return totals;
}

template <typename Wide>
Wide Highest(DType dtype) {
  if constexpr (std::is_integral_v<Wide>) return std::numeric_limits<Wide>::max() >> (64 - BitWidth(dtype));
  return std::numeric_limits<Wide>::infinity();
}

template <typename Wide>
Wide Lowest(DType dtype) {
  return std::is_signed_v<Wide> ? -Highest<Wide>(dtype) - 1 : 0;
}

// Those reductions that keep integers exact.
template <typename Wide>
std::vector<Wide> Reduce(Reduction reduction, const Tensor& data, const Shape& groups) {
  const auto accumulate = [&](Wide start, auto step) { return Accumulate(data, groups, start, step); };
  switch (reduction) {
    case Reduction::kMax:
      return accumulate(Lowest<Wide>(data.dtype()), [](Wide total, Wide x, int64_t) { return Larger(total, x); });
    case Reduction::kMin:
      return accumulate(Highest<Wide>(data.dtype()), [](Wide total, Wide x, int64_t) { return Smaller(total, x); });
    case Reduction::kProduct:
      return accumulate(1, [](Wide total, Wide x, int64_t) { return WrappingMultiply(total, x); });
    case Reduction::kL1:
      return accumulate(0, [](Wide total, Wide x, int64_t) { return WrappingAdd(total, Magnitude(x)); });
    case Reduction::kSumSquare:
      return accumulate(0, [](Wide total, Wide x, int64_t) { return WrappingAdd(total, WrappingMultiply(x, x)); });
    default:
      break;
  }
  std::vector<Wide> totals = accumulate(0, [](Wide total, Wide x, int64_t) { return WrappingAdd(total, x); });
  if (reduction == Reduction::kMean) {
    const int64_t count = data.size() / std::ssize(totals);
    if (std::is_integral_v<Wide> && count == 0) Invalid("integer division by zero: the mean of no elements");
    for (Wide& total : totals) total /= static_cast<Wide>(count);
  }
  return totals;
}

std::vector<double> LogSumExp(const Tensor& data, const Shape& groups) {
  std::vector<double> shifts = Reduce<double>(Reduction::kMax, data, groups);
  for (double& shift : shifts) shift = std::isfinite(shift) ? shift : 0;
  std::vector<double> totals = Accumulate(
      data, groups, 0.0, [&](double total, double x, int64_t group) { return total + std::exp(x - shifts[group]); });
  for (size_t group = 0; group < totals.size(); ++group) totals[group] = std::log(totals[group]) + shifts[group];
  return totals;
}

template <Reduction kReduction>
OpPointer ParseReduce(NodeDef& node) {
  return std::make_shared<ReduceOp>(node, kReduction);
}

Wire ReduceSpatialAxes(Builder& builder, std::string_view op_type, const Wire& x) {
  if (x.rank() < 2) Invalid("the input needs a batch and a channel axis, but has shape {}", ToString(x.shape()));
  Ints axes;
  for (int axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  return builder.Add(op_type, {x, builder.IntList(axes)}, {{"noop_with_empty_axes", 1}});
}

class GlobalPoolOp final : public CompositeOp {
 public:
  explicit GlobalPoolOp(NodeDef& node) : reduction_(node.op_type == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean") {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {ReduceSpatialAxes(builder, reduction_, inputs[0])};
  }

 private:
  std::string_view reduction_;
};

class GlobalLpPoolOp final : public CompositeOp {
 public:
  explicit GlobalLpPoolOp(NodeDef& node)
      : power_(node.opset < 2 ? node.GetFloat("p", 2) : static_cast<double>(node.GetInt("p", 2))) {
    if (!(power_ > 0)) Invalid("p must be positive, but is {}", power_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    if (power_ == 1 || power_ == 2) return {ReduceSpatialAxes(builder, power_ == 1 ? "ReduceL1" : "ReduceL2", x)};
    // The powers may overflow a narrower type although their root does not.
    const Wire magnitudes = builder.Add("Abs", {builder.Cast(x, DType::kFloat64)});
    const Wire powers = builder.Add("Pow", {magnitudes, builder.Scalar(DType::kFloat64, power_)});
    const Wire sums = ReduceSpatialAxes(builder, "ReduceSum", powers);
    return {builder.Cast(builder.Add("Pow", {sums, builder.Scalar(DType::kFloat64, 1 / power_)}), x.dtype())};
  }

 private:
  double power_;
};

class ArgExtremeOp final : public ArgReducingOp {
 public:
  explicit ArgExtremeOp(NodeDef& node) : ArgReducingOp(node) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape& shape = inputs[0].shape();
    const int axis = Axis(inputs[0].rank());
    if (shape[axis] == 0) Invalid("axis {} of shape {} has no element to choose", axis, ToString(shape));
    return {{DType::kInt64, ReducedShape(shape, {axis}, keep_dims())}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& data = inputs[0];
    if (kFloatTypes.Has(data.dtype())) return Find<double>(data, outputs[0].values<int64_t>());
    if (kSignedTypes.Has(data.dtype())) return Find<int64_t>(data, outputs[0].values<int64_t>());
    Find<uint64_t>(data, outputs[0].values<int64_t>());
  }

 private:
  template <typename Wide>
  bool Beats(Wide a, Wide b) const {
    return !std::isnan(b) && (std::isnan(a) || (maximum() ? a > b : a < b));
  }

  template <typename Wide>
  void Find(const Tensor& data, std::span<int64_t> indices) const {
    const Shape groups = ReducedShape(data.shape(), {Axis(data.rank())}, true);
    std::vector<int64_t> seen(indices.size());
    Accumulate(data, groups, Wide{}, [&](Wide best, Wide x, int64_t group) {
      const int64_t index = seen[group]++;
      if (index > 0 && (takes_last() ? Beats(best, x) : !Beats(x, best))) return best;
      indices[group] = index;
      return x;
    });
  }
};

template <typename Wide>
void Scan(const CumulativeOp& op, const Tensor& data, int axis, Tensor& output) {
  const int64_t length = data.shape()[axis];
  const int64_t inner = ElementCount(data.shape(), axis + 1, data.rank());
  std::vector<Wide> slab = ScratchVector<Wide>(length * inner);
  for (int64_t first = 0; first < data.size(); first += length * inner) {
    Widen<Wide>(data, first, slab);
    for (int64_t column = 0; column < inner; ++column) {
      Wide total = op.product() ? 1 : 0;
      for (int64_t step = 0; step < length; ++step) {
        Wide& element = slab[(op.reverse() ? length - 1 - step : step) * inner + column];
        const Wide next = op.product() ? total * element : total + element;
        element = op.exclusive() ? total : next;
        total = next;
      }
    }
    Narrow<Wide>(slab, output, first);
  }
}

// log(exp(a) + exp(b))
double LogAddExp(double a, double b) {
  if (a == b) return a + std::numbers::ln2;  // The difference of equal infinities would be NaN.
  return Larger(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

class LogCumSumExpOp final : public TensorOp {
 public:
  explicit LogCumSumExpOp(NodeDef& node) : axis_(node.GetInt("axis", 0)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    NormalizeAxis(axis_, inputs[0].rank());
    return {TypeOf(inputs[0])};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Tensor& data = inputs[0];
    const int axis = NormalizeAxis(axis_, data.rank());
    const int64_t inner = ElementCount(data.shape(), axis + 1, data.rank());
    std::vector<double> slab = ScratchVector<double>(data.shape()[axis] * inner);
    for (int64_t first = 0; first < data.size(); first += std::ssize(slab)) {
      Widen<double>(data, first, slab);
      for (int64_t i = inner; i < std::ssize(slab); ++i) slab[i] = LogAddExp(slab[i - inner], slab[i]);
      Narrow<double>(slab, outputs[0], first);
    }
  }

 private:
  int64_t axis_;
};

}  // namespace

CumulativeOp::CumulativeOp(NodeDef& node)
    : product_(node.op_type == "CumProd"),
      exclusive_(node.GetBool("exclusive", false)),
      reverse_(node.GetBool("reverse", false)) {}

std::vector<TensorType> CumulativeOp::Infer(const Inputs& inputs) const {
  Axis(inputs);
  return {TypeOf(inputs[0])};
}

void CumulativeOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  if (kFloatTypes.Has(inputs[0].dtype())) return Scan<double>(*this, inputs[0], Axis(inputs), outputs[0]);
  Scan<uint64_t>(*this, inputs[0], Axis(inputs), outputs[0]);
}

ReduceOp::ReduceOp(NodeDef& node, Reduction reduction)
    : reduction_(reduction),
      keep_dims_(node.GetBool("keepdims", true)),
      noop_with_empty_axes_(node.GetBool("noop_with_empty_axes", false)) {
  if (node.Has("axes") && !node.HasInput(1)) node.SupplyInput(1, IntsTensor(node.GetInts("axes")));
}

std::vector<int> ReduceOp::Axes(const Inputs& inputs) const {
  const int rank = inputs[0].rank();
  std::vector<int> axes = AxisSet(inputs.has(1) ? inputs.Ints(1, "the axes") : Ints(), rank);
  if (axes.empty() && !noop_with_empty_axes_) return RowMajorOrder(rank);
  return axes;
}

std::vector<TensorType> ReduceOp::Infer(const Inputs& inputs) const {
  return {{inputs[0].dtype(), ReducedShape(inputs[0].shape(), Axes(inputs), keep_dims_)}};
}

void ReduceOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  const Tensor& data = inputs[0];
  const Shape groups = ReducedShape(data.shape(), Axes(inputs), true);
  if (reduction_ == Reduction::kLogSumExp) {
    Narrow(LogSumExp(data, groups), outputs[0]);
  } else if (reduction_ == Reduction::kL2 || reduction_ == Reduction::kLogSum) {
    const bool root = reduction_ == Reduction::kL2;
    std::vector<double> totals = Reduce<double>(root ? Reduction::kSumSquare : Reduction::kSum, data, groups);
    for (double& total : totals) total = root ? std::sqrt(total) : std::log(total);
    Narrow(totals, outputs[0]);
  } else if (kFloatTypes.Has(data.dtype())) {
    Narrow(Reduce<double>(reduction_, data, groups), outputs[0]);
  } else if (kSignedTypes.Has(data.dtype())) {
    Narrow(Reduce<int64_t>(reduction_, data, groups), outputs[0]);
  } else {
    Narrow(Reduce<uint64_t>(reduction_, data, groups), outputs[0]);
  }
}

void RegisterReductions(Registry& registry) {
  using enum Reduction;
  registry.Add({"ReduceSum", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kSum>});
  registry.Add({"ReduceMean", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kMean>});
  registry.Add({"ReduceMax", 1, {1, 2}, {}, kNumericTypes | kBoolType, ParseReduce<kMax>});
  registry.Add({"ReduceMin", 1, {1, 2}, {}, kNumericTypes | kBoolType, ParseReduce<kMin>});
  registry.Add({"ReduceProd", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kProduct>});
  registry.Add({"ReduceL1", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kL1>});
  registry.Add({"ReduceL2", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kL2>});
  registry.Add({"ReduceSumSquare", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kSumSquare>});
  registry.Add({"ReduceLogSum", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kLogSum>});
  registry.Add({"ReduceLogSumExp", 1, {1, 2}, {}, kNumericTypes, ParseReduce<kLogSumExp>});
  registry.Add({"GlobalAveragePool", 1, {}, {}, kFloatTypes, Parse<GlobalPoolOp>});
  registry.Add({"GlobalMaxPool", 1, {}, {}, kFloatTypes, Parse<GlobalPoolOp>});
  registry.Add({"GlobalLpPool", 1, {}, {}, kFloatTypes, Parse<GlobalLpPoolOp>});
  registry.Add({"ArgMax", 1, {}, {}, kNumericTypes, Parse<ArgExtremeOp>});
  registry.Add({"ArgMin", 1, {}, {}, kNumericTypes, Parse<ArgExtremeOp>});
  registry.Add({"CumSum", 11, {2, 2}, {}, kNumericTypes, Parse<CumulativeOp>});
  registry.Add({"CumProd", 26, {2, 2}, {}, kNumericTypes, Parse<CumulativeOp>});
  registry.Add({"LogCumSumExp", 29, {}, {}, kFloatTypes, Parse<LogCumSumExpOp>});
}

}  // namespace ortlite
