// Element-wise operators of two or more inputs.
#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "core/graph/builder.h"
#include "core/tensor/elements.h"
#include "ops/math/integer_power.h"
#include "ops/math/rare_formula.h"
#include "ops/math/remainder.h"
#include "ops/math/runs.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// Before opset 7, `axis` said where the second operand's axes start among the first one's.
class AlignedOp final : public CompositeOp {
 public:
  AlignedOp(OpPointer op, int64_t axis) : op_(std::move(op)), axis_(axis) {}

  bool IsSharp() const override { return op_->IsSharp(); }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& a = inputs[0];
    const Wire& b = inputs[1];
    if (b.tensor().size() == 1 && b.rank() <= a.rank()) return builder.AddOp(op_, inputs);
    const int room = a.rank() - NormalizeAxis(axis_, a.rank());
    if (b.rank() > room) {
      Invalid("shape {} does not fit into {} from axis {} on", ToString(b.shape()), ToString(a.shape()), axis_);
    }
    Shape shape = b.shape();
    shape.resize(room, 1);
    return builder.AddOp(op_, {a, builder.Reshape(b, shape)});
  }

 private:
  OpPointer op_;
  int64_t axis_;
};

OpPointer WithOldBroadcast(const NodeDef& node, OpPointer op) {
  if (node.opset < 7) node.Ignore({"axis"});  // Without `broadcast`, the shapes are equal.
  if (!node.GetBool("broadcast", false) || !node.Has("axis")) return op;
  return std::make_shared<AlignedOp>(std::move(op), node.GetInt("axis"));
}

template <Function kFunction, typename... Wides, typename Body>
OpSchema Binary(std::string_view name, int since, TypeSet types, Body /*body*/) {
  const auto parse = [](NodeDef& node) {
    return WithOldBroadcast(node, MakeFormulaOp(kFunction, FormulaIn<Wides...>(Body())));
  };
  return {name, since, {2, 2}, {}, types, parse};
}

template <Function kFunction, typename Body>
OpSchema Bitwise(std::string_view name, int since, TypeSet types, Body body) {
  return Binary<kFunction, uint64_t>(name, since, types, body);
}

template <RareFunction kFunction, typename Body>
OpSchema Bitwise(std::string_view name, int since, TypeSet types, Body /*body*/) {
  const auto parse = [](NodeDef& node) {
    return WithOldBroadcast(node, std::make_shared<RareFormulaOp>(kFunction, FormulaIn<uint64_t>(Body())));
  };
  return {name, since, {2, 2}, {}, types, parse};
}

template <Function kFunction, typename Body>
OpSchema Comparison(std::string_view name, int since, Body /*body*/) {
  const auto parse = [](NodeDef& node) {
    return WithOldBroadcast(node, MakeFormulaOp(kFunction, Predicate(OrderedFormula(Body()))));
  };
  return {name, since, {2, 2}, {}, kNumericTypes, parse};
}

template <typename Wide>
Wide Quotient(Wide a, Wide b) {
  if constexpr (std::is_integral_v<Wide>) {
    if (b == 0) Invalid("integer division by zero: {} / 0", a);
    if (std::cmp_equal(b, -1)) return WrappingMultiply(a, b);
  }
  return a / b;
}

template <bool kFloored>
OpPointer MakeMod() {
  const auto body = [](auto a, auto b) {
    if (std::is_integral_v<decltype(b)> && b == 0) Invalid("integer division by zero: {} mod 0", a);
    return Remainder(a, b, kFloored);
  };
  return std::make_shared<RareFormulaOp>(kFloored ? RareFunction::kFlooredMod : RareFunction::kTruncatedMod,
                                         OrderedFormula(body));
}

OpPointer ParseMod(NodeDef& node) { return node.GetBool("fmod", false) ? MakeMod<false>() : MakeMod<true>(); }

