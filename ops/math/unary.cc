// Element-wise functions of one argument, and activations.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "core/graph/builder.h"
#include "ops/forwarded_attributes.h"
#include "ops/math/rare_formula.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

template <Function kFunction, typename... Wides, typename Body>
OpSchema Unary(std::string_view name, int since, TypeSet types, Body /*body*/) {
  return {name, since, {}, {}, types, [](NodeDef&) { return MakeFormulaOp(kFunction, FormulaIn<Wides...>(Body())); }};
}

template <Function kFunction, typename Body>
OpSchema Real(std::string_view name, int since, Body body) {
  return Unary<kFunction, double>(name, since, kFloatTypes, body);
}

template <RareFunction kFunction, typename Body>
OpSchema Real(std::string_view name, int since, Body /*body*/) {
  const auto parse = [](NodeDef&) -> OpPointer {
    return std::make_shared<RareFormulaOp>(kFunction, FormulaIn<double>(Body()));
  };
  return {name, since, {}, {}, kFloatTypes, parse};
}

OpPointer ParseLeakyRelu(NodeDef& node) {
  const auto body = [](double x, double alpha, double) { return x < 0 ? alpha * x : x; };
  return MakeFormulaOp(Function::kLeakyRelu, FormulaIn<double>(body), node.GetFloat("alpha", 0.01F));
}

OpPointer ParseElu(NodeDef& node) {
  const auto body = [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; };
  return MakeFormulaOp(Function::kElu, FormulaIn<double>(body), node.GetFloat("alpha", 1));
}

OpPointer ParseCelu(NodeDef& node) {
  const float alpha = node.GetFloat("alpha", 1);
  if (alpha == 0) Invalid("alpha is 0, but the function divides by it");
  if (alpha == 1) return ParseElu(node);
  const auto body = [](double x, double scale, double) { return x < 0 ? scale * std::expm1(x / scale) : x; };
  return std::make_shared<RareFormulaOp>(RareFunction::kCelu, FormulaIn<double>(body), alpha);
}

OpPointer ParseHardSigmoid(NodeDef& node) {
  const auto body = [](double x, double alpha, double beta) { return Larger(Smaller(alpha * x + beta, 1.0), 0.0); };
  return MakeFormulaOp(Function::kHardSigmoid, FormulaIn<double>(body), node.GetFloat("alpha", 0.2F),
                       node.GetFloat("beta", 0.5F));
}

OpPointer ParseGelu(NodeDef& node) {
  const auto exact = [](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); };
  const auto by_tanh = [](double x) {
    return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  };
  if (node.GetChoice("approximate", {"none", "tanh"}, false)) {
    return MakeFormulaOp(Function::kGeluTanh, FormulaIn<double>(by_tanh));
  }
  return MakeFormulaOp(Function::kGelu, FormulaIn<double>(exact));
}

OpPointer ParseIsNan(NodeDef& /*node*/) {
  return MakeFormulaOp(Function::kIsNan, Predicate(FormulaIn<double>([](double x) { return std::isnan(x); })));
}

OpPointer ParseIsInf(NodeDef& node) {
  const auto body = [](double x, double positive, double negative) {
    return std::isinf(x) && (x > 0 ? positive : negative) != 0;
  };
  return std::make_shared<RareFormulaOp>(RareFunction::kIsInf, Predicate(FormulaIn<double>(body)),
                                         node.GetBool("detect_positive", true) ? 1 : 0,
                                         node.GetBool("detect_negative", true) ? 1 : 0);
}

OpPointer ParseBitwiseNot(NodeDef& /*node*/) {
  return std::make_shared<RareFormulaOp>(RareFunction::kBitwiseNot, FormulaIn<uint64_t>([](uint64_t x) { return ~x; }));
}

// x + amount. An integer sum is truncated toward zero without passing through a float.
template <typename Wide>
Wide Shifted(Wide x, double amount) {
  if constexpr (std::is_integral_v<Wide>) {
    double whole = 0;
    const double fraction = std::modf(amount, &whole);
    if (!(std::abs(whole) < 0x1p63)) Invalid("the bias {} is beyond the range of integers", std::abs(amount));
    const Wide sum = WrappingAdd(x, static_cast<Wide>(static_cast<int64_t>(whole)));
    if (sum == 0 || fraction == 0 || (sum > 0) == (fraction > 0)) return sum;
    return sum > 0 ? sum - 1 : sum + 1;
  } else {
    return x + amount;
  }
}

OpPointer ParseShrink(NodeDef& node) {
  const auto body = [](auto x, double threshold, double bias) -> decltype(x) {
    if (static_cast<double>(x) < -threshold) return Shifted(x, bias);
    return static_cast<double>(x) > threshold ? Shifted(x, -bias) : 0;
  };
  return std::make_shared<RareFormulaOp>(RareFunction::kShrink, OrderedFormula(body), node.GetFloat("lambd", 0.5F),
                                         node.GetFloat("bias", 0));
}

