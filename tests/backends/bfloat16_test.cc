// The precision bfloat16 on the CPU. With factors that are exact in it, only the order of the sums may differ from the
// reference's.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/gemm_bfloat16.h"
#include "core/system/platform.h"
#include "core/tensor/convert.h"
#include "ops/tensor/cast.h"
#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kSumError = 4e-6;  // A share of the largest output. Rounding a factor would cost 500 times as much.

const ModelOptions kOptions = {.precision = Precision::kBfloat16};
const ModelOptions kDirect = [] {
  ModelOptions options = kOptions;
  options.conv = ConvAlgorithm::kDirect;
  return options;
}();

Tensor Rounded(const Tensor& floats) { return CastTensor(CastTensor(floats, DType::kBfloat16), DType::kFloat32); }

double LargestFinite(const Value& value) {
  double largest = 0;
  for (const float element : value.tensor().values<float>()) {
    if (std::isfinite(element)) largest = std::max<double>(largest, std::abs(element));
  }
  return largest;
}

void ExpectClose(const Value& got, const Value& want, double error = kSumError) {
  EXPECT_EQ(Mismatch(got, want, error, LargestFinite(want)), "");
}

bool Runs(const GraphCase& graph, std::string_view kernel, const ModelOptions& options = kOptions) {
  std::vector<StepProfile> steps;
  graph.Run({.options = options}, &steps);
  return std::ranges::any_of(steps, [&](const StepProfile& step) { return step.kernel.starts_with(kernel); });
}

// `graph` gives what the reference makes of `rounded`, with the same bits on any number of threads.
void ExpectAs(const GraphCase& graph, const GraphCase& rounded, double error = kSumError) {
  const Value got = graph.Run({.options = kDirect})[0];
  ExpectClose(got, rounded.Run(AllWays()[0])[0], error);
  for (const int threads : {2, 5})
    EXPECT_EQ(Mismatch(graph.Run({.options = kDirect, .threads = threads, .own_threads = true})[0], got, 0), "");
}

GraphCase Product(const std::string& op_type, const Tensor& data, const Tensor& weights, Attributes attributes = {}) {
  GraphCase graph;
  const ValueId x = graph.Input(data);
  return graph.Output(graph.Add(op_type, {x, graph.Constant(weights)}, std::move(attributes)));
}

class CpuBfloat16 : public ::testing::Test {
 protected:
  void SetUp() override {
    if (AvailableIsas().empty() || cpu::Bfloat16RoutinesFor(AvailableIsas().front()) == nullptr)
      GTEST_SKIP() << "this processor has no bfloat16";
  }

  Dice dice_{1};
};

TEST_F(CpuBfloat16, RoundsToNearestEvenAndKeepsNans) {
  const std::vector<std::pair<uint32_t, uint32_t>> cases = {
      {0x3f808000, 0x3f80}, {0x3f818000, 0x3f82}, {0x3f808001, 0x3f81}, {0xbf817fff, 0xbf81}, {0x80000000, 0x8000},
      {0x7f7f7fff, 0x7f7f}, {0x7f7fffff, 0x7f80}, {0xff800000, 0xff80}, {0x7f800001, 0x7fc0}, {0xffffffff, 0xffff}};
  const cpu::Bfloat16Routines& routines = *cpu::Bfloat16RoutinesFor(AvailableIsas().front());
  const int64_t lanes = routines.simd.lanes;
  for (const auto& [bits, want] : cases) {
    const std::vector<float> floats(3 * lanes, std::bit_cast<float>(bits));
    std::vector<float> pairs(2 * lanes);
    routines.round_rows({floats.data()}, {pairs.data()}, 1, 2 * lanes + 1);
    EXPECT_EQ(std::bit_cast<uint32_t>(pairs[0]), want << 16 | want) << std::hex << bits;
    EXPECT_EQ(std::bit_cast<uint32_t>(pairs[lanes]), want) << std::hex << bits;
    routines.pair_rows(floats.data(), 3, lanes, pairs.data());
    EXPECT_EQ(std::bit_cast<uint32_t>(pairs[0]), want << 16 | want) << std::hex << bits;
    EXPECT_EQ(std::bit_cast<uint32_t>(pairs[lanes]), want) << std::hex << bits;
  }
}

