// MatMulNBits on the CPU, and the table that is tied to it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/nbits/multiplier.h"
#include "backends/cpu/simd/narrow_float16.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/tensor/cast.h"
#include "ortlite/session.h"
#include "tests/backends/random_operands.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kInt8Level = 4;

Tensor RandomBytes(Dice& dice, const Shape& shape) {
  Tensor tensor(DType::kUint8, shape);
  const bool extreme = dice.OneIn(4);
  for (uint8_t& byte : tensor.values<uint8_t>()) byte = extreme && !dice.OneIn(50) ? 255 : dice.Between(0, 255);
  return tensor;
}

struct Weights {
  NBitsFormat format;
  Tensor codes;
  Tensor scales;
  Tensor zero_points;

  Attributes AttributesAt(int64_t level) const {
    return {{"K", format.depth},
            {"N", format.columns},
            {"bits", int64_t{format.bits}},
            {"block_size", format.block_size},
            {"accuracy_level", level}};
  }

  bool has_zero_points() const { return zero_points.dtype() != DType::kUndefined; }

  ValueId Times(GraphCase& graph, ValueId data, int64_t level) const {
    std::vector<ValueId> inputs = {data, graph.Parameter(codes), graph.Parameter(scales)};
    if (has_zero_points()) inputs.push_back(graph.Parameter(zero_points));
    return graph.Add("com.microsoft:MatMulNBits", inputs, AttributesAt(level));
  }
};

Weights RandomWeights(Dice& dice, const NBitsFormat& format, cpu::ZeroPoints kind, DType real = DType::kFloat32) {
  Weights weights{format, RandomBytes(dice, {format.columns, format.blocks(), format.block_size * format.bits / 8}),
                  CastTensor(dice.Floats({format.columns, format.blocks()}, 0.01F), real)};
  if (kind == cpu::ZeroPoints::kWhole)
    weights.zero_points = RandomBytes(dice, {format.columns, format.zero_point_bytes()});
  if (kind == cpu::ZeroPoints::kAny) weights.zero_points = CastTensor(dice.Floats(weights.scales.shape(), 8), real);
  return weights;
}

NBitsFormat RandomFormat(Dice& dice) {
  return {dice.Pick({1, 8, 53, 64, 101}), dice.Pick({5, 32, 173, 577}), dice.Pick({2, 4, 4, 8}),
          dice.Pick({16, 32, 32, 128, 512})};
}

// Data that int8 holds exactly, in runs of any length: whole numbers, with 127 or its negative in each chunk.
Tensor Int8Data(Dice& dice, int64_t rows, int64_t depth) {
  Tensor data(DType::kFloat32, {rows, depth});
  const bool extreme = dice.OneIn(4);
  for (int64_t at = 0; at < data.size(); ++at) {
    const int64_t whole = extreme ? 127 : at % depth % 16 == 0 ? dice.Pick({-127, 127}) : dice.Between(-127, 127);
    data.values<float>()[at] = static_cast<float>(whole) / 64;
  }
  return data;
}

class CpuNBits : public ::testing::Test {
 protected:
  void SetUp() override {
    if (AvailableIsas().empty()) GTEST_SKIP() << "these test the vector kernels";
  }

  using enum cpu::ZeroPoints;
};

TEST_F(CpuNBits, FloatsForAnyFormat) {
  ForEachSeed(50, [](Dice& dice) {
    const NBitsFormat format = RandomFormat(dice);
    const Weights weights = RandomWeights(dice, format, dice.Pick({kMiddle, kWhole, kAny}));
    GraphCase graph;
    const ValueId data = graph.Input(dice.Floats({dice.Pick({1, 1, 2, 3, 7, 40}), format.depth}));
    graph.Output(weights.Times(graph, data, dice.Pick({0, 1, 2, 3})));
    EXPECT_EQ(graph.Kernels(), std::vector{fmt::format("matmul uint{} nbits floats", format.bits)});
    graph.ExpectSameAsReference(1e-5);
    graph.ExpectSameOnAnyThreads();
  });
}

