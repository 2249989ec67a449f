// Products of bytes and the conversions around them, which give the CPU's very bits.
#include <array>
#include <limits>

#include "core/tensor/convert.h"
#include "ops/tensor/cast.h"
#include "tests/cuda/bank_conflicts.h"
#include "tests/cuda/cuda_case.h"
#include "tests/harness/integer_layers.h"

namespace ortlite::testing {
namespace {

// The CPU's kernels combine the scales as the GPU's do, which the reference kernels do not.
void ExpectBitsOfCpu(const GraphCase& graph, std::string_view kernel) {
  std::vector<StepProfile> steps;
  const std::vector<Value> got = graph.Run(OnCuda(), &steps);
  const std::vector<Value> want = graph.Run({});
  const auto is_meant = [&](const StepProfile& step) { return step.kernel.find(kernel) != std::string::npos; };
  EXPECT_EQ(std::ranges::count_if(steps, is_meant), 1);
  for (size_t index = 0; index < want.size(); ++index) EXPECT_EQ(Mismatch(got[index], want[index], 0), "");
}

TEST(CudaIntegers, SumsAreExact) {
  ForEachSeed(40, [](Dice& dice) { ExpectOnCuda(IntegerSums(dice, RandomLayer(dice), false), " int8 ", 0); });
}

TEST(CudaIntegers, EachTileAndLoader) {
  const Attributes padded = {{"pads", Ints{1, 1, 1, 1}}};
  const std::pair<Layer, const char*> layers[] = {
      {{{1, 32, 6, 7}, {70, 32, 3, 3}, 70, padded}, "conv int8 64x64"},
      {{{1, 64, 5, 5}, {24, 64, 3, 3}, 24, padded}, "conv int8 64x64 split2"},
      {{{2, 48, 4, 4}, {48, 16, 2, 2}, 48, {{"group", 3}}}, "conv int8 64x64"},
      {{{1, 24, 9, 9}, {8, 24, 1, 1}, 8}, "conv int8 64x64"},
      {{{1, 3, 9, 9}, {8, 3, 3, 3}, 8, padded}, "conv int8 64x64"},
      {{{1, 5, 6, 6}, {15, 1, 3, 3}, 15, {{"group", 5}}}, "conv int8 depthwise"},
      {{{3, 2000}, {2000, 65}, 65}, "matmul int8 64x64 split8"}};
  Dice dice(0);
  for (const auto& [layer, kernel] : layers) {
    ExpectOnCuda(IntegerSums(dice, layer, false), kernel, 0);
    ExpectBitsOfCpu(QuantizedLayer(dice, layer, false), kernel);
  }
}

TEST(CudaIntegers, HasNoBankConflicts) {
  const ExpectNoBankConflicts check;
  Dice dice(1);
  for (const int64_t inputs : {3, 20, 32}) {
    const Layer layer{{1, inputs, 9, 9}, {40, inputs, 3, 3}, 40, {{"pads", Ints{1, 1, 1, 1}}}};
    ExpectOnCuda(IntegerSums(dice, layer, false), "conv int8", 0);
  }
}

TEST(CudaIntegers, SumsWrapAround) {
  constexpr int64_t kDepth = 34000;
  GraphCase graph;
  const Tensor bytes = Tensor::From<uint8_t>({kDepth}, std::vector<uint8_t>(kDepth, 255));
  graph.Output(graph.Add("MatMulInteger", {graph.Input(bytes), graph.Constant(bytes)}));
  ExpectOnCuda(graph, "matmul int8", 0);
}

TEST(CudaIntegers, AQuantizedLayerHasTheBitsOfTheCpu) {
  ForEachSeed(40, [](Dice& dice) { ExpectBitsOfCpu(QuantizedLayer(dice, RandomLayer(dice), false), " int8 "); });
}

TEST(CudaIntegers, ADynamicLayerHasTheBitsOfTheCpu) {
  ForEachSeed(12, [](Dice& dice) {
    ExpectBitsOfCpu(DynamicLayer(dice, dice.Pick({"Relu", "LeakyRelu"})), "matmul int8");
    ExpectOnCuda(DynamicLayer(dice, "Gelu"), "quantize uint8 dynamic");
  });
}

TEST(CudaIntegers, AnIntegerBiasComesBeforeTheScale) {
  ForEachSeed(8, [](Dice& dice) {
    const Layer layer = RandomConv(dice);
    GraphCase graph;
    const auto zero = [&](DType dtype, const Shape& shape) { return graph.Constant(Bytes(dice, dtype, shape)); };
    const auto scale = [&](const Shape& shape, float size) {
      return graph.Constant(dice.Floats(shape, size / 2, size));
    };
    const Shape channels = {layer.channels};
    graph.Output(
        graph.Add("QLinearConv",
                  {graph.Input(Bytes(dice, DType::kUint8, layer.data)), scale({}, 0.02F), zero(DType::kUint8, {}),
                   zero(DType::kInt8, layer.weights), scale(channels, 0.01F), zero(DType::kInt8, channels),
                   scale({}, 0.1F), zero(DType::kUint8, {}), graph.Constant(Random(channels, 1, DType::kInt32))},
                  layer.attributes));
    ExpectBitsOfCpu(graph, "conv int8");
  });
}

TEST(CudaIntegers, FloatsLeaveInEveryStorage) {
  Dice dice(2);
  QuantizedGraph graph(dice);
  const ValueId product = graph.Add("MatMul", {graph.Data({5, 32}, -5), graph.Weights({32, 20}, 1)});
  const ValueId sum = graph.Add("Add", {product, graph.Input(dice.Floats({5, 20}))});
  graph.Output(graph.Add("PRelu", {sum, graph.Constant(dice.Floats({20}))}));
  ExpectOnCuda(graph, "matmul int8");
  ExpectInEveryStorage(graph, "matmul int8");
}

TEST(CudaIntegers, AProductOfTwoComputedTensorsIsSummedExactlyInFloats) {
  Dice dice(3);
  GraphCase graph;
  const auto input = [&](DType dtype, const Shape& shape) { return graph.Input(Bytes(dice, dtype, shape)); };
  graph.Output(graph.Add("MatMulInteger", {input(DType::kUint8, {2, 5, 200}), input(DType::kInt8, {200, 9}),
                                           input(DType::kUint8, {5}), input(DType::kInt8, {9})}));
  ExpectBitsOfCpu(graph, "matmul float32");
}

TEST(CudaIntegers, AnActivationThatItLacksRunsByItself) {
  Dice dice(4);
  QuantizedGraph graph(dice);
  const ValueId product = graph.Add("Conv", {graph.Data({1, 4, 5}, -5), graph.Weights({6, 4, 3}, 0)});
  ExpectOnCuda(graph.Output(graph.Add("Sin", {product})), "conv int8");
}

TEST(CudaQuantization, IsExactForEachGranularityAndType) {
  ForEachSeed(40, [](Dice& dice) {
    const DType codes = dice.Pick({DType::kInt8, DType::kUint8, DType::kInt16, DType::kUint16});
    const DType real =
        BitWidth(codes) == 8 ? dice.Pick({DType::kFloat32, DType::kFloat16, DType::kBfloat16}) : DType::kFloat32;
    const Shape shape = {2, 5, dice.Pick({3, 16, 37})};
    const int64_t axis = dice.Between(0, 2);
    const int64_t block_size = dice.Pick({0, 0, 2});
    Shape groups = dice.OneIn(2) ? Shape() : Shape{shape[axis]};
    if (block_size > 0) (groups = shape)[axis] = CeilDiv(shape[axis], block_size);
    Tensor data = dice.Floats({shape[2], 5, 2}, BitWidth(codes) == 8 ? 200 : 50000);
    std::ranges::copy(std::array{std::numeric_limits<float>::quiet_NaN(), -1e30F, 1e30F, 0.5F, -2.5F},
                      data.values<float>().begin());
    GraphCase graph;
    const ValueId x = graph.Add("Transpose", {graph.Input(CastTensor(data, real))});
    const ValueId scale =
        graph.Parameter(CastTensor(dice.OneIn(2) ? Scales(dice, groups, 0) : dice.Floats(groups, 3), real));
    const ValueId zero = graph.Parameter(CastTensor(dice.Floats(groups, 50, 50), codes));
    const Attributes attributes = {{"axis", axis}, {"block_size", block_size}};
    const ValueId quantized = graph.Add("QuantizeLinear", {x, scale, zero}, attributes);
    graph.Output(quantized).Output(graph.Add("DequantizeLinear", {quantized, scale, zero}, attributes));
    ExpectOnCuda(graph, "dequantize", 0);
  });
}

TEST(CudaQuantization, Int32IsRoundedOnce) {
  ExpectOnCuda("DequantizeLinear",
               {Tensor::From<int32_t>({3}, {16777217, -2147483647, 5}), ScalarTensor(DType::kFloat32, 3)}, {},
               "dequantize int32", 0);
}

TEST(CudaQuantization, DynamicInOneLaunchAndInTwo) {
  Dice dice(3);
  Tensor spoiled = dice.Floats({9001}, 1, 3);
  spoiled.values<float>()[7] = std::numeric_limits<float>::quiet_NaN();
  spoiled.values<float>().back() = -40;
  for (const Tensor& data : {dice.Floats({3, 7}), dice.Floats({8192}, 1, -2), dice.Floats({4}, 0), spoiled}) {
    GraphCase graph;
    for (const ValueId output : graph.AddMany("DynamicQuantizeLinear", 3, {graph.Input(data)})) graph.Output(output);
    ExpectOnCuda(graph, "quantize uint8 dynamic", 0);
  }
}

}  // namespace
}  // namespace ortlite::testing
