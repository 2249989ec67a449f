// The CPU's element-wise kernel in every type, against the reference kernels.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "core/tensor/convert.h"
#include "ops/tensor/cast.h"
#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

using enum DType;

constexpr std::array kIntegers = {kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64};
constexpr std::array kTypes = {kBool,  kInt8,   kUint8,   kInt16,    kUint16,  kInt32,  kUint32,
                               kInt64, kUint64, kFloat16, kBfloat16, kFloat32, kFloat64};

#if defined(__wasm__)
constexpr bool kHasFloat64Vectors = false;
#else
constexpr bool kHasFloat64Vectors = true;
#endif

template <typename Wide>
Tensor ListOf(DType dtype, const std::vector<Wide>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  Narrow(values, tensor);
  return tensor;
}

// Small numbers fill the first vectors, so that the routines which cover only those get their turn.
Tensor Edges(DType dtype, bool with_zero = true) {
  if (kFloatTypes.Has(dtype)) {
    std::vector<double> values = {kNan};
    for (const double size : {0.0,
                              0.25,
                              0.5,
                              1.0,
                              1.5,
                              2.0,
                              2.5,
                              3.0,
                              7.7,
                              127.5,
                              255.9,
                              256.0,
                              300.0,
                              65504.0,
                              65519.9,
                              65520.0,
                              70000.0,
                              1e-310,
                              1e-45,
                              1e-39,
                              0x1p-25,
                              0x1.0000001p-25,
                              3e-6,
                              0x1.002p0,
                              0x1.0020000001p0,
                              0x1.01p0,
                              0x1.0100000001p0,
                              0x1.03p0,
                              0x1.fffffep30,
                              0x1p31,
                              0x1.000002p31,
                              0x1p32,
                              0x1p63,
                              0x1p64,
                              0x1.fffffep127,
                              1e300,
                              double{kInfinity}}) {
      values.insert(values.end(), {size, -size});
    }
    for (int step = 0; step < 130; ++step) values.insert(values.begin(), (step - 64.5) * 9.37);
    return ListOf(dtype, values);
  }
  std::vector<uint64_t> values;
  for (uint64_t step = 0; step < 140; ++step) values.push_back(kSignedTypes.Has(dtype) ? step - 70 : step);
  for (const int bit : {7, 8, 15, 16, 24, 31, 32, 53, 62, 63}) {
    const uint64_t power = uint64_t{1} << bit;
    values.insert(values.end(), {power - 1, power, power + 1, -power, -power - 1, power + (power >> 24) + 1});
  }
  values.push_back(-uint64_t{1});
  const auto is_zero = [&](uint64_t value) { return value << (64 - BitWidth(dtype)) == 0; };
  if (!with_zero) std::erase_if(values, is_zero);
  return ListOf(dtype, values);
}

// No reference kernel runs, and each element may be off by `relative` times the larger of its size and `floor`.
// Zeros have the right sign.
void ExpectLikeReference(const GraphCase& graph, double relative = 0, double floor = 0) {
  const Tensor want = graph.Run(AllWays()[0])[0].tensor();
  const std::vector<double> wanted = Widen<double>(want);
  for (const Isa isa : AvailableIsas()) {
    std::vector<StepProfile> steps;
    const Tensor got = graph.Run({.options = {.isa = isa}}, &steps)[0].tensor();
    for (const StepProfile& step : steps) EXPECT_FALSE(step.kernel.starts_with("reference")) << Name(isa);
    const bool is_half = kHalfTypes.Has(want.dtype());
    ASSERT_EQ(is_half ? Mismatch(CastTensor(got, kFloat32), CastTensor(want, kFloat32), relative, floor)
                      : Mismatch(got, want, relative, floor).substr(0, 300),
              "")
        << Name(isa);
    const std::vector<double> values = Widen<double>(got);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != 0 || wanted[i] != 0) continue;
      ASSERT_EQ(std::signbit(values[i]), std::signbit(wanted[i])) << "element " << i << ", " << Name(isa);
    }
  }
}

GraphCase Node(const std::string& name, const std::vector<Tensor>& inputs, const Attributes& attributes = {}) {
  GraphCase graph;
  std::vector<ValueId> values;
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) values.push_back(graph.Input(input));
  return graph.Output(graph.Add(name, values, attributes));
}

Tensor AsColumn(const Tensor& list) { return list.Reshaped({list.size(), 1}); }

TEST(CpuCast, EveryPairOfTypes) {
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      SCOPED_TRACE(fmt::format("{} to {}", Name(from), Name(to)));
      ExpectLikeReference(Node("Cast", {Edges(from)}, {{"to", to}}));
    }
  }
}

