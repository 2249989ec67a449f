#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/simd/integer_routines.h"
#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/integer_layers.h"
#include "tests/harness/kernel_names.h"

namespace ortlite::testing {
namespace {

int CountIntegerProducts(const GraphCase& graph) {
  return CountKernels(graph, "conv int8") + CountKernels(graph, "matmul int8");
}
int CountConversions(const GraphCase& graph) {
  return CountKernels(graph, "quantize") + CountKernels(graph, "dequantize");
}

// A processor that has the dot product of bytes never chooses the other by itself.
TEST(CpuIntegers, TheWideDotProductIsExactOnEveryInstructionSet) {
  constexpr int64_t kDepth = 5;
  ForEachSeed(12, [](Dice& dice) {
    for (const Isa isa : AvailableIsas()) {
      const cpu::Routines& simd = cpu::RoutinesFor(isa);
      const int64_t rows = dice.Between(1, 14);
      const int64_t width = simd.lanes * dice.Between(1, simd.panel_columns / simd.lanes);
      std::vector<int16_t> data(2 * rows * kDepth);
      std::vector<int16_t> weights(2 * kDepth * width);
      for (int16_t& value : data) value = static_cast<int16_t>(dice.Between(0, 255));
      for (int16_t& value : weights) value = static_cast<int16_t>(dice.Between(-128, 127));
      std::vector<const float*> table(rows);
      for (int64_t row = 0; row < rows; ++row) table[row] = reinterpret_cast<const float*>(&data[2 * row * kDepth]);
      std::vector<int32_t> sums(RoundUp(rows, simd.tile_rows) * width);
      cpu::IntegerRoutinesFor(isa).wide.multiply({rows,
                                                  width,
                                                  {.table = table.data(), .depth = kDepth},
                                                  reinterpret_cast<const float*>(weights.data()),
                                                  {reinterpret_cast<float*>(sums.data()), width}},
                                                 {});
      for (int64_t at = 0; at < rows * width; ++at) {
        int32_t sum = 0;
        for (int64_t k = 0; k < 2 * kDepth; ++k) {
          sum += data[at / width * 2 * kDepth + k] * weights[(k / 2 * width + at % width) * 2 + k % 2];
        }
        ASSERT_EQ(sums[at], sum) << Name(isa) << ", element " << at;
      }
    }
  });
}

TEST(CpuIntegers, SumsAreExact) {
  ForEachSeed(80, [](Dice& dice) {
    const GraphCase graph = IntegerSums(dice, RandomLayer(dice));
    EXPECT_EQ(CountIntegerProducts(graph), 1);
    graph.ExpectSameAsReference(0);
  });
}

TEST(CpuIntegers, PairsOfWeightsAtTheLimitOf16Bits) {
  const Tensor data = Tensor::From<uint8_t>({1, 64}, std::vector<uint8_t>(64, 255));
  for (const auto& [first, second] : {std::pair(64, 64), {64, 65}, {-64, -64}, {-128, -1}, {-128, -128}, {127, 127}}) {
    Tensor weights(DType::kInt8, {64, 1});
    weights.values<int8_t>()[42] = static_cast<int8_t>(first);
    weights.values<int8_t>()[43] = static_cast<int8_t>(second);
    GraphCase graph;
    graph.Output(graph.Add("MatMulInteger", {graph.Input(data), graph.Constant(weights)})).ExpectSameAsReference(0);
  }
}

TEST(CpuIntegers, AQuantizedLayerIsOneKernel) {
  ForEachSeed(80, [](Dice& dice) {
    const GraphCase graph = QuantizedLayer(dice, RandomLayer(dice), true);
    EXPECT_EQ(CountIntegerProducts(graph), 1);
    EXPECT_EQ(CountConversions(graph) + CountKernels(graph, "elementwise"), 0);
    graph.ExpectSameAsReference(0);
    graph.ExpectSameOnAnyThreads();
  });
}

// Exact sums, and a whole quantized layer.
void ExpectExactLayer(Dice& dice, const Layer& layer, std::string_view kernel) {
  for (const GraphCase& graph : {IntegerSums(dice, layer, false), QuantizedLayer(dice, layer, true)}) {
    EXPECT_EQ(CountKernels(graph, kernel), 1);
    graph.ExpectSameAsReference(0);
    graph.ExpectSameOnAnyThreads();
  }
}

TEST(CpuIntegers, DepthwiseWindowsSlide) {
  ForEachSeed(16, [](Dice& dice) {
    const int64_t channels = dice.Pick({16, 27, 80});
    const int64_t size = dice.Pick({3, 5});
    const Attributes attributes = {{"group", channels},
                                   {"strides", Ints{dice.Between(1, 2), dice.Between(1, 2)}},
                                   {"pads", Ints{1, dice.Between(0, 2), 0, dice.Between(0, 2)}}};
    const Shape data = {dice.Between(1, 2), channels, dice.Between(5, 9), dice.Between(5, 23)};
    ExpectExactLayer(dice, {data, {channels, 1, size, size}, channels, attributes}, "conv int8 depthwise");
  });
}

// The kernel of a 3x3 convolution on the fastest instruction set.
std::string_view KernelOfThreeByThree() {
  using Form = cpu::DotProduct::Form;
  const Form form = cpu::IntegerRoutinesFor(AvailableIsas().front()).fastest.form;
  return form == Form::kPairs || form == Form::kWide ? "conv int8 winograd" : "conv int8 dot";
}

TEST(CpuIntegers, WinogradIsExact) {
  if (AvailableIsas().empty()) GTEST_SKIP() << "these are the plans of the vector kernels";
  ForEachSeed(10, [](Dice& dice) {
    const int64_t inputs = dice.Pick({32, 44});
    const int64_t channels = dice.Pick({16, 21, 70});
    const Attributes attributes = {{"pads", Ints{dice.Between(0, 2), dice.Between(0, 2), dice.Between(0, 1), 1}}};
    const Shape data = {dice.Between(1, 2), inputs, dice.Between(8, 11), dice.Between(9, 13)};
    ExpectExactLayer(dice, {data, {channels, inputs, 3, 3}, channels, attributes}, KernelOfThreeByThree());
  });
}

// Four times the sum fits int32 up to 917 inputs.
TEST(CpuIntegers, TheLargestSumsDoNotOverflowInWinograd) {
  for (const int64_t inputs : {916, 920}) {
    const auto filled = [](const Shape& shape, uint8_t byte) {
      return Tensor::From<uint8_t>(shape, std::vector<uint8_t>(ElementCount(shape), byte));
    };
    GraphCase graph;
    graph.Output(graph.Add("ConvInteger", {graph.Input(filled({1, inputs, 8, 10}, 255)),
                                           graph.Constant(filled({16, inputs, 3, 3}, 255))}));
    for (const Isa isa : AvailableIsas()) {
      const std::vector<Value> sums = graph.Run({.options = {.isa = isa}});
      EXPECT_EQ(std::ranges::count(sums[0].tensor().values<int32_t>(), inputs * 9 * 255 * 255), 16 * 6 * 8)
          << Name(isa);
    }
  }
}

// After a float product: at times an activation, and then nothing, a QuantizeLinear, or a residual and one.
void ExpectOneExactKernel(Dice& dice, QuantizedGraph& graph, ValueId x, std::string_view kernel) {
  const Shape shape = GraphCase(graph).Output(x).Run({})[0].tensor().shape();
  const int64_t ending = dice.Between(0, 3);
  if (dice.OneIn(2)) x = graph.Add(ending < 2 ? dice.Pick({"Relu", "Abs"}) : "Relu", {x});
  if (ending == 1) x = graph.Add("Add", {x, graph.Data(shape, -1)});
  if (ending == 3) x = graph.Add("Add", {graph.Data(shape, -1), graph.RoundTrip(x)});
  graph.Output(ending < 2 ? x : graph.Quantized(x));
  EXPECT_EQ(CountKernels(graph, kernel), 1);
  EXPECT_EQ(CountConversions(graph), ending == 1 ? 1 : 0);
  graph.ExpectSameAsReference(0);
  graph.ExpectSameOnAnyThreads();
}

TEST(CpuIntegers, AQuantizedConvTransposeIsOneKernel) {
  ForEachSeed(60, [](Dice& dice) {
    const int64_t rank = dice.Pick({1, 2, 2, 3});
    const bool depthwise = dice.OneIn(4);
    const int64_t groups = depthwise ? dice.Pick({3, 35}) : dice.Pick({1, 1, 2});
    const int64_t inputs = groups * (depthwise ? 1 : dice.Pick({1, 3, 8, rank == 3 ? 5 : 33}));
    const int64_t outputs = depthwise ? 1 : dice.Pick({1, 16, rank == 3 ? 5 : 70});
    Shape data = {dice.Between(1, 2), inputs};
    Shape weights = {inputs, outputs};
    Ints strides;
    Ints dilations;
    Ints extra;
    Ints pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      data.push_back(3 + dice.Between(0, rank == 1 ? 100 : 2 / rank));
      weights.push_back(dice.Between(1, 6 - rank));
      strides.push_back(dice.Between(1, 3));
      dilations.push_back(dice.Between(1, 2));
      extra.push_back(dice.Between(0, strides.back() - 1));
      for (const int64_t side : {axis, rank + axis}) pads[side] = dice.Between(0, 1);
    }
    QuantizedGraph graph(dice);
    const ValueId x = graph.Add(
        "ConvTranspose", {graph.Data(data, -5), graph.Weights(weights, 1), graph.Bias(groups * outputs)},
        {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"output_padding", extra}, {"group", groups}});
    ExpectOneExactKernel(dice, graph, x, "conv_transpose int8");
  });
}