class SeluOp final : public CompositeOp {
 public:
  explicit SeluOp(NodeDef& node)
      : alpha_(node.GetFloat("alpha", node.opset < 6 ? 1.6732F : 1.67326319F)),
        gamma_(node.GetFloat("gamma", node.opset < 6 ? 1.0507F : 1.05070102F)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire elu = builder.Add("Elu", inputs, {{"alpha", alpha_}});
    return {builder.Add("Mul", {elu, builder.Scalar(elu.dtype(), gamma_)})};
  }

 private:
  double alpha_;
  double gamma_;
};

class SwishOp final : public CompositeOp {
 public:
  explicit SwishOp(NodeDef& node) : alpha_(node.GetFloat("alpha", 1)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    const Wire scaled = alpha_ == 1 ? x : builder.Add("Mul", {x, builder.Scalar(x.dtype(), alpha_)});
    return {builder.Add("Mul", {x, builder.Add("Sigmoid", {scaled})})};
  }

 private:
  double alpha_;
};

// SwiGLU and GeGLU: Swish or Gelu of the first input, times the second.
class GatedLinearUnitOp final : public CompositeOp {
 public:
  explicit GatedLinearUnitOp(NodeDef& node)
      : activation_(node.op_type == "SwiGLU" ? "Swish" : "Gelu"), attributes_(ForwardedAttributes(node, activation_)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.RequireSameType(0, 2);
    RequireShape(tensors, 1, "B, like A,", inputs[0].shape());
    // A gate that is too small for 16 bits may still give a product that is not.
    const DType dtype = kHalfTypes.Has(inputs[0].dtype()) ? DType::kFloat32 : inputs[0].dtype();
    const Wire gate = builder.Add(activation_, {builder.Cast(inputs[0], dtype)}, attributes_);
    return {builder.Cast(builder.Add("Mul", {gate, builder.Cast(inputs[1], dtype)}), inputs[0].dtype())};
  }

 private:
  std::string_view activation_;
  Attributes attributes_;
};

class HardSwishOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Mul", {inputs[0], builder.Add("HardSigmoid", inputs, {{"alpha", 1.0 / 6}, {"beta", 0.5}})})};
  }
};

class MishOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Mul", {inputs[0], builder.Add("Tanh", {builder.Add("Softplus", inputs)})})};
  }
};

class SoftsignOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire one = builder.Scalar(inputs[0].dtype(), 1);
    return {builder.Add("Div", {inputs[0], builder.Add("Add", {builder.Add("Abs", inputs), one})})};
  }
};

class ThresholdedReluOp final : public CompositeOp {
 public:
  explicit ThresholdedReluOp(NodeDef& node) : alpha_(node.GetFloat("alpha", 1)) {}

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    const Wire passes = builder.Add("Greater", {x, builder.Scalar(x.dtype(), alpha_)});
    return {builder.Add("Where", {passes, x, builder.Scalar(x.dtype(), 0)})};
  }

 private:
  double alpha_;
};

// Inputs: data, the optional lower bound, the optional upper bound. The upper one wins where they cross.
class ClipOp final : public CompositeOp {
 public:
  explicit ClipOp(NodeDef& node) {
    // These take the type of the data, which only Expand knows.
    if (node.Has("min") && !node.HasInput(1)) lower_ = node.GetFloat("min");
    if (node.Has("max") && !node.HasInput(2)) upper_ = node.GetFloat("max");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {Bound(builder, "Min", Bound(builder, "Max", inputs[0], inputs[1], lower_), inputs[2], upper_)};
  }

 private:
  static Wire Bound(Builder& builder, std::string_view op_type, const Wire& x, const Wire& input,
                    std::optional<float> attribute) {
    if (!input) return attribute ? builder.Add(op_type, {x, builder.Scalar(x.dtype(), *attribute)}) : x;
    if (input.tensor().size() != 1) Invalid("a bound must be one number, but has shape {}", ToString(input.shape()));
    return builder.Add(op_type, {x, builder.Reshape(input, {})});
  }

  std::optional<float> lower_;
  std::optional<float> upper_;
};