// Each 16-bit float, the point halfway to the next one, and that point's neighbours.
TEST(CpuCast, RoundsToHalvesOnce) {
  for (const DType to : {kFloat16, kBfloat16}) {
    Tensor halves(to, {65'536});
    std::iota(static_cast<uint16_t*>(halves.data()), static_cast<uint16_t*>(halves.data()) + 65'536, uint16_t{0});
    const std::vector<double> exact = Widen<double>(halves);
    for (const auto& [from, step] : {std::pair(kFloat32, 0x1p-23), {kFloat64, 0x1p-50}}) {
      std::vector<double> values;
      for (size_t i = 0; i + 1 < exact.size(); i += i < 2048 ? 1 : 7) {
        const double middle = (exact[i] + exact[i + 1]) / 2;
        values.insert(values.end(), {exact[i], middle, middle * (1 - step), middle * (1 + step)});
      }
      ExpectLikeReference(Node("Cast", {ListOf(from, values)}, {{"to", to}}));
    }
  }
}

TEST(CpuElementwise, IntegersOfOneArgument) {
  for (const DType dtype : kIntegers) {
    for (const std::string name : {"Abs", "Sign", "BitwiseNot", "Neg", "Relu"}) {
      SCOPED_TRACE(fmt::format("{} {}", name, Name(dtype)));
      if (kSignedTypes.Has(dtype) || (name != "Neg" && name != "Relu")) ExpectLikeReference(Node(name, {Edges(dtype)}));
    }
  }
}

TEST(CpuElementwise, AllPairsOfEdges) {
  struct Case {
    const char* name;
    TypeSet types;
    Attributes attributes;
  };
  const TypeSet numbers = kIntegerTypes | TypeSet{kFloat32, kFloat64};
  const TypeSet remainders = kIntegerTypes | TypeSet{kFloat32};
  std::vector<Case> cases = {{"Mod", remainders},
                             {"Mod", remainders, {{"fmod", 1}}},
                             {"Equal", numbers},
                             {"PRelu", kSignedTypes | TypeSet{kFloat64}},
                             {"BitShift", kIntegerTypes, {{"direction", "LEFT"}}},
                             {"BitShift", kIntegerTypes, {{"direction", "RIGHT"}}}};
  for (const char* name :
       {"Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"})
    cases.push_back({name, numbers});
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) cases.push_back({name, kIntegerTypes});
  for (const Case& function : cases) {
    const std::string name = function.name;
    for (const DType dtype : kTypes) {
      if (!function.types.Has(dtype)) continue;
      SCOPED_TRACE(fmt::format("{} {}", name, Name(dtype)));
      const Tensor second = AsColumn(Edges(dtype, name != "Div" && name != "Mod"));
      ExpectLikeReference(Node(name, {Edges(dtype), second}, function.attributes));
    }
  }
}

TEST(CpuElementwise, AnyByteButZeroIsTrue) {
  Tensor flags(kBool, {100});
  for (int i = 0; i < 100; ++i) static_cast<uint8_t*>(flags.data())[i] = i % 3 == 0 ? 0 : 1 << (i % 8);
  for (const char* name : {"And", "Or", "Xor", "Equal"}) ExpectLikeReference(Node(name, {flags, AsColumn(flags)}));
  ExpectLikeReference(Node("Not", {flags}));
  ExpectLikeReference(Node("Cast", {flags}, {{"to", kInt32}}));
  ExpectLikeReference(Node("Where", {AsColumn(flags), Edges(kInt16), ScalarTensor(kInt16, 5)}));
}

TEST(CpuElementwise, ClipsWithAnyBounds) {
  for (const DType dtype : kTypes) {
    if (dtype == kBool) continue;
    for (const auto& [low, high] : {std::pair(1.0, 6.0), {6, 1}, {-3, 0}, {kNan, 2}, {2, kNan}}) {
      SCOPED_TRACE(fmt::format("{} from {} to {}", Name(dtype), low, high));
      ExpectLikeReference(Node("Clip", {Edges(dtype), ScalarTensor(dtype, low), ScalarTensor(dtype, high)}));
    }
  }
}

TEST(CpuElementwise, Thresholds) {
  ExpectLikeReference(Node("ThresholdedRelu", {Edges(kFloat32)}, {{"alpha", 1.5}}));
  // The comparison's first operand in either place, and the comparison with a second use.
  for (int form = 0; form < 3; ++form) {
    GraphCase graph;
    const ValueId x = graph.Input(Edges(kFloat32));
    const ValueId y = graph.Input(AsColumn(Edges(kFloat32)));
    const ValueId greater = graph.Add("Greater", {x, y});
    ValueId chosen = graph.Add("Where", {greater, form == 1 ? y : x, form == 1 ? x : graph.Scalar(-7)});
    if (form == 2) chosen = graph.Add("Where", {greater, y, chosen});
    ExpectLikeReference(graph.Output(chosen));
  }
}

TEST(CpuElementwise, DivisionByZeroNamesItsNode) {
  for (const DType dtype : {kUint8, kInt32, kInt64}) {
    for (const std::string name : {"Div", "Mod"}) {
      for (const Tensor& divisor : {Edges(dtype), ScalarTensor(dtype, 0)}) {
        GraphCase graph;
        const ValueId x = graph.Add("Abs", {graph.Input(Edges(dtype))});
        graph.Output(graph.Add("Sign", {graph.Add(name, {x, graph.Parameter(divisor)})}));
        graph.ExpectError("integer division by zero");
        graph.ExpectError("node1");
      }
    }
  }
}

// Every binade, the moderate numbers densely, and the neighbours of 1 and of the multiples of pi / 2.
Tensor WholeRange(DType dtype) {
  std::vector<double> values = Widen<double>(Edges(dtype));
  const auto add = [&](double size) { values.insert(values.end(), {size, -size}); };
  for (uint64_t step = 0; step < 2000; ++step) {
    add(dtype == kFloat32 ? std::bit_cast<float>(static_cast<uint32_t>(step * 1'069'547))
                          : std::bit_cast<double>(step * 4'609'434'218'613'701));
    add(static_cast<double>(step) / 499);
    if (step < 1100) add(static_cast<double>(step) * 0.69);
    if (step < 600) add(static_cast<double>(step * step % 6300) * std::numbers::pi / 2);
  }
  for (int bit = 1; bit < 54; ++bit)
    values.insert(values.end(), {1 - std::ldexp(1, -bit), 1 + std::ldexp(1, -bit), std::ldexp(1, -bit) - 1});
  return ListOf(dtype, values);
}

struct Transcendental {
  const char* name;
  double ulps = 0;  // At the most that a unit in the last place can be: the type's epsilon times the number.
  Attributes attributes;
};

TEST(CpuElementwise, FunctionsOfFloat32) {
  const std::vector<Transcendental> cases = {{"Asin", 2},
                                             {"Acos", 2},
                                             {"Sinh", 3},
                                             {"Cosh", 2},
                                             {"Asinh", 3},
                                             {"Acosh", 3},
                                             {"Atanh", 3},
                                             {"IsInf"},
                                             {"IsInf", 0, {{"detect_negative", 0}}},
                                             {"IsInf", 0, {{"detect_positive", 0}}},
                                             {"Shrink", 0, {{"bias", 0.3}, {"lambd", 1.5}}},
                                             {"Celu", 3, {{"alpha", 2.5}}},
                                             {"Celu", 1, {{"alpha", -0.7}}},
                                             {"Tan", 1},
                                             {"Sin", 4},
                                             {"Cos", 4},
                                             {"Exp", 3},
                                             {"Expm1", 4},
                                             {"Log", 2},
                                             {"Log1p", 3},
                                             {"Atan", 3},
                                             {"Erf", 3},
                                             {"Tanh", 3},
                                             {"Softplus", 4},
                                             {"Elu", 4}};
  for (const auto& [name, ulps, attributes] : cases) {
    SCOPED_TRACE(name);
    if (!kHasFloat64Vectors && name == std::string_view("Tan")) continue;
    ExpectLikeReference(Node(name, {WholeRange(kFloat32)}, attributes), ulps * Limits::epsilon(), 4 * Limits::min());
  }
}

TEST(CpuElementwise, FunctionsOfFloat64) {
  using Wide = std::numeric_limits<double>;
  std::vector<Transcendental> cases = {{"Abs"},   {"Neg"},   {"Sign"},      {"Relu"},
                                       {"IsNaN"}, {"IsInf"}, {"LeakyRelu"}, {"Shrink", 0, {{"bias", 0.3}}}};
  if (kHasFloat64Vectors) {
    for (const char* name : {"Reciprocal", "Sqrt", "Floor", "Ceil", "Round"}) cases.push_back({name});
    for (const char* name : {"Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Softplus", "Elu", "Sin", "Cos", "Tan", "Asin",
                             "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"})
      cases.push_back({name, 4});
    cases.push_back({"Celu", 4, {{"alpha", 2.5}}});
  }
  for (const auto& [name, ulps, attributes] : cases) {
    SCOPED_TRACE(name);
    ExpectLikeReference(Node(name, {WholeRange(kFloat64)}, attributes), ulps * Wide::epsilon(), Wide::min());
  }
}

TEST(CpuElementwise, Powers) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    if (dtype == kFloat64 && !kHasFloat64Vectors) continue;
    const double ulp = dtype == kFloat32 ? Limits::epsilon() : std::numeric_limits<double>::epsilon();
    const double floor = dtype == kFloat32 ? Limits::min() : std::numeric_limits<double>::min();
    ExpectLikeReference(Node("Pow", {AsColumn(Edges(dtype)), Edges(dtype)}), ulp, floor);
    for (const double exponent : {2.0, 3.0, 0.5, -1.0, 2.2, -0.5, 0.0, 1.0, -3.0}) {
      SCOPED_TRACE(exponent);
      ExpectLikeReference(Node("Pow", {WholeRange(dtype), ScalarTensor(dtype, exponent)}), 2 * ulp, floor);
    }
  }
  ExpectLikeReference(Node("Pow", {AsColumn(Edges(kFloat32)), Edges(kInt8)}), Limits::epsilon(), Limits::min());
  const Tensor bases = ListOf<double>(kFloat32, {-2, 2, 3, 10, -5, 0.5, 7});
  ExpectLikeReference(Node("Pow", {AsColumn(bases), ListOf<double>(kFloat32, {0, 1, 2, 3, 4, 5, 6, 7, 8})}));
}

TEST(CpuElementwise, PowersOfIntegers) {
  for (const DType dtype : {kInt32, kInt64}) {
    ExpectLikeReference(Node("Pow", {Edges(dtype, false), AsColumn(Edges(dtype))}));
    ExpectLikeReference(Node("Pow", {Edges(dtype), AsColumn(ListOf<double>(kUint8, {0, 1, 2, 3, 200}))}));
    Node("Pow", {Edges(dtype), ScalarTensor(dtype, -2)}).ExpectError("0 to the power of -2");
    ExpectNear(Node("Pow", {ListOf<double>(dtype, {4, 9, 10}), ScalarTensor(kFloat32, 0.5)}));
  }
}

Tensor WholeNumbers(Dice& dice, const Shape& shape, DType dtype) {
  return CastTensor(CastTensor(dice.Floats(shape, dtype == kBool ? 2 : 5, dtype == kBool ? 0 : 6), kInt32), dtype);
}

// The numbers stay so small that no type rounds them.
TEST(CpuElementwise, ChainsOfMixedTypesInAnyLayout) {
  ForEachSeed(150, [](Dice& dice) {
    Shape shape = RandomShape(dice, dice.Between(1, 4));
    if (dice.OneIn(5)) shape = dice.Pick<Shape>({{3, 700, 3}, {2, 2500}, {17'000}, {90, 2, 5}});
    GraphCase graph;
    DType dtype = kTypes[dice.Between(1, kTypes.size() - 1)];
    const auto operand = [&](DType of) { return Shuffled(graph, WholeNumbers(dice, Shrunk(shape, dice), of), dice); };
    ValueId x = Shuffled(graph, WholeNumbers(dice, shape, dtype), dice);
    for (int64_t count = dice.Pick({1, 2, 4, 12}); count > 0; --count) {
      const ValueId other = operand(dtype);
      if (dice.OneIn(3)) {
        const ValueId less = graph.Add(dice.Pick({"Less", "GreaterOrEqual", "Equal"}), {x, other});
        const ValueId flags = operand(kBool);
        const ValueId mask = graph.Add(dice.Pick({"And", "Xor"}), {less, flags});
        x = dice.OneIn(2) ? graph.Add("Where", {mask, other, x}) : graph.Add("Cast", {mask}, {{"to", dtype}});
        continue;
      }
      const bool divides = kIntegerTypes.Has(dtype) && dice.OneIn(3);
      x = graph.Add(divides ? dice.Pick({"Div", "Mod"}) : dice.Pick({"Add", "Sub", "Max", "Min"}), {x, other});
      if (dice.OneIn(2)) continue;
      dtype = kTypes[dice.Between(1, kTypes.size() - 1)];
      x = graph.Add("Cast", {graph.Add("Abs", {graph.Add("Cast", {x}, {{"to", kInt8}})})}, {{"to", dtype}});
    }
    // The result then has gaps.
    if (dice.OneIn(3))
      x = graph.Add("Concat", {x, graph.Add("Abs", {x})}, {{"axis", dice.Between(0, std::ssize(shape) - 1)}});
    graph.Output(x);
    EXPECT_EQ(CountKernels(graph, "reference"), 0);
    ExpectNear(graph, 0);
  });
}

TEST(CpuElementwise, MixedTypesShareOnePass) {
  Dice dice(0);
  GraphCase graph;
  const ValueId tokens = graph.Input(WholeNumbers(dice, {4, 90}, kInt64));
  const auto number = [&](int value) { return graph.Constant(ScalarTensor(kInt64, value)); };
  const ValueId odd = graph.Add("Equal", {graph.Add("Mod", {tokens, number(2)}), number(1)});
  const ValueId picked = graph.Add("Where", {odd, tokens, number(-1)});
  const ValueId scaled = graph.Add("Mul", {graph.Add("Cast", {picked}, {{"to", kFloat32}}), graph.Scalar(0.125F)});
  graph.Output(graph.Add("Sinh", {scaled}));
  EXPECT_EQ(graph.Kernels(), std::vector<std::string>{"elementwise int64"});
  ExpectNear(graph);
}

TEST(CpuElementwise, ReadsAndWritesHalvesItself) {
  for (const DType dtype : {kFloat16, kBfloat16}) {
    const GraphCase graph = Node("Mul", {Edges(dtype), AsColumn(Edges(dtype))});
    EXPECT_EQ(graph.Kernels(), std::vector<std::string>{"elementwise float32"});
    ExpectLikeReference(graph);
  }
}

TEST(CpuElementwise, ChainsGiveTheSameBitsOnAnyThreads) {
  Dice dice(0);
  GraphCase graph;
  const ValueId x = graph.Input(Spoiled(dice.Floats({7, 4099, 3}, 3), dice));
  for (const char* name : {"Tan", "Acos"}) graph.Output(graph.Add(name, {x}));
  graph.Output(graph.Add("Pow", {x, graph.Input(dice.Floats({3}, 4))}));
  graph.Output(graph.Add("Log", {graph.Add("Cast", {x}, {{"to", kFloat64}})}));
  graph.ExpectSameOnAnyThreads();
}

TEST(CpuQuantize, EdgesIntoBytes) {
  for (const DType codes : {kInt8, kUint8}) {
    for (const int zero_point : {0, 1, 127, 128, 255}) {
      const Tensor zero = ListOf<int64_t>(codes, {zero_point});
      ExpectLikeReference(Node("QuantizeLinear", {WholeRange(kFloat32), ScalarTensor(kFloat32, 1), zero}));
    }
  }
}

TEST(CpuQuantize, AnyTypesAxisBlocksAndLayout) {
  ForEachSeed(120, [](Dice& dice) {
    Shape shape = RandomShape(dice, dice.Between(1, 4));
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    const int64_t block_size = dice.Pick({0, 0, 0, 2, 16});
    const Shape scales = block_size > 0 ? shape : dice.OneIn(3) ? Shape() : Shape{shape[axis]};
    shape[axis] *= std::max<int64_t>(block_size, 1);
    const bool quantizes = dice.OneIn(2);
    const DType real = dice.Pick({kFloat32, kFloat32, kFloat16, kBfloat16});
    const DType codes = dice.Pick({kInt8, kUint8, kInt16, kUint16, quantizes ? kInt8 : kInt32});
    const auto random_codes = [&](const Shape& of) { return CastTensor(dice.Floats(of, 1e9F / 7), codes); };
    // Whole numbers and scales make many ties.
    const bool whole = dice.OneIn(3);
    const float spread = dice.Pick({100.0F, 60'000.0F});
    const Tensor data = !quantizes ? random_codes(shape)
                        : whole    ? WholeNumbers(dice, shape, real)
                                   : CastTensor(Spoiled(dice.Floats(shape, spread), dice), real);
    GraphCase graph;
    std::vector<ValueId> inputs = {Shuffled(graph, data, dice)};
    inputs.push_back(
        graph.Input(whole ? WholeNumbers(dice, scales, real) : CastTensor(dice.Floats(scales, 0.5F, 0.6F), real)));
    Attributes attributes = {{"axis", axis}, {"block_size", block_size}};
    if (dice.OneIn(3)) {
      if (quantizes) attributes.emplace_back("output_dtype", codes);
      if (dice.OneIn(2)) inputs.push_back(kNoValue);
    } else {
      inputs.push_back(graph.Input(random_codes(scales)));
    }
    ExpectLikeReference(graph.Output(graph.Add(quantizes ? "QuantizeLinear" : "DequantizeLinear", inputs, attributes)));
  });
}

}  // namespace
}  // namespace ortlite::testing