// The shapes of two operands whose batches broadcast.
std::pair<Shape, Shape> RandomFactors(Dice& dice) {
  const int64_t depth = dice.Pick({1, 7, 32, 101});
  Shape a = {dice.Pick({1, 2, 5, 13, 90}), depth};
  Shape b = {depth, dice.Pick({1, 16, 37, 130})};
  for (Shape* shape : {&a, &b}) {
    const Shape batch = dice.Pick<Shape>({{}, {3}, {2, 1}, {2, 3}});
    shape->insert(shape->begin(), batch.begin(), batch.end());
  }
  return {a, b};
}

TEST(CpuIntegers, SumsOfTwoComputedTensorsAreExact) {
  ForEachSeed(60, [](Dice& dice) {
    const auto [a, b] = RandomFactors(dice);
    GraphCase graph;
    const auto operand = [&](Shape shape, DType dtype) {
      if (!dice.OneIn(3)) return graph.Input(Bytes(dice, dtype, shape));
      Ints order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      const size_t axis = dice.Between(0, std::ssize(shape) - 2);
      std::swap(order[axis], order[axis + 1]);
      std::swap(shape[axis], shape[axis + 1]);
      return graph.Add("Transpose", {graph.Input(Bytes(dice, dtype, shape))}, {{"perm", order}});
    };
    const auto zero = [&](Shape shape, int summed_axis, DType dtype) {
      if (dice.OneIn(4)) return kNoValue;
      shape.end()[summed_axis] = 1;
      for (int64_t& size : shape) size = dice.OneIn(3) ? 1 : size;
      return graph.Parameter(Bytes(dice, dtype, dice.OneIn(3) ? Shape() : shape));
    };
    const DType left = ByteType(dice);
    const DType right = ByteType(dice);
    const ValueId data = operand(a, left);
    const ValueId weights = b.size() > 2 && dice.OneIn(4) ? graph.Constant(Bytes(dice, right, b)) : operand(b, right);
    graph.Output(graph.Add("MatMulInteger", {data, weights, zero(a, -1, left), zero(b, -2, right)}));
    EXPECT_EQ(CountKernels(graph, "matmul int8"), 1);
    graph.ExpectSameAsReference(0);
    graph.ExpectSameOnAnyThreads();
  });
}