TEST_F(CpuNBits, DotProductsAreExactOnDataThatInt8Holds) {
  ForEachSeed(50, [](Dice& dice) {
    const NBitsFormat format = RandomFormat(dice);
    const Weights weights = RandomWeights(dice, format, dice.Pick({kMiddle, kWhole}));
    GraphCase graph;
    const ValueId data = graph.Input(Int8Data(dice, dice.Pick({1, 1, 3, 8, 21}), format.depth));
    graph.Output(weights.Times(graph, data, kInt8Level));
    EXPECT_FALSE(Runs(graph, "matmul floats"));
    graph.ExpectSameAsReference(1e-5);
    graph.ExpectSameOnAnyThreads();
  });
}

TEST_F(CpuNBits, ManyRowsAndDeepSumsTakeSeveralPasses) {
  Dice dice(0);
  for (const int64_t level : {int64_t{0}, kInt8Level}) {
    for (const auto& [rows, depth] : {std::pair{403, 40}, std::pair{9, 2100}}) {
      GraphCase graph;
      const ValueId product =
          RandomWeights(dice, {35, depth, 4, 32}, kWhole).Times(graph, graph.Input(Int8Data(dice, rows, depth)), level);
      const ValueId biased = graph.Add("Add", {product, graph.Constant(dice.Floats({35}))});
      graph.Output(graph.Add("Relu", {graph.Add("Add", {biased, graph.Input(dice.Floats({rows, 35}))})}));
      EXPECT_EQ(graph.Kernels().size(), 1);
      graph.ExpectSameAsReference(1e-5);
    }
  }
}

// A processor runs only its fastest form by itself. A row's bits must not depend on the rows beside it.
TEST_F(CpuNBits, EveryFormOfDotProductKeepsWithinHalfAStep) {
  ForEachSeed(30, [](Dice& dice) {
    NBitsFormat format = RandomFormat(dice);
    const DType real = dice.Pick({DType::kFloat32, DType::kFloat16, DType::kBfloat16});
    const Weights weights = RandomWeights(dice, format, dice.Pick({kMiddle, kWhole}), real);
    constexpr int64_t kRows = 11;
    const Tensor data = dice.Floats({kRows, format.depth}, dice.Pick({1.0F, 1e-25F, 1e25F}));
    const float step = std::ranges::max(data.values<float>(), {}, [](float x) { return std::abs(x); }) / 127;

    GraphCase unit;
    Weights wide = weights;
    wide.scales = CastTensor(weights.scales, DType::kFloat32);
    Tensor identity(DType::kFloat32, {format.depth, format.depth});
    for (int64_t k = 0; k < format.depth; ++k) identity.values<float>()[k * format.depth + k] = 1;
    const Tensor matrix = unit.Output(wide.Times(unit, unit.Input(identity), 0)).Run(AllWays()[0])[0].tensor();

    const cpu::NBitsLayout layout = cpu::NBitsPanels::LayoutFor(format, real, weights.zero_points.dtype()).value();
    cpu::NBitsPanels panels(format, layout, weights.zero_points,
                            AllocateLasting(cpu::NBitsPanels::Bytes(format, layout)));
    panels.Pack({0, panels.count()}, weights.codes.values<uint8_t>().data(),
                static_cast<const std::byte*>(weights.scales.data()));
    for (const Isa isa : AvailableIsas()) {
      const cpu::Cpu processor{cpu::RoutinesFor(isa), ProcessorCaches(), {}, {}, isa, Precision::kAuto};
      for (const cpu::NBitsDots& dots : cpu::NBitsRoutinesFor(isa).dots()) {
        if (format.bits > dots.most_bits) continue;
        SCOPED_TRACE(fmt::format("{} {}", Name(isa), dots.name));
        const auto multiply = [&](int64_t rows) {
          const cpu::NBitsMultiplier multiplier(processor, layout, &dots, rows);
          std::vector<std::byte> prepared(multiplier.prepared_bytes());
          std::vector<std::byte> scratch(multiplier.worker_scratch_bytes());
          std::vector<float> output(rows * format.columns, kNan);
          const cpu::NBitsMultiplier::Pass pass{{data.values<float>().data(), format.depth}, rows, prepared.data()};
          multiplier.Prepare(pass, {0, rows});
          multiplier.Multiply(pass, panels, {0, format.columns}, {{output.data(), format.columns}}, scratch.data());
          return output;
        };
        const std::vector<float> output = multiply(kRows);
        EXPECT_EQ(multiply(1), std::vector(output.begin(), output.begin() + format.columns));
        for (int64_t at = 0; at < std::ssize(output); ++at) {
          double sum = 0;
          double bound = 0;
          for (int64_t k = 0; k < format.depth; ++k) {
            const double weight = matrix.values<float>()[k * format.columns + at % format.columns];
            sum += weight * data.values<float>()[at / format.columns * format.depth + k];
            bound += std::abs(weight * step) * 0.501;
          }
          ASSERT_NEAR(output[at], sum, bound) << at;
        }
      }
    }
  });
}