OpPointer ParseBitShift(NodeDef& node) {
  if (!node.Has("direction")) Invalid("the attribute \"direction\" is missing");
  const auto left = [](uint64_t x, uint64_t bits) { return bits < 64 ? x << bits : 0; };
  const auto right = [](uint64_t x, uint64_t bits) { return bits < 64 ? x >> bits : 0; };
  // A negative count is a huge one without its sign, and shifts everything out.
  if (!node.GetChoice("direction", {"LEFT", "RIGHT"}, false)) {
    return std::make_shared<RareFormulaOp>(RareFunction::kShiftLeft, FormulaIn<uint64_t>(left));
  }
  const auto arithmetic = [](int64_t x, int64_t bits) { return x >> std::min<uint64_t>(bits, 63); };
  Formula formula = FormulaIn<uint64_t>(right);
  formula.on_signed = FormulaIn<int64_t>(arithmetic).on_signed;
  return std::make_shared<RareFormulaOp>(RareFunction::kShiftRight, formula);
}

class EqualOp final : public FormulaOp {
 public:
  EqualOp()
      : FormulaOp(Function::kEqual, Predicate(FormulaIn<double, uint64_t>([](auto a, auto b) { return a == b; }))) {}

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    if (inputs[0].dtype() != DType::kString) return FormulaOp::Compute(inputs, outputs, context);
    const auto a = inputs[0].values<std::string>();
    const auto b = inputs[1].values<std::string>();
    const auto equal = outputs[0].values<bool>();
    ForEachRun(outputs[0].shape(), {inputs[0].shape(), inputs[1].shape()}, [&](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i)
        equal[run.first + i] = a[run.operands[0].At(i)] == b[run.operands[1].At(i)];
    });
  }
};

int64_t Power(int64_t base, std::integral auto exponent) { return IntegerPower(base, exponent); }

int64_t Power(int64_t base, double exponent) {
  if (exponent == std::trunc(exponent) && std::abs(exponent) < 0x1p63)
    return Power(base, static_cast<int64_t>(exponent));
  if (base == 0 && exponent < 0) Invalid("integer division by zero: 0 to the power of {}", exponent);
  const double power = std::pow(static_cast<double>(base), exponent);
  if (std::isnan(power)) return 0;
  return power < 0x1p63 ? static_cast<int64_t>(power) : std::numeric_limits<int64_t>::max();
}

template <typename Exponent>
double Power(double base, Exponent exponent) {
  if (exponent == 2) return base * base;
  const double power = std::pow(base, static_cast<double>(exponent));
  if constexpr (std::is_integral_v<Exponent>) {
    // A double forgets whether a large exponent was odd.
    if (exponent % 2 != 0) return std::copysign(power, base);
  }
  return power;
}

// The result has the type of the base. The exponent may have any other.
class PowOp final : public ElementwiseOp {
 public:
  PowOp() : ElementwiseOp(Function::kPow) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& exponent = inputs.Typed(1, "the exponent", kNumericTypes);
    return {{inputs[0].dtype(), BroadcastShapes(inputs[0].shape(), exponent.shape())}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    if (kFloatTypes.Has(inputs[0].dtype())) return RaiseBase<double>(inputs, outputs[0]);
    RaiseBase<int64_t>(inputs, outputs[0]);
  }

 private:
  template <typename Base>
  static void RaiseBase(const Inputs& inputs, Tensor& output) {
    if (kFloatTypes.Has(inputs[1].dtype())) return Raise<Base, double>(inputs, output);
    if (kSignedTypes.Has(inputs[1].dtype())) return Raise<Base, int64_t>(inputs, output);
    Raise<Base, uint64_t>(inputs, output);
  }

  template <typename Base, typename Exponent>
  static void Raise(const Inputs& inputs, Tensor& output) {
    RunBuffer<Base> bases;
    RunBuffer<Exponent> exponents;
    ForEachRun(output.shape(), {inputs[0].shape(), inputs[1].shape()}, [&](const Run& run) {
      const std::span<Base> x = bases.Load(inputs[0], run, 0);
      const std::span<Exponent> y = exponents.Load(inputs[1], run, 1);
      for (int64_t i = 0; i < run.count; ++i) x[i] = Power(x[i], y[i]);
      Narrow<Base>(x, output, run.first);
    });
  }
};

template <typename Operator>
OpPointer ParseWithOldBroadcast(NodeDef& node) {
  return WithOldBroadcast(node, Parse<Operator>(node));
}