TEST(CpuIntegers, AProductOfTwoDequantizedTensorsIsOneKernel) {
  ForEachSeed(30, [](Dice& dice) {
    const auto [a, b] = RandomFactors(dice);
    QuantizedGraph graph(dice);
    ExpectOneExactKernel(dice, graph, graph.Add("MatMul", {graph.Data(a, -5), graph.Data(b, -6)}), "matmul int8");
  });
}

TEST(CpuIntegers, QLinearMatMulOfTwoComputedTensorsIsOneKernel) {
  ForEachSeed(20, [](Dice& dice) {
    const auto [a, b] = RandomFactors(dice);
    GraphCase graph;
    std::vector<ValueId> inputs;
    for (const Shape& shape : {a, b, Shape()}) {
      const DType dtype = ByteType(dice);
      if (!shape.empty()) inputs.push_back(graph.Input(Bytes(dice, dtype, shape)));
      inputs.push_back(graph.Constant(Scales(dice, {}, shape.empty() ? 0 : -5)));
      inputs.push_back(graph.Constant(Bytes(dice, dtype, {})));
    }
    graph.Output(graph.Add("QLinearMatMul", inputs));
    EXPECT_EQ(CountKernels(graph, "matmul int8"), 1);
    EXPECT_EQ(CountConversions(graph), 0);
    graph.ExpectSameAsReference(0);
  });
}