TEST_F(CpuNBits, ANumberThatIsNotFiniteSpoilsOnlyItsRow) {
  Dice dice(0);
  for (const float special : {kNan, kInfinity, -kInfinity}) {
    Tensor data = Int8Data(dice, 10, 70);
    data.values<float>()[3 * 70 + 66] = data.values<float>()[9 * 70 + 1] = special;
    GraphCase graph;
    graph.Output(RandomWeights(dice, {5, 70, 4, 32}, kMiddle).Times(graph, graph.Input(data), kInt8Level));
    for (const Way& way : AllWays()) {
      const Tensor output = graph.Run(way)[0].tensor();
      for (int64_t at = 0; at < output.size(); ++at)
        EXPECT_EQ(std::isfinite(output.values<float>()[at]), at / 5 != 3 && at / 5 != 9) << way.Describe();
    }
  }
}

TEST_F(CpuNBits, Float32PrecisionKeepsTheDataAsItIs) {
  Dice dice(0);
  GraphCase graph;
  graph.Output(
      RandomWeights(dice, {40, 64, 4, 32}, kMiddle).Times(graph, graph.Input(dice.Floats({3, 64})), kInt8Level));
  const Value exact = graph.Run(AllWays()[0])[0];
  EXPECT_EQ(Mismatch(graph.Run({.options = {.precision = Precision::kFloat32}})[0], exact, 1e-6), "");
  EXPECT_NE(Mismatch(graph.Run({})[0], exact, 1e-6), "");
}

TEST_F(CpuNBits, ProjectionsOfTheSameDataAreOneStep) {
  ForEachSeed(12, [](Dice& dice) {
    const DType real = dice.Pick({DType::kFloat32, DType::kFloat16});
    const int64_t level = dice.Pick<int64_t>({0, kInt8Level});
    const cpu::ZeroPoints kind = dice.Pick({kMiddle, kWhole});
    GraphCase graph;
    const ValueId data = graph.Input(CastTensor(Int8Data(dice, dice.Pick({1, 19}), 48), real));
    const auto project = [&](int64_t columns, int bits) {
      return RandomWeights(dice, {columns, 48, bits, 16}, kind, real).Times(graph, data, level);
    };
    const ValueId gate = graph.Add("Tanh", {project(300, 4)});
    graph.Output(graph.Add("Mul", {gate, project(300, 4)})).Output(project(7, 4)).Output(project(33, 8));
    EXPECT_EQ(CountKernels(graph, "matmul nbits"), 2);
    graph.ExpectSameAsReference(real == DType::kFloat32 ? 1e-5 : 2e-3);
    graph.ExpectSameOnAnyThreads();
  });
}

TEST_F(CpuNBits, AResultOfFloat16IsRoundedAsItIsMade) {
  Dice dice(0);
  for (const int64_t rows : {1, 19}) {
    GraphCase graph;
    const ValueId data = graph.Input(CastTensor(Int8Data(dice, rows, 48), DType::kFloat16));
    const Weights weights = RandomWeights(dice, {601, 48, 4, 16}, kWhole, DType::kFloat16);
    const ValueId residual = graph.Input(CastTensor(dice.Floats({rows, 601}), DType::kFloat16));
    graph.Output(
        graph.Add("Tanh", {graph.Add("Add", {weights.Times(graph, data, rows == 1 ? 0 : kInt8Level), residual})}));
    if (cpu::NarrowFloat16For(AvailableIsas().front()) != nullptr) {
      EXPECT_EQ(CountKernels(graph, "cast to_float16"), 0);
    }
    graph.ExpectSameAsReference(2e-3);
  }
}