TEST_F(CpuBfloat16, MatMulRoundsItsFactorsAndNothingElse) {
  ForEachSeed(40, [](Dice& dice) {
    const int64_t depth = dice.Pick<int64_t>({32, 33, 64, 95, 200, 1024, 2051});
    const int64_t columns = dice.Pick<int64_t>({8, 17, 64, 130});
    const int64_t rows = depth > 200 ? dice.Between(1, 8) : dice.Pick<int64_t>({1, 5, 12, 61});
    const bool transposed = dice.OneIn(2);
    const Tensor a = dice.Floats({2, rows, depth});
    const Tensor b = dice.Floats({dice.OneIn(4) ? 2 : 1, transposed ? columns : depth, transposed ? depth : columns});
    const Tensor bias = dice.Floats({columns});
    const Tensor residual = dice.Floats({2, rows, columns});
    const std::string activation = dice.Pick({"Identity", "Relu", "HardSwish"});
    const auto layer = [&](const Tensor& data, const Tensor& weights) {
      GraphCase graph;
      ValueId y = graph.Constant(weights);
      if (transposed) y = graph.Add("Transpose", {y}, {{"perm", Ints{0, 2, 1}}});
      y = graph.Add("MatMul", {graph.Input(data), y});
      y = graph.Add("Add", {y, graph.Constant(bias)});
      return graph.Output(graph.Add(activation, {graph.Add("Add", {y, graph.Input(residual)})}));
    };
    EXPECT_TRUE(Runs(layer(a, b), "matmul bfloat16"));
    ExpectAs(layer(a, b), layer(Rounded(a), Rounded(b)));
  });
}

TEST_F(CpuBfloat16, ConvolutionsOfAnyRank) {
  int in_bfloat16 = 0;
  int all = 0;
  ForEachSeed(60, [&](Dice& dice) {
    const int64_t rank = dice.Between(1, 3);
    const int64_t groups = dice.Pick<int64_t>({1, 1, 1, 2});
    const int64_t inputs = dice.Pick<int64_t>({3, 8, 19, 32, 35});
    const int64_t outputs = dice.Pick<int64_t>({24, 33, 72});
    const bool transposed = dice.OneIn(3);
    const bool pointwise = dice.OneIn(4);
    Shape data = {dice.Between(1, 2), groups * inputs};
    Shape filters = transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
    Ints strides;
    Ints dilations;
    for (int64_t axis = 0; axis < rank; ++axis) {
      data.push_back(dice.Between(5, rank == 1 ? 70 : 11 - 2 * rank));
      filters.push_back(pointwise ? 1 : dice.Between(2, 3));
      strides.push_back(dice.Pick<int64_t>({1, 1, 2}));
      dilations.push_back(dice.Pick<int64_t>({1, 1, 2}));
    }
    const Ints pads(2 * rank, pointwise ? 0 : dice.Between(0, 1));
    const Tensor x = Rounded(dice.Floats(data));
    const GraphCase graph =
        Product(transposed ? "ConvTranspose" : "Conv", x, Rounded(dice.Floats(filters)),
                {{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}});
    ExpectAs(graph, graph);
    in_bfloat16 += Runs(graph, transposed ? "conv_transpose bfloat16" : "conv bfloat16", kDirect) ? 1 : 0;
    ++all;
  });
  EXPECT_GE(2 * in_bfloat16, all);
}

TEST_F(CpuBfloat16, PrologueAndPaddingComeAheadOfTheRounding) {
  for (const int64_t taps : {1, 3}) {
    const Tensor x = dice_.Floats({2, 256, 5, 6});
    const Tensor weights = Rounded(dice_.Floats({40, 256, taps, taps}));
    const auto layer = [&](bool rounds) {
      GraphCase graph;
      ValueId y = graph.Add("LeakyRelu", {graph.Input(x)}, {{"alpha", 0.3}});
      if (taps > 1) y = graph.Add("Pad", {y, graph.IntList({0, 0, 1, 1, 0, 0, 1, 1}), graph.Scalar(0.3F)});
      for (const DType type : {DType::kBfloat16, DType::kFloat32}) {
        if (rounds) y = graph.Add("Cast", {y}, {{"to", static_cast<int64_t>(type)}});
      }
      return graph.Output(graph.Add("Conv", {y, graph.Constant(weights)}));
    };
    ExpectAs(layer(false), layer(true));
  }
}

TEST_F(CpuBfloat16, ExpansionAheadOfADepthwiseLayer) {
  GraphCase graph;
  const ValueId x = graph.Input(Rounded(dice_.Floats({1, 17, 48, 48})));
  const ValueId wide =
      graph.Add("Relu", {graph.Add("Conv", {x, graph.Constant(Rounded(dice_.Floats({144, 17, 1, 1})))})});
  graph.Output(graph.Add("Conv", {wide, graph.Constant(dice_.Floats({144, 1, 3, 3}))}, {{"group", 144}}));
  EXPECT_TRUE(Runs(graph, "conv bfloat16 depthwise +pointwise"));
  ExpectAs(graph, graph);
}