// Before opset 7, a list of slopes had one for each channel.
class ChannelPReluOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& x = inputs[0];
    Shape shape = inputs[1].shape();
    if (shape.size() == 1 && x.rank() > 2 && shape[0] == x.shape()[1]) shape.resize(x.rank() - 1, 1);
    return {builder.Add("PRelu", {x, builder.Reshape(inputs[1], shape)})};
  }
};

OpPointer ParsePRelu(NodeDef& node) {
  if (node.opset < 7) return Parse<ChannelPReluOp>(node);
  return MakeFormulaOp(Function::kPRelu,
                       OrderedFormula([](auto x, auto slope) { return x < 0 ? WrappingMultiply(x, slope) : x; }));
}

// Combines any number of inputs two at a time, as a balanced tree so that rounding errors of a sum stay small.
class VariadicOp final : public CompositeOp {
 public:
  VariadicOp(std::string_view op_type, bool mean) : op_type_(op_type), mean_(mean) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    if (!mean_ || inputs.size() == 1) return {Combine(builder, inputs)};
    // The sum may overflow 16 bits although the mean does not.
    TensorInputs(inputs).RequireSameType(0, static_cast<int>(inputs.size()));
    const DType dtype = kHalfTypes.Has(inputs[0].dtype()) ? DType::kFloat32 : inputs[0].dtype();
    std::vector<Wire> terms = inputs;
    for (Wire& term : terms) term = builder.Cast(term, dtype);
    const Wire count = builder.Scalar(dtype, static_cast<double>(terms.size()));
    return {builder.Cast(builder.Add("Div", {Combine(builder, terms), count}), inputs[0].dtype())};
  }

 private:
  Wire Combine(Builder& builder, std::span<const Wire> wires) const {
    if (wires.size() == 1) return wires[0];
    const size_t half = (wires.size() + 1) / 2;
    return builder.Add(op_type_, {Combine(builder, wires.first(half)), Combine(builder, wires.subspan(half))});
  }

  std::string_view op_type_;
  bool mean_;
};

OpPointer MakeVariadic(const NodeDef& node, std::string_view op_type, bool mean = false) {
  const int count = node.input_count();
  for (int input = 0; input < count; ++input) {
    if (!node.HasInput(input)) Invalid("input {} of {} is absent", input, count);
  }
  return std::make_shared<VariadicOp>(op_type, mean);
}

bool HasTwoInputs(const NodeDef& node) { return node.input_count() == 2 && node.HasInput(1); }

OpPointer ParseMax(NodeDef& node) {
  if (!HasTwoInputs(node)) return MakeVariadic(node, "Max");
  return MakeFormulaOp(Function::kMax, OrderedFormula([](auto a, auto b) { return Larger(a, b); }));
}

OpPointer ParseMin(NodeDef& node) {
  if (!HasTwoInputs(node)) return MakeVariadic(node, "Min");
  return MakeFormulaOp(Function::kMin, OrderedFormula([](auto a, auto b) { return Smaller(a, b); }));
}

// Inputs: the condition, what it picks where true, and where false.
class WhereOp final : public ElementwiseOp {
 public:
  WhereOp() : ElementwiseOp(Function::kWhere) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.RequireSameType(1, 3);
    return {
        {inputs[1].dtype(), BroadcastShapes(BroadcastShapes(inputs[0].shape(), inputs[1].shape()), inputs[2].shape())}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const DType dtype = outputs[0].dtype();
    const int bytes = IsPlain(dtype) ? BitWidth(dtype) / 8 : 0;
    const auto select = bytes == 4 ? Select<4> : (bytes == 8 ? Select<8> : (bytes == 1 ? Select<1> : Select<0>));
    ForEachRun(outputs[0].shape(), {inputs[0].shape(), inputs[1].shape(), inputs[2].shape()},
               [&](const Run& run) { select(inputs, outputs[0], run); });
  }