TEST_F(CpuNBits, ATiedTableIsHeldOnceAndStillReadsAsTheModelHasIt) {
  ForEachSeed(8, [](Dice& dice) {
    const NBitsFormat format{1030, dice.Pick({64, 90}), dice.Pick({2, 4, 8}), 32};
    const DType real = dice.Pick({DType::kFloat32, DType::kFloat16});
    Weights weights = RandomWeights(dice, format, dice.Pick({kMiddle, kWhole}), real);
    if (dice.OneIn(2)) weights.scales = CastTensor(CastTensor(weights.scales, DType::kBfloat16), real);
    ModelCase model;
    const std::vector<NamedValue> inputs = {{model.Input("data"), CastTensor(dice.Floats({2, format.depth}), real)},
                                            {model.Input("rows"), IntsTensor({0, 1029, -1, 517, 1030, -1031})},
                                            {model.Input("byte"), RandomBytes(dice, {1})},
                                            {model.Input("zero"), Tensor(real, {1})}};
    ModelCase::Names product = {"data", model.Constant(weights.codes), model.Constant(weights.scales)};
    ModelCase::Names table = {model.Add("Reshape", {product[1], model.IntList({format.columns, -1})}), "rows",
                              product[2]};
    if (weights.has_zero_points()) table.push_back(product.emplace_back(model.Constant(weights.zero_points)));
    model.Output(model.Add("com.microsoft:MatMulNBits", product, weights.AttributesAt(0)));
    model.Output(model.Add("com.microsoft:GatherBlockQuantized", table,
                           {{"bits", int64_t{format.bits}}, {"block_size", format.block_size}}));
    const auto expect_reference = [&] {
      const std::vector<Value> got = Session(model.Load()).Run(inputs);
      const std::vector<Value> want = Session(model.Load({.optimize = false})).Run(inputs);
      for (size_t index = 0; index < want.size(); ++index) {
        const bool is_product = index % 4 == 0;
        EXPECT_EQ(Mismatch(got[index], want[index], !is_product ? 0 : real == DType::kFloat32 ? 1e-5 : 2e-3), "");
      }
    };
    expect_reference();
    EXPECT_EQ(std::ranges::count(Session(model.Load()).Profile(inputs), fmt::format("gather uint{} nbits", format.bits),
                                 &StepProfile::kernel),
              1);

    // Other readers get the tensors back, and a product with other scales gets panels of its own.
    model.Output(model.Add("BitwiseXor", {product[1], "byte"})).Output(model.Add("Max", {product[2], "zero"}));
    product[2] = model.Constant(RandomWeights(dice, format, kMiddle, real).scales);
    model.Output(model.Add("com.microsoft:MatMulNBits", product, weights.AttributesAt(0)));
    expect_reference();
  });
}

TEST_F(CpuNBits, ScalesAreHeldIn16BitsOnlyIfAllAreExactThere) {
  Dice dice(0);
  const NBitsFormat format{1030, 320, 4, 32};
  Weights weights = RandomWeights(dice, format, kWhole);
  weights.scales = CastTensor(CastTensor(weights.scales, DType::kBfloat16), DType::kFloat32);
  const Tensor data = dice.Floats({1, format.depth});
  const auto run = [&] {
    ModelCase model;
    const ModelCase::Names inputs = {model.Input("data"), model.Constant(weights.codes), model.Constant(weights.scales),
                                     model.Constant(weights.zero_points)};
    model.Output(model.Add("com.microsoft:MatMulNBits", inputs, weights.AttributesAt(kInt8Level)));
    const Model loaded = model.Load();
    return std::pair(Session(loaded).Run({{"data", data}})[0].tensor(), loaded.weight_bytes());
  };
  const auto [narrow, narrow_bytes] = run();
  weights.scales.values<float>().back() = 1 + std::numeric_limits<float>::epsilon();
  const auto [wide, wide_bytes] = run();
  EXPECT_GE(wide_bytes - narrow_bytes, weights.scales.byte_size() / 2);
  EXPECT_EQ(std::ranges::mismatch(narrow.values<float>(), wide.values<float>()).in1 - narrow.values<float>().begin(),
            format.columns - 1);
}

}  // namespace
}  // namespace ortlite::testing
