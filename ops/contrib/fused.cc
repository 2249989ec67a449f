// Products and convolutions with something fused in, and the Gelu family. Each is taken apart for our own passes.
#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include "ops/contrib/formulas.h"
#include "ops/forwarded_attributes.h"
#include "ops/quantization/parts.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// FusedConv lists the parameters in activation_params, FusedGemm names them activation_alpha and so on.
class FusedActivation {
 public:
  explicit FusedActivation(const NodeDef& node) : name_(node.GetString("activation", "")) {
    const auto* known =
        std::find_if(kKnown.begin(), kKnown.end(), [&](const Known& each) { return each.name == name_; });
    if (known == kKnown.end()) Unsupported("the fused activation {} is not supported", Quoted(name_));
    const std::vector<float> listed = node.GetFloats("activation_params");
    for (size_t i = 0; i < known->parameters.size() && !known->parameters[i].empty(); ++i) {
      const std::string parameter(known->parameters[i]);
      if (i < listed.size()) {
        parameters_.emplace_back(parameter, listed[i]);
      } else if (node.Has("activation_" + parameter)) {
        parameters_.emplace_back(parameter, node.GetFloat("activation_" + parameter));
      }
    }
    node.Ignore({"activation_alpha", "activation_beta", "activation_gamma"});  // Those that this one does not take.
    if (name_ == "Clip" && listed.size() != 2) Invalid("a fused Clip takes 2 activation_params, not {}", listed.size());
  }

  Wire Apply(Builder& builder, const Wire& x) const {
    if (name_.empty()) return x;
    if (name_ == "ScaledTanh") return ScaledTanh(builder, x, Parameter("alpha"), Parameter("beta"));
    if (name_ == "ParametricSoftplus") return ParametricSoftplus(builder, x, Parameter("alpha"), Parameter("beta"));
    if (name_ != "Clip") return builder.Add(name_, {x}, parameters_);
    return builder.Add(name_, {x, builder.Scalar(x.dtype(), parameters_[0].floats[0]),
                               builder.Scalar(x.dtype(), parameters_[1].floats[0])});
  }

 private:
  struct Known {
    std::string_view name;
    std::array<std::string_view, 2> parameters = {};
  };
  static const std::array<Known, 15> kKnown;

  float Parameter(std::string_view name) const {
    const auto found = std::ranges::find(parameters_, name, &Attribute::name);
    return found == parameters_.end() ? 1 : found->floats[0];
  }

  std::string name_;
  Attributes parameters_;
};

const std::array<FusedActivation::Known, 15> FusedActivation::kKnown = {{
    {""},
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
}};

// FusedGemm, FusedConv and NhwcFusedConv, whose weights are not channels last. A convolution's fourth input is added
// ahead of the activation.
class ActivatedOp final : public CompositeOp {
 public:
  explicit ActivatedOp(NodeDef& node)
      : op_type_(node.op_type == "FusedGemm" ? "Gemm" : "Conv"),
        channels_last_(node.op_type == "NhwcFusedConv"),
        attributes_(ForwardedAttributes(node, op_type_)),
        activation_(node) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    if (op_type_ == "Gemm") TensorInputs(inputs).Ranked(0, "A", 2);  // Only the newest Gemm takes other ranks.
    const auto arriving = [&](const Wire& wire) { return channels_last_ ? ToChannelsFirst(builder, wire) : wire; };
    Wire result = builder.Add(op_type_, {arriving(inputs[0]), inputs[1], inputs[2]}, attributes_);
    if (const Inputs tensors = TensorInputs(inputs); tensors.has(3)) {
      const Wire residual = arriving(inputs[3]);
      RequireShape(TensorInputs({residual}), 0, "Z", result.shape());
      result = builder.Add("Add", {result, residual});
    }
    result = activation_.Apply(builder, result);
    return {channels_last_ ? ToChannelsLast(builder, result) : result};
  }

 private:
  std::string_view op_type_;
  bool channels_last_;
  Attributes attributes_;
  FusedActivation activation_;
};

// NhwcConv, whose weights are channels last too, and NhwcMaxPool.
class ChannelsLastOp final : public CompositeOp {
 public:
  explicit ChannelsLastOp(NodeDef& node)
      : op_type_(node.op_type.substr(std::string_view("Nhwc").size())),
        attributes_(ForwardedAttributes(node, op_type_)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> operands = inputs;
    for (size_t i = 0; i < std::min<size_t>(inputs.size(), 2); ++i) operands[i] = ToChannelsFirst(builder, inputs[i]);
    return {ToChannelsLast(builder, builder.Add(op_type_, operands, attributes_))};
  }

 private:
  std::string op_type_;
  Attributes attributes_;
};

// Also TransposeMatMul, its first name.
class FusedMatMulOp final : public CompositeOp {
 public:
  explicit FusedMatMulOp(NodeDef& node)
      : alpha_(node.GetFloat("alpha", 1)),
        transposed_{node.GetBool("transA", false), node.GetBool("transB", false)},
        batch_transposed_{node.GetBool("transBatchA", false), node.GetBool("transBatchB", false)} {
    if (node.op_type == "TransposeMatMul") RefuseAttributes(node, {"transBatchA", "transBatchB"});
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire product = builder.Add("MatMul", {Operand(builder, inputs, 0), Operand(builder, inputs, 1)});
    return {Times(builder, product, alpha_)};
  }

