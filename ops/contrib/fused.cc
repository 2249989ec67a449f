// Products and convolutions with something fused in, and the Gelu family. Each is taken apart for our own passes.
#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

#include "core/graph/builder.h"
#include "ops/forwarded_attributes.h"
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
    if (name_ != "Clip") return builder.Add(name_, {x}, parameters_);
    return builder.Add(name_, {x, builder.Scalar(x.dtype(), parameters_[0].floats[0]),
                               builder.Scalar(x.dtype(), parameters_[1].floats[0])});
  }

 private:
  struct Known {
    std::string_view name;
    std::array<std::string_view, 2> parameters = {};
  };
  static const std::array<Known, 13> kKnown;

  std::string name_;
  Attributes parameters_;
};

const std::array<FusedActivation::Known, 13> FusedActivation::kKnown = {{
    {""},
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"Relu"},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
}};

// FusedConv and FusedGemm. The former's fourth input is added ahead of the activation.
class ActivatedOp final : public CompositeOp {
 public:
  explicit ActivatedOp(NodeDef& node)
      : op_type_(node.op_type == "FusedConv" ? "Conv" : "Gemm"),
        attributes_(ForwardedAttributes(node, op_type_)),
        activation_(node) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Wire result = builder.Add(op_type_, {inputs[0], inputs[1], inputs[2]}, attributes_);
    if (const Inputs tensors = TensorInputs(inputs); tensors.has(3)) {
      RequireShape(tensors, 3, "Z", result.shape());
      result = builder.Add("Add", {result, inputs[3]});
    }
    return {activation_.Apply(builder, result)};
  }

 private:
  std::string_view op_type_;
  Attributes attributes_;
  FusedActivation activation_;
};

class FusedMatMulOp final : public CompositeOp {
 public:
  explicit FusedMatMulOp(NodeDef& node)
      : alpha_(node.GetFloat("alpha", 1)),
        transposed_{node.GetBool("transA", false), node.GetBool("transB", false)},
        batch_transposed_{node.GetBool("transBatchA", false), node.GetBool("transBatchB", false)} {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire product = builder.Add("MatMul", {Operand(builder, inputs, 0), Operand(builder, inputs, 1)});
    return {alpha_ == 1 ? product : builder.Add("Mul", {product, builder.Scalar(product.dtype(), alpha_)})};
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

// Gelu, BiasGelu and FastGelu.
class BiasedGeluOp final : public CompositeOp {
 public:
  explicit BiasedGeluOp(NodeDef& node) : approximation_(node.op_type == "FastGelu" ? "tanh" : "none") {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Wire x = inputs[0];
    if (const Inputs tensors = TensorInputs(inputs); tensors.has(1)) {
      RequireShape(tensors, 1, "the bias", {x.shape()[NormalizeAxis(-1, x.rank())]});
      x = builder.Add("Add", {x, inputs[1]});
    }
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
    const Wire scaled = alpha_ == 1 ? x : builder.Add("Mul", {x, builder.Scalar(x.dtype(), alpha_)});
    return {builder.Add("Mul", {x, builder.Add("Sigmoid", {scaled})})};
  }

 private:
  float alpha_;
};

}  // namespace

void RegisterFused(Registry& registry) {
  registry.Add({"BiasGelu", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"FastGelu", 1, {1, 2}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"FusedConv", 1, {2, 4}, {1, 1}, kFloatTypes, Parse<ActivatedOp>, kMicrosoftDomain});
  registry.Add({"FusedGemm", 1, {2, 3}, {1, 1}, kFloatTypes, Parse<ActivatedOp>, kMicrosoftDomain});
  registry.Add({"FusedMatMul", 1, {2, 2}, {1, 1}, kFloatTypes, Parse<FusedMatMulOp>, kMicrosoftDomain});
  registry.Add({"Gelu", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<BiasedGeluOp>, kMicrosoftDomain});
  registry.Add({"QuickGelu", 1, {1, 1}, {1, 1}, kFloatTypes, Parse<QuickGeluOp>, kMicrosoftDomain});
}

}  // namespace ortlite