void RegisterFunctions(Registry& registry) {
  using enum Function;
  const auto sign = [](auto x) -> decltype(x) { return x == 0 || std::isnan(x) ? x : (x > 0 ? 1 : -1); };
  registry.Add(Unary<kAbs, double, int64_t, uint64_t>("Abs", 1, kNumericTypes, [](auto x) { return Magnitude(x); }));
  registry.Add(Unary<kNeg, double, uint64_t>("Neg", 1, kFloatTypes | kSignedTypes, [](auto x) { return -x; }));
  registry.Add(Unary<kSign, double, int64_t, uint64_t>("Sign", 9, kNumericTypes, sign));
  registry.Add(Unary<kErf, double>("Erf", 9, kNumericTypes, [](double x) { return std::erf(x); }));
  registry.Add(Unary<kNot, uint64_t>("Not", 1, kBoolType, [](uint64_t x) { return x == 0; }));
  registry.Add({"BitwiseNot", 18, {}, {}, kIntegerTypes, ParseBitwiseNot});
  registry.Add(Real<kReciprocal>("Reciprocal", 1, [](double x) { return 1 / x; }));
  registry.Add(Real<kSqrt>("Sqrt", 1, [](double x) { return std::sqrt(x); }));
  registry.Add(Real<kExp>("Exp", 1, [](double x) { return std::exp(x); }));
  registry.Add(Real<kLog>("Log", 1, [](double x) { return std::log(x); }));
  registry.Add(Real<kExpm1>("Expm1", 29, [](double x) { return std::expm1(x); }));
  registry.Add(Real<kLog1p>("Log1p", 29, [](double x) { return std::log1p(x); }));
  registry.Add(Real<kFloor>("Floor", 1, [](double x) { return std::floor(x); }));
  registry.Add(Real<kCeil>("Ceil", 1, [](double x) { return std::ceil(x); }));
  registry.Add(Real<kRound>("Round", 11, [](double x) { return std::rint(x); }));
  registry.Add(Real<kSin>("Sin", 7, [](double x) { return std::sin(x); }));
  registry.Add(Real<kCos>("Cos", 7, [](double x) { return std::cos(x); }));
  registry.Add(Real<RareFunction::kTan>("Tan", 7, [](double x) { return std::tan(x); }));
  registry.Add(Real<RareFunction::kAsin>("Asin", 7, [](double x) { return std::asin(x); }));
  registry.Add(Real<RareFunction::kAcos>("Acos", 7, [](double x) { return std::acos(x); }));
  registry.Add(Real<kAtan>("Atan", 7, [](double x) { return std::atan(x); }));
  registry.Add(Real<RareFunction::kSinh>("Sinh", 9, [](double x) { return std::sinh(x); }));
  registry.Add(Real<RareFunction::kCosh>("Cosh", 9, [](double x) { return std::cosh(x); }));
  registry.Add(Real<kTanh>("Tanh", 1, [](double x) { return std::tanh(x); }));
  registry.Add(Real<RareFunction::kAsinh>("Asinh", 9, [](double x) { return std::asinh(x); }));
  registry.Add(Real<RareFunction::kAcosh>("Acosh", 9, [](double x) { return std::acosh(x); }));
  registry.Add(Real<RareFunction::kAtanh>("Atanh", 9, [](double x) { return std::atanh(x); }));
  registry.Add({"IsNaN", 9, {}, {}, kFloatTypes | kTinyFloatTypes, ParseIsNan});
  registry.Add({"IsInf", 10, {}, {}, kFloatTypes | kTinyFloatTypes, ParseIsInf});
}

void RegisterActivations(Registry& registry) {
  using enum Function;
  const auto softplus = [](double x) { return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); };
  registry.Add(
      Unary<kRelu, double, int64_t>("Relu", 1, kFloatTypes | kSignedTypes, [](auto x) { return x < 0 ? 0 : x; }));
  // Far below 0, exp(-x) overflows while the result is still a denormal number.
  registry.Add(Real<kSigmoid>("Sigmoid", 1, [](double x) { return x < -700 ? std::exp(x) : 1 / (1 + std::exp(-x)); }));
  registry.Add(Real<kSoftplus>("Softplus", 1, softplus));
  registry.Add({"LeakyRelu", 1, {}, {}, kFloatTypes, ParseLeakyRelu});
  registry.Add({"Elu", 1, {}, {}, kFloatTypes, ParseElu});
  registry.Add({"Celu", 12, {}, {}, kFloatTypes, ParseCelu});
  registry.Add({"HardSigmoid", 1, {}, {}, kFloatTypes, ParseHardSigmoid});
  registry.Add({"Gelu", 20, {}, {}, kFloatTypes, ParseGelu});
  registry.Add({"Shrink", 9, {}, {}, kNumericTypes, ParseShrink});
  registry.Add({"Selu", 1, {}, {}, kFloatTypes, Parse<SeluOp>});
  registry.Add({"Swish", 24, {}, {}, kFloatTypes, Parse<SwishOp>});
  registry.Add({"SwiGLU", 28, {2, 2}, {}, kFloatTypes, Parse<GatedLinearUnitOp>});
  registry.Add({"GeGLU", 29, {2, 2}, {}, kFloatTypes, Parse<GatedLinearUnitOp>});
  registry.Add({"HardSwish", 14, {}, {}, kFloatTypes, Parse<HardSwishOp>});
  registry.Add({"Mish", 18, {}, {}, kFloatTypes, Parse<MishOp>});
  registry.Add({"Softsign", 1, {}, {}, kFloatTypes, Parse<SoftsignOp>});
  registry.Add({"ThresholdedRelu", 10, {}, {}, kFloatTypes, Parse<ThresholdedReluOp>});
  registry.Add({"Clip", 1, {1, 3}, {}, kNumericTypes, Parse<ClipOp>});
}

}  // namespace

void RegisterUnary(Registry& registry) {
  RegisterFunctions(registry);
  RegisterActivations(registry);
}

}  // namespace ortlite