TEST_F(CpuBfloat16, AGateLeavesTheWeightsOfAWideLayerConstant) {
  GraphCase graph;
  const ValueId x = graph.Input(dice_.Floats({1, 32, 20, 20}));
  const ValueId gated = graph.Add("Mul", {x, graph.Input(dice_.Floats({1, 32, 1, 1}))});
  graph.Output(graph.Add("Conv", {gated, graph.Constant(dice_.Floats({48, 32, 1, 1}))}));
  EXPECT_TRUE(Runs(graph, "conv bfloat16"));
  ExpectAs(graph, graph, 0x1p-7);
}

TEST_F(CpuBfloat16, StatisticsAreGatheredForANorm) {
  GraphCase graph;
  const int64_t side = std::llround(std::sqrt(ProcessorCaches().level2 / 32)) + 1;  // The output dwarfs the cache.
  const ValueId x = graph.Input(Rounded(dice_.Floats({1, 8, side + 1, side})));
  const ValueId y = graph.Add("Conv", {x, graph.Constant(Rounded(dice_.Floats({64, 8, 2, 1})))});
  const ValueId ones = graph.Constant(dice_.Floats({64}, 0, 1));
  graph.Output(graph.Add("InstanceNormalization", {y, ones, ones}));
  EXPECT_TRUE(Runs(graph, "conv bfloat16 direct +statistics", kDirect));
  ExpectClose(graph.Run({.options = kDirect})[0], graph.Run({})[0], 2e-5);
}

TEST_F(CpuBfloat16, WinogradStaysWhereItIsFaster) {
  const Tensor x = dice_.Floats({1, 32, 48, 48});
  EXPECT_TRUE(Runs(Product("Conv", x, dice_.Floats({64, 32, 5, 5})), "conv float32 winograd"));
  EXPECT_TRUE(Runs(Product("Conv", x, dice_.Floats({64, 32, 4, 4}), {{"strides", Ints{4, 4}}}), "conv bfloat16"));
}

TEST_F(CpuBfloat16, NansAndInfinitiesStayInTheirWindows) {
  for (const float odd : {kInfinity, -kInfinity, std::bit_cast<float>(0x7f800001)}) {
    Tensor x = Rounded(dice_.Floats({2, 19, 33}));
    x.values<float>()[18 * 33] = x.values<float>()[20 * 33 - 1] = odd;
    const GraphCase matmul = Product("MatMul", x, Rounded(dice_.Floats({33, 21})));
    ExpectAs(matmul, matmul);
    const GraphCase conv = Product("Conv", x, Rounded(dice_.Floats({64, 19, 3})), {{"pads", Ints{1, 1}}});
    EXPECT_TRUE(Runs(conv, "conv bfloat16", kDirect));
    ExpectAs(conv, conv);
  }
}

GraphCase Attention(Dice& dice, int64_t queries, int64_t keys, int64_t depth, int64_t width, bool causal,
                    const std::string& reader = "Identity") {
  GraphCase graph;
  const ValueId y = graph.Add(
      "Attention",
      {graph.Input(Rounded(dice.Floats({1, 2, queries, depth}, 3))),
       graph.Input(Rounded(dice.Floats({1, 2, keys, depth}))), graph.Input(Rounded(dice.Floats({1, 2, keys, width})))},
      {{"is_causal", causal ? 1 : 0}});
  return graph.Output(graph.Add(reader, {y}));
}

// The softmax's weights are rounded too, each by up to 2^-8, and no value exceeds 1.
TEST_F(CpuBfloat16, Attention) {
  ForEachSeed(16, [](Dice& dice) {
    const int64_t queries = dice.Pick<int64_t>({32, 47, 125});
    const int64_t keys = dice.Pick<int64_t>({17, 47, 200});
    const int64_t depth = dice.Pick<int64_t>({16, 21, 64});
    const int64_t width = dice.Pick<int64_t>({16, 35});
    const bool causal = dice.OneIn(2);
    const GraphCase graph = Attention(dice, queries, keys, depth, width, causal);
    EXPECT_TRUE(Runs(graph, "attention bfloat16"));
    const Value got = graph.Run({.options = kOptions})[0];
    EXPECT_EQ(Mismatch(got, graph.Run(AllWays()[0])[0], 0x1p-8), "");
    EXPECT_EQ(Mismatch(graph.Run({.options = kOptions, .threads = 3, .own_threads = true})[0], got, 0), "");
  });
  EXPECT_TRUE(Runs(Attention(dice_, 32, 32, 16, 16, false, "Floor"), "attention float32"));
}