 private:
  // For elements of `kBytes`, or with 0 for those of any type.
  template <int kBytes>
  static void Select(const Inputs& inputs, Tensor& output, const Run& run) {
    const auto* condition = static_cast<const uint8_t*>(inputs[0].data());
    const std::array<const Tensor*, 3> sources = {nullptr, &inputs[1], &inputs[2]};
    for (int64_t i = 0; i < run.count; ++i) {
      const int chosen = condition[run.operands[0].At(i)] != 0 ? 1 : 2;
      const int64_t position = run.operands[chosen].At(i);
      if constexpr (kBytes == 0) {
        CopyElements(*sources[chosen], position, output, run.first + i);
      } else {
        std::memmove(static_cast<char*>(output.data()) + (run.first + i) * kBytes,
                     static_cast<const char*>(sources[chosen]->data()) + position * kBytes, kBytes);
      }
    }
  }
};

}  // namespace

void RegisterBinary(Registry& registry) {
  using enum Function;
  using enum RareFunction;
  const auto divide = [](auto a, auto b) { return Quotient(a, b); };
  registry.Add(Binary<kAdd, double, uint64_t>("Add", 1, kNumericTypes, [](auto a, auto b) { return a + b; }));
  registry.Add(Binary<kSub, double, uint64_t>("Sub", 1, kNumericTypes, [](auto a, auto b) { return a - b; }));
  registry.Add(Binary<kMul, double, uint64_t>("Mul", 1, kNumericTypes, [](auto a, auto b) { return a * b; }));
  registry.Add(Binary<kDiv, double, int64_t, uint64_t>("Div", 1, kNumericTypes, divide));
  registry.Add({"Mod", 10, {2, 2}, {}, kNumericTypes, ParseMod});
  registry.Add({"Pow", 1, {2, 2}, {}, kFloatTypes | kIndexTypes, ParseWithOldBroadcast<PowOp>});
  registry.Add({"PRelu", 1, {2, 2}, {}, kNumericTypes, ParsePRelu});

  registry.Add({"Max", 1, {1, kVariadic}, {}, kNumericTypes, ParseMax});
  registry.Add({"Min", 1, {1, kVariadic}, {}, kNumericTypes, ParseMin});
  registry.Add({"Sum", 1, {1, kVariadic}, {}, kNumericTypes, [](NodeDef& node) { return MakeVariadic(node, "Add"); }});
  registry.Add(
      {"Mean", 1, {1, kVariadic}, {}, kFloatTypes, [](NodeDef& node) { return MakeVariadic(node, "Add", true); }});

  registry.Add({"Equal", 1, {2, 2}, {}, kNumericTypes | kBoolType | kStringType, ParseWithOldBroadcast<EqualOp>});
  registry.Add(Comparison<kLess>("Less", 1, [](auto a, auto b) { return a < b; }));
  registry.Add(Comparison<kLessOrEqual>("LessOrEqual", 12, [](auto a, auto b) { return a <= b; }));
  registry.Add(Comparison<kGreater>("Greater", 1, [](auto a, auto b) { return a > b; }));
  registry.Add(Comparison<kGreaterOrEqual>("GreaterOrEqual", 12, [](auto a, auto b) { return a >= b; }));
  registry.Add({"Where", 9, {3, 3}, {}, kBoolType, Parse<WhereOp>});

  registry.Add(Bitwise<kAnd>("And", 1, kBoolType, [](uint64_t a, uint64_t b) { return a != 0 && b != 0; }));
  registry.Add(Bitwise<kOr>("Or", 1, kBoolType, [](uint64_t a, uint64_t b) { return a != 0 || b != 0; }));
  registry.Add(Bitwise<kXor>("Xor", 1, kBoolType, [](uint64_t a, uint64_t b) { return (a != 0) != (b != 0); }));
  registry.Add(Bitwise<kBitwiseAnd>("BitwiseAnd", 18, kIntegerTypes, [](uint64_t a, uint64_t b) { return a & b; }));
  registry.Add(Bitwise<kBitwiseOr>("BitwiseOr", 18, kIntegerTypes, [](uint64_t a, uint64_t b) { return a | b; }));
  registry.Add(Bitwise<kBitwiseXor>("BitwiseXor", 18, kIntegerTypes, [](uint64_t a, uint64_t b) { return a ^ b; }));
  registry.Add({"BitShift", 11, {2, 2}, {}, kIntegerTypes, ParseBitShift});
}

}  // namespace ortlite