 private:
  Wire Operand(Builder& builder, const std::vector<Wire>& inputs, int index) const {
    const Wire& operand = inputs[index];
    Ints order(operand.rank());
    std::iota(order.begin(), order.end(), 0);
    if (batch_transposed_[index]) {
      if (operand.rank() < 3) Invalid("transBatch needs 3 axes or more, not the shape {}", ToString(operand.shape()));
      // The rows are stored ahead of the batch axes.
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (transposed_[index] && operand.rank() >= 2) std::swap(order.end()[-2], order.back());
    return builder.Transpose(operand, order);
  }

  float alpha_;
  std::array<bool, 2> transposed_;
  std::array<bool, 2> batch_transposed_;
};

// The optional bias runs along the last axis.
Wire Biased(Builder& builder, const Wire& x, const Wire& bias) {
  if (bias) RequireShape(TensorInputs({bias}), 0, "the bias", {LastSize(x)});
  return Plus(builder, x, bias);
}

// Inputs: data, bias, residual.
class BiasAddOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    RequireShape(TensorInputs(inputs), 2, "skip", inputs[0].shape());
    return {Plus(builder, Biased(builder, inputs[0], inputs[1]), inputs[2])};
  }
};

// The first half of each row, times the Gelu of its second half.
class BiasSplitGeluOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = Biased(builder, inputs[0], inputs[1]);
    const int64_t width = LastSize(x);
    if (width % 2 != 0) Invalid("the rows of X {} cannot be halved", ToString(x.shape()));
    const Wire gate = builder.Add("Gelu", {builder.Slice(x, -1, width / 2, width)});
    return {builder.Add("Mul", {builder.Slice(x, -1, 0, width / 2), gate})};
  }
};

// A softmax over all axes from `axis` on. The bias has fewer such rows than the data: each serves consecutive rows if
// is_inner_broadcast, and else all are repeated in turn.
class BiasSoftmaxOp final : public CompositeOp {
 public:
  explicit BiasSoftmaxOp(NodeDef& node)
      : axis_(node.GetInt("axis", 1)), inner_(node.GetInt("is_inner_broadcast") != 0) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    if (x.tensor().size() == 0) return {x};
    const int64_t width = ElementCount(x.shape(), NormalizeAxis(axis_, x.rank()), x.rank());
    const int64_t size = inputs[1].tensor().size();
    if (size == 0 || size % width != 0 || x.tensor().size() % size != 0)
      Invalid("the bias {} does not fit the data {} with axis={}", ToString(inputs[1].shape()), ToString(x.shape()),
              axis_);
    const auto rows = [&](const Wire& wire) {
      return builder.Reshape(wire, inner_ ? Shape{size / width, -1, width} : Shape{-1, size / width, width});
    };
    const Wire data = rows(x);
    return {builder.Reshape(builder.Add("Softmax", {Plus(builder, data, rows(inputs[1]))}), x.shape())};
  }

 private:
  int64_t axis_;
  bool inner_;
};

class GemmFastGeluOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire product = Biased(builder, builder.Add("MatMul", {inputs[0], inputs[1]}), inputs[2]);
    return {builder.Add("Gelu", {product}, {{"approximate", "tanh"}})};
  }
};

// Gelu, BiasGelu and FastGelu.
class BiasedGeluOp final : public CompositeOp {
 public:
  explicit BiasedGeluOp(NodeDef& node) : approximation_(node.op_type == "FastGelu" ? "tanh" : "none") {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = inputs.size() > 1 ? Biased(builder, inputs[0], inputs[1]) : inputs[0];
    return {builder.Add("Gelu", {x}, {{"approximate", approximation_}})};
  }

 private:
  std::string approximation_;
};

class QuickGeluOp final : public CompositeOp {
 public:
  explicit QuickGeluOp(NodeDef& node) : alpha_(node.GetFloat("alpha", 1.702F)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    return {builder.Add("Mul", {x, builder.Add("Sigmoid", {Times(builder, x, alpha_)})})};
  }

 private:
  float alpha_;
};

}  // namespace

void RegisterFused(Registry& registry) {
  registry.Add({"BiasAdd", 1, {3, 3}, {1, 1}, kFloatTypes, Parse<BiasAddOp>, kMicrosoftDomain});
  registry.Add({"BiasSoftmax", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<BiasSoftmaxOp>, kMicrosoftDomain});
  registry.Add({"BiasSplitGelu", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<BiasSplitGeluOp>, kMicrosoftDomain});
  registry.Add({"BiasGelu", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"FastGelu", 1, {1, 2}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"FusedConv", 1, {2, 4}, {1, 1}, kFloatTypes, Parse<ActivatedOp>, kMicrosoftDomain});
  registry.Add({"FusedGemm", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<ActivatedOp>, kMicrosoftDomain});
  registry.Add({"FusedMatMul", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<FusedMatMulOp>, kMicrosoftDomain});
  registry.Add({"Gelu", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"GemmFastGelu", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<GemmFastGeluOp>, kMicrosoftDomain});
  registry.Add({"NhwcConv", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<ChannelsLastOp>, kMicrosoftDomain});
  registry.Add({"NhwcFusedConv", 1, {2, 4}, {1, 1}, kFloatTypes, Parse<ActivatedOp>, kMicrosoftDomain});
  registry.Add({"NhwcMaxPool", 1, {1, 1}, {1, 1}, kInt8Types | kFloatTypes, Parse<ChannelsLastOp>, kMicrosoftDomain});
  registry.Add({"QuickGelu", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<QuickGeluOp>, kMicrosoftDomain});
  registry.Add({"TransposeMatMul", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<FusedMatMulOp>, kMicrosoftDomain});
}

}  // namespace ortlite