TEST_F(CpuBfloat16, WhatMustBeExactKeepsItsBits) {
  const Tensor x = dice_.Floats({7, 96});
  Tensor whole = dice_.Floats({96, 64}, 900);
  for (float& weight : whole.values<float>()) weight = std::round(weight);
  ModelCase model;
  model.Input("x");
  model.Input("fed");
  const std::string turned = model.Add("Transpose", {model.Constant(dice_.Floats({64, 96}))});
  const std::string logits = model.Add("MatMul", {"x", turned});
  model.Output(logits).Output(model.Add("ArgMax", {logits}));
  model.Output(model.Add("MatMul", {"x", model.Constant(whole)}));
  model.Output(model.Add("MatMul", {"x", model.Constant(dice_.Floats({96, 64}, 1, 2))}));
  model.Output(model.Add("MatMul", {"x", model.Constant(dice_.Floats({96, 4}))}));
  model.Output(model.Add("MatMul", {"x", "fed"}));
  const std::vector<NamedValue> inputs = {x, dice_.Floats({96, 64})};
  const std::vector<Value> want = Session(model.Load()).Run(inputs);
  const std::vector<Value> got = Session(model.Load(kOptions)).Run(inputs);
  for (size_t index = 0; index < want.size(); ++index) EXPECT_EQ(Mismatch(got[index], want[index], 0), "") << index;
}

TEST_F(CpuBfloat16, WeightsAreHeldOnceAtHalfTheSize) {
  struct Case {
    std::string op_type;
    Shape data;
    Shape weights;
    Attributes attributes;
  };
  const std::vector<Case> cases = {{"MatMul", {3, 1501}, {1501, 144}},
                                   {"Gemm", {1, 1501}, {144, 1501}, {{"transB", 1}}},
                                   {"Conv", {1, 130, 5, 4}, {80, 130, 1, 1}, {{"strides", Ints{2, 2}}}},
                                   {"ConvTranspose", {1, 130, 9}, {130, 80, 1}}};
  for (const Case& each : cases) {
    const Tensor x = dice_.Floats(each.data);
    const Tensor weights = dice_.Floats(each.weights);
    ModelCase source;
    source.Output(source.Add(each.op_type, {source.Input("x"), source.Constant(weights, "w")}, each.attributes));
    const Model model = source.Load(kOptions);
    Session session(model);
    ExpectClose(session.Run({x})[0],
                Product(each.op_type, Rounded(x), Rounded(weights), each.attributes).Run(AllWays()[0])[0]);
    EXPECT_LE(model.weight_bytes(), weights.byte_size() / 2 + (8 << 10)) << each.op_type;
    EXPECT_EQ(Mismatch(session.Run({x}, {.outputs = {"w"}})[0], Rounded(weights), 0), "") << each.op_type;
  }
}

TEST_F(CpuBfloat16, ATiedTableKeepsItsBits) {
  const Tensor table = dice_.Floats({100, 64});
  ModelCase model;
  const std::string tied = model.Constant(table);
  const std::string rows = model.Add("Gather", {tied, model.Input("x")});
  model.Output(rows).Output(model.Add("Gemm", {rows, tied}, {{"transB", 1}}));
  const std::vector<NamedValue> inputs = {IntsTensor({3, 99})};
  const std::vector<Value> got = Session(model.Load(kOptions)).Run(inputs);
  EXPECT_EQ(Mismatch(got[0], Session(model.Load()).Run(inputs)[0], 0), "");
  ExpectClose(got[1], Product("Gemm", Rounded(got[0].tensor()), Rounded(table), {{"transB", 1}}).Run(AllWays()[0])[0]);
}

TEST(WithoutBfloat16, OneWarningAndFloat32) {
  ModelCase model;
  model.Output(model.Add("MatMul", {model.Input("x"), model.Constant(Random({96, 64}))}));
  const std::vector<NamedValue> inputs = {Random({5, 96}, 2)};
  for (const Isa isa : AvailableIsas()) {
    int warnings = 0;
    ModelOptions options = {.isa = isa};
    options.on_warning = [&](std::string_view) { ++warnings; };
    const Value want = Session(model.Load(options)).Run(inputs)[0];
    options.precision = Precision::kBfloat16;
    const bool same = Mismatch(Session(model.Load(options)).Run(inputs)[0], want, 0).empty();
    const bool lacks = cpu::Bfloat16RoutinesFor(isa) == nullptr;
    EXPECT_EQ(warnings, lacks ? 1 : 0) << Name(isa);
    EXPECT_EQ(same, lacks) << Name(isa);
  }
}

}  // namespace
}  // namespace ortlite::testing
