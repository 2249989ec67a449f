// The normalizations, each spelled out in other operators.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/graph/builder.h"
#include "ops/axis_set.h"
#include "ops/nn/standardize.h"
#include "ops/registry.h"
#include "ops/stash_type.h"

namespace ortlite {
namespace {

float ParseEpsilon(const NodeDef& node) { return node.GetFloat("epsilon", 1e-5F); }

// 16-bit floats hold neither squares nor folded factors well enough.
Wire AtLeastFloat32(Builder& builder, const Wire& x) {
  return kHalfTypes.Has(x.dtype()) ? builder.Cast(x, DType::kFloat32) : x;
}

std::vector<int> AxesFrom(int first, int rank) {
  std::vector<int> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

int64_t ChannelCount(const Wire& x) {
  if (x.rank() < 2) Invalid("the input has shape {}, but needs a batch and a channel axis", ToString(x.shape()));
  return x.shape()[1];
}

// A float parameter in the type of `x`.
Wire Parameter(Builder& builder, const Wire& parameter, std::string_view what, const Wire& x) {
  if (!kFloatTypes.Has(parameter.dtype())) Invalid("{} holds {}, but must hold floats", what, Name(parameter.dtype()));
  return builder.Cast(parameter, x.dtype());
}

// One value per channel, shaped to broadcast against `x`. A rank-1 `x` has one channel.
Wire PerChannel(Builder& builder, const Wire& parameter, std::string_view what, const Wire& x) {
  Shape shape(x.rank(), 1);
  if (x.rank() > 1) shape[1] = x.shape()[1];
  if (parameter.tensor().size() != ElementCount(shape)) {
    Invalid("{} has shape {}, but the input has {} channels", what, ToString(parameter.shape()), ElementCount(shape));
  }
  return builder.Reshape(Parameter(builder, parameter, what, x), shape);
}

Wire Standardize(Builder& builder, const Wire& x, std::vector<int> axes, float epsilon, bool centred = true) {
  return builder.AddOp(std::make_shared<StandardizeOp>(std::move(axes), epsilon, centred), {x})[0];
}

Wire ScaleAndShift(Builder& builder, const Wire& x, const Wire& scale, const Wire& bias) {
  const Wire scaled = builder.Add("Mul", {x, scale});
  return bias ? builder.Add("Add", {scaled, bias}) : scaled;
}

Wire Deviation(Builder& builder, const Wire& variance, float epsilon) {
  return builder.Add("Sqrt", {builder.Add("Add", {variance, builder.Scalar(variance.dtype(), epsilon)})});
}

// The statistics keep the reduced axes.
struct Moments {
  Moments(Builder& builder, const Wire& x, const std::vector<int>& axes) {
    const Wire list = builder.IntList(Ints(axes.begin(), axes.end()));
    mean = builder.Add("ReduceMean", {x, list});
    centred = builder.Add("Sub", {x, mean});
    variance = builder.Add("ReduceMean", {builder.Add("Mul", {centred, centred}), list});

    // ReduceL2 does not overflow in its squares, and a power of two keeps its result in range too.
    const auto count =
        static_cast<double>(std::max<int64_t>(x.tensor().size() / std::max<int64_t>(mean.tensor().size(), 1), 1));
    const double shrink = std::ldexp(1.0, -std::ilogb(count) / 2 - 1);
    const Wire length =
        builder.Add("ReduceL2", {builder.Add("Mul", {centred, builder.Scalar(x.dtype(), shrink)}), list});
    deviation = builder.Add("Div", {length, builder.Scalar(x.dtype(), std::sqrt(count) * shrink)});
  }

  Wire mean;
  Wire centred;
  Wire variance;
  Wire deviation;  // Its root, which is finite for any data.
};

class InstanceNormalization final : public CompositeOp {
 public:
  explicit InstanceNormalization(NodeDef& node) : epsilon_(ParseEpsilon(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    if (x.rank() < 3) Invalid("the input has shape {}, but needs at least one spatial axis", ToString(x.shape()));
    const Wire scale = PerChannel(builder, inputs[1], "the scale", x);
    const Wire bias = PerChannel(builder, inputs[2], "the bias", x);
    const Wire y = ScaleAndShift(builder, Standardize(builder, x, AxesFrom(2, x.rank()), epsilon_), scale, bias);
    return {builder.Cast(y, inputs[0].dtype())};
  }

 private:
  float epsilon_;
};

class GroupNormalization final : public CompositeOp {
 public:
  explicit GroupNormalization(NodeDef& node)
      : epsilon_(ParseEpsilon(node)), groups_(node.GetInt("num_groups")), per_group_(node.opset < 21) {
    node.Ignore({"stash_type"});  // The statistics are summed in double whatever it says, and are no output.
    if (groups_ < 1) Invalid("num_groups is {}, but must be positive", groups_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    const int64_t channels = ChannelCount(x);
    if (channels % groups_ != 0) Invalid("num_groups={} does not divide {} channels", groups_, channels);
    const auto per_channel = [&](Wire parameter, std::string_view what) {
      if (per_group_ && parameter.tensor().size() == groups_) {
        parameter = builder.Add(
            "Expand", {builder.Reshape(parameter, {groups_, 1}), builder.IntList({groups_, channels / groups_})});
      }
      return PerChannel(builder, parameter, what, x);
    };
    const Wire scale = per_channel(inputs[1], "the scale");
    const Wire bias = per_channel(inputs[2], "the bias");
    const Wire grouped = builder.Reshape(x, {x.shape()[0], groups_, ElementCount(x.shape(), 1, x.rank()) / groups_});
    const Wire standardized = builder.Reshape(Standardize(builder, grouped, {2}, epsilon_), x.shape());
    return {builder.Cast(ScaleAndShift(builder, standardized, scale, bias), inputs[0].dtype())};
  }

 private:
  float epsilon_;
  int64_t groups_;
  bool per_group_;  // Version 18 has one scale and bias for each group.
};

// Also RMSNormalization, which is not centred and gives the type of its scale.
class LayerNormalization final : public CompositeOp {
 public:
  explicit LayerNormalization(NodeDef& node)
      : epsilon_(ParseEpsilon(node)),
        axis_(node.GetInt("axis", -1)),
        stash_type_(StashType(node)),
        centred_(node.op_type != "RMSNormalization"),
        wants_statistics_(node.output_count() > 1) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    const int axis = NormalizeAxis(axis_, x.rank());
    const Shape normalized(x.shape().begin() + axis, x.shape().end());
    const auto fitted = [&](const Wire& parameter, std::string_view what) {
      const bool broadcasts = BroadcastsTo(parameter.shape(), x.shape());
      if (!broadcasts && parameter.shape() != Shape{ElementCount(normalized)}) {
        Invalid("{} has shape {}, which does not broadcast to the input {}", what, ToString(parameter.shape()),
                ToString(x.shape()));
      }
      return builder.Reshape(Parameter(builder, parameter, what, x), broadcasts ? parameter.shape() : normalized);
    };
    const Wire scale = fitted(inputs[1], "the scale");
    const Wire bias = centred_ && inputs[2] ? fitted(inputs[2], "the bias") : Wire();
    const std::vector<int> axes = AxesFrom(axis, x.rank());
    const Wire y = ScaleAndShift(builder, Standardize(builder, x, axes, epsilon_, centred_), scale, bias);
    std::vector<Wire> results = {builder.Cast(y, inputs[centred_ ? 0 : 1].dtype())};
    if (wants_statistics_) {
      const Moments moments(builder, x, axes);
      // Squaring the deviation spares a pass over the data.
      const Wire variance =
          builder.exact() ? moments.variance : builder.Add("Mul", {moments.deviation, moments.deviation});
      // Epsilon is nothing beside a variance that overflows.
      const Wire deviation = builder.Add(
          "Where", {builder.Add("IsInf", {variance}), moments.deviation, Deviation(builder, variance, epsilon_)});
      const Wire inverse = builder.Add("Reciprocal", {deviation});
      results.push_back(builder.Cast(moments.mean, stash_type_));
      results.push_back(builder.Cast(inverse, stash_type_));
    }
    return results;
  }

 private:
  float epsilon_;
  int64_t axis_;
  DType stash_type_;
  bool centred_;
  bool wants_statistics_;
};

// Inputs: data, scale, bias, mean, variance. Training adds the running statistics and then those of the batch.
class BatchNormalization final : public CompositeOp {
 public:
  explicit BatchNormalization(NodeDef& node)
      : epsilon_(ParseEpsilon(node)),
        momentum_(node.GetFloat("momentum", 0.9F)),
        spatial_(node.GetBool("spatial", true)) {
    const bool wants_statistics = node.HasOutput(1) || node.HasOutput(2) || node.HasOutput(3) || node.HasOutput(4);
    training_ = node.GetBool("training_mode", node.opset < 14 && !node.GetBool("is_test", false) && wants_statistics);
    if (wants_statistics && !training_)
      Invalid("it has {} outputs, but only one outside training", node.output_count());
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    if (x.rank() == 0) Invalid("the input is a scalar, but needs a batch axis");
    // Some exporters write spatial=0 beside one value per channel, so the sizes decide.
    Shape sample = x.shape();
    sample[0] = 1;
    const bool per_element = !spatial_ && inputs[1].tensor().size() == ElementCount(sample);
    const auto fitted = [&](const Wire& parameter, std::string_view what) {
      return per_element ? builder.Reshape(Parameter(builder, parameter, what, x), sample)
                         : PerChannel(builder, parameter, what, x);
    };
    const Wire scale = fitted(inputs[1], "the scale");
    const Wire bias = fitted(inputs[2], "the bias");
    const Wire mean = fitted(inputs[3], "the mean");
    const Wire variance = fitted(inputs[4], "the variance");

    if (!training_ && builder.exact()) {
      const Wire standardized =
          builder.Add("Div", {builder.Add("Sub", {x, mean}), Deviation(builder, variance, epsilon_)});
      return {builder.Cast(ScaleAndShift(builder, standardized, scale, bias), inputs[0].dtype())};
    }
    if (!training_) {
      const Wire factor = builder.Add("Div", {scale, Deviation(builder, variance, epsilon_)});
      const Wire shift = builder.Add("Sub", {bias, builder.Add("Mul", {mean, factor})});
      return {builder.Cast(ScaleAndShift(builder, x, factor, shift), inputs[0].dtype())};
    }

    std::vector<int> axes = AxesFrom(per_element ? x.rank() : 2, x.rank());
    axes.insert(axes.begin(), 0);
    const Moments batch(builder, x, axes);
    const auto like = [&](const Wire& value, const Wire& model) {
      return builder.Cast(builder.Reshape(value, model.shape()), model.dtype());
    };
    const auto blend = [&](const Wire& running, const Wire& current) {
      return builder.Add("Add", {builder.Add("Mul", {running, builder.Scalar(x.dtype(), momentum_)}),
                                 builder.Add("Mul", {current, builder.Scalar(x.dtype(), 1.0 - momentum_)})});
    };
    const Wire y = ScaleAndShift(builder, Standardize(builder, x, axes, epsilon_), scale, bias);
    return {builder.Cast(y, inputs[0].dtype()), like(blend(mean, batch.mean), inputs[3]),
            like(blend(variance, batch.variance), inputs[4]), like(batch.mean, inputs[3]),
            like(batch.variance, inputs[4])};
  }

 private:
  float epsilon_;
  float momentum_;
  bool spatial_;
  bool training_ = false;
};

// Before opset 9 this was an experimental operator, with two flags in the place of `axes`.
class MeanVarianceNormalization final : public CompositeOp {
 public:
  explicit MeanVarianceNormalization(NodeDef& node)
      : epsilon_(node.GetFloat("epsilon", 1e-9F)), divides_(node.GetBool("normalize_variance", true)) {
    if (node.Has("axes")) {
      axes_ = node.GetInts("axes");
    } else if (node.opset < 9 || node.Has("across_channels")) {
      across_channels_ = node.GetBool("across_channels", false);
    } else {
      axes_ = Ints{0, 2, 3};
    }
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    std::vector<int> axes = axes_ ? AxisSet(*axes_, x.rank()) : AxesFrom(0, x.rank());
    if (!axes_ && !across_channels_) std::erase(axes, 1);
    const Moments moments(builder, x, axes);
    if (!divides_) return {builder.Cast(moments.centred, inputs[0].dtype())};
    // Unlike the other norms, this one adds its epsilon after the root.
    const Wire divisor = builder.Add("Add", {moments.deviation, builder.Scalar(x.dtype(), epsilon_)});
    return {builder.Cast(builder.Add("Div", {moments.centred, divisor}), inputs[0].dtype())};
  }

 private:
  float epsilon_;
  bool divides_;
  bool across_channels_ = false;
  std::optional<Ints> axes_;  // Without them, all axes count, that of the channels only if `across_channels_`.
};

class LpNormalization final : public CompositeOp {
 public:
  explicit LpNormalization(NodeDef& node) : axis_(node.GetInt("axis", -1)), power_(node.GetInt("p", 2)) {
    if (power_ != 1 && power_ != 2) Invalid("p is {}, but must be 1 or 2", power_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    const Wire norm =
        builder.Add(power_ == 1 ? "ReduceL1" : "ReduceL2", {x, builder.IntList({NormalizeAxis(axis_, x.rank())})});
    const Wire is_zero = builder.Add("Equal", {norm, builder.Scalar(x.dtype(), 0)});
    const Wire divisor = builder.Add("Where", {is_zero, builder.Scalar(x.dtype(), 1), norm});
    return {builder.Cast(builder.Add("Div", {x, divisor}), inputs[0].dtype())};
  }

 private:
  int64_t axis_;
  int64_t power_;
};

// x / (bias + alpha * the mean of the squares in `size` neighbouring channels) ^ beta
class LocalResponseNormalization final : public CompositeOp {
 public:
  explicit LocalResponseNormalization(NodeDef& node)
      : size_(node.GetInt("size")),
        alpha_(node.GetFloat("alpha", 1e-4F)),
        beta_(node.GetFloat("beta", 0.75F)),
        bias_(node.GetFloat("bias", 1.0F)) {
    if (size_ < 1) Invalid("size is {}, but must be positive", size_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = AtLeastFloat32(builder, inputs[0]);
    const int64_t channels = ChannelCount(x);
    const Wire squares =
        builder.Reshape(builder.Add("Mul", {x, x}), {x.shape()[0], 1, channels, ElementCount(x.shape(), 2, x.rank())});
    const Wire means = builder.Add(
        "AveragePool", {squares},
        {{"kernel_shape", Ints{size_, 1}}, {"pads", Ints{(size_ - 1) / 2, 0, size_ / 2, 0}}, {"count_include_pad", 1}});
    const Wire base = ScaleAndShift(builder, builder.Reshape(means, x.shape()), builder.Scalar(x.dtype(), alpha_),
                                    builder.Scalar(x.dtype(), bias_));
    const Wire divisor = builder.Add("Pow", {base, builder.Scalar(x.dtype(), beta_)});
    return {builder.Cast(builder.Add("Div", {x, divisor}), inputs[0].dtype())};
  }

 private:
  int64_t size_;
  float alpha_;
  float beta_;
  float bias_;
};

}  // namespace

void RegisterNormalizations(Registry& registry) {
  registry.Add({"BatchNormalization", 1, {5, 5}, {1, 5}, kFloatTypes, Parse<BatchNormalization>});
  registry.Add({"GroupNormalization", 18, {3, 3}, {1, 1}, kFloatTypes, Parse<GroupNormalization>});
  registry.Add({"InstanceNormalization", 1, {3, 3}, {1, 1}, kFloatTypes, Parse<InstanceNormalization>});
  registry.Add({"LayerNormalization", 17, {2, 3}, {1, 3}, kFloatTypes, Parse<LayerNormalization>});
  registry.Add({"RMSNormalization", 23, {2, 2}, {1, 1}, kFloatTypes, Parse<LayerNormalization>});
  registry.Add({"MeanVarianceNormalization", 9, {1, 1}, {1, 1}, kFloatTypes, Parse<MeanVarianceNormalization>});
  registry.Add({"LpNormalization", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<LpNormalization>});
  registry.Add({"LRN", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<LocalResponseNormalization>});
}

}  // namespace ortlite