TEST(CpuIntegers, AnyActivationComesBeforeQuantizing) {
  for (const std::string name : {"PRelu", "LeakyRelu", "Neg", "Abs"}) {
    Dice dice(0);
    QuantizedGraph graph(dice);
    std::vector<ValueId> inputs = {graph.Add("MatMul", {graph.Data({5, 32}, -3), graph.Weights({32, 19}, 1)})};
    if (name == "PRelu") inputs.push_back(graph.Constant(Scales(dice, {19}, -2)));
    const ValueId activated = graph.Add(name, inputs, name == "LeakyRelu" ? Attributes{{"alpha", 0.25}} : Attributes());
    graph.Output(graph.Add("QuantizeLinear", {activated, graph.Scalar(8)}, {{"output_dtype", DType::kInt8}}));
    graph.ExpectSameAsReference(0);
  }
}

TEST(CpuIntegers, OneWeightServesLayersOfBothKinds) {
  Dice dice(0);
  GraphCase graph;
  const ValueId weights = graph.Constant(Bytes(dice, DType::kInt8, {16, 1, 3, 3}));
  for (const int64_t groups : {1, 16}) {
    const ValueId data = graph.Input(Bytes(dice, DType::kUint8, {1, groups, 5, 5}));
    graph.Output(graph.Add("ConvInteger", {data, weights}, {{"group", groups}}));
  }
  graph.ExpectSameAsReference(0);
}

TEST(CpuIntegers, ADynamicLayerIsTwoKernels) {
  ForEachSeed(20, [](Dice& dice) {
    const GraphCase graph = DynamicLayer(dice, dice.Pick({"Relu", "Gelu", "LeakyRelu"}));
    EXPECT_EQ(CountKernels(graph, "quantize dynamic") + CountKernels(graph, "matmul int8"), 2);
    EXPECT_EQ(CountKernels(graph, "cast"), 0);
    graph.ExpectSameAsReference(1e-5);
  });
}

TEST(CpuIntegers, ATableIsLookedUpBeforeItIsConverted) {
  Dice dice(0);
  QuantizedGraph graph(dice);
  graph.Output(graph.Add("Gather", {graph.Data({10, 7}, -3), graph.Input(Random({4}, 1, DType::kInt64))}));
  EXPECT_EQ(WordsOf(graph.Kernels().back())[0], "dequantize");
  graph.ExpectSameAsReference(0);
}

TEST(CpuIntegers, ConversionsAreExact) {
  ForEachSeed(30, [](Dice& dice) {
    const Shape shape = {2, 3, dice.Pick({5, 16, 4099})};
    const Shape parameters = dice.OneIn(2) ? Shape() : Shape{3};
    Tensor data = dice.Floats(shape, 200);
    std::ranges::copy(std::array{std::numeric_limits<float>::quiet_NaN(), -1e30F, 1e30F, 0.5F, -2.5F},
                      data.values<float>().begin());
    GraphCase graph;
    const ValueId scale = graph.Parameter(dice.OneIn(2) ? Scales(dice, parameters, 0) : dice.Floats(parameters, 3));
    const ValueId zero = graph.Parameter(Bytes(dice, ByteType(dice), parameters));
    const ValueId bytes = graph.Add("QuantizeLinear", {graph.Input(data), scale, zero});
    graph.Output(bytes).Output(graph.Add("DequantizeLinear", {bytes, scale, zero}));
    graph.Output(graph.Add("MaxPool", {bytes}, {{"kernel_shape", Ints{2}}, {"pads", Ints{2, 1}}}));
    for (const ValueId output : graph.AddMany("DynamicQuantizeLinear", 3, {graph.Input(dice.Floats(shape))}))
      graph.Output(output);
    EXPECT_EQ(CountConversions(graph), 5);
    graph.ExpectSameAsReference(0);
  });
}

}  // namespace
}  // namespace ortlite::testing
