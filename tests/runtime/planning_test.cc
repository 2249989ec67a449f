// The packing of arenas, what plans share and keep, and very large graphs.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "runtime/plan/packing.h"
#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/kernel_names.h"
#include "tests/harness/model_case.h"
#include "tests/harness/networks.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

// Two blocks are born at each step.
std::vector<Block> RandomBlocks(int count, int longest_life, int seed) {
  std::mt19937 random(seed);
  std::vector<Block> blocks;
  for (int index = 0; index < count; ++index) {
    blocks.push_back(
        {static_cast<int64_t>(random() % 40) * 64, index / 2, index / 2 + static_cast<int>(random() % longest_life)});
  }
  return blocks;
}

void ExpectApart(const std::vector<Block>& blocks, const Packing& packing) {
  std::vector<int64_t> alive(2 * blocks.size() + 2000, 0);
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_TRUE(packing.offsets[a] >= 0 && packing.offsets[a] + blocks[a].bytes <= packing.bytes);
    for (int step = blocks[a].first; step <= blocks[a].last; ++step) alive[step] += blocks[a].bytes;
    for (size_t b = a + 1; b < blocks.size() && blocks[b].first <= blocks[a].last; ++b) {
      const int64_t end = std::min(packing.offsets[a] + blocks[a].bytes, packing.offsets[b] + blocks[b].bytes);
      if (std::max(packing.offsets[a], packing.offsets[b]) < end) FAIL() << a << " overlaps " << b;
    }
  }
  EXPECT_EQ(packing.least_bytes, std::ranges::max(alive));
}

TEST(Packing, BlocksThatMeetInTimeLieApartAndCloseToTheBound) {
  for (int seed = 0; seed < 30; ++seed) {
    // The last have too many meetings to be looked at one by one.
    const std::vector<Block> blocks =
        seed < 28 ? RandomBlocks(10 * seed, 2 + seed % 7, seed) : RandomBlocks(2000, 600, seed);
    const Packing packing = Pack(blocks);
    ExpectApart(blocks, packing);
    EXPECT_LE(packing.bytes, packing.least_bytes * 5 / 4) << seed;
  }
}

TEST(Packing, OtherSizesKeepTheOrderOrArePackedAnew) {
  std::array<int, 2> kept{};
  for (int seed = 0; seed < 40; ++seed) {
    std::vector<Block> blocks = RandomBlocks(100, 8, seed);
    const Packing earlier = Pack(blocks);
    Dice dice(seed);
    for (Block& block : blocks) block.bytes *= seed % 2 == 0 ? 1000 : dice.Between(0, 2000);
    const Packing packing = Repack(blocks, earlier);
    ExpectApart(blocks, packing);
    EXPECT_LE(packing.bytes, std::max(Pack(blocks).bytes, packing.least_bytes * 9 / 8));
    kept[seed % 2] += packing.order == earlier.order ? 1 : 0;
  }
  EXPECT_EQ(kept[0], 20);  // All grew alike.
  EXPECT_LT(kept[1], 20);
}

TEST(Packing, FindsWhatLargestFirstMisses) {
  const Packing packing = Pack(std::vector<Block>{{5, 0, 1}, {4, 1, 2}, {4, 2, 3}, {5, 3, 4}});
  EXPECT_EQ(packing.least_bytes, 9);
  EXPECT_EQ(packing.bytes, 9);
}

TEST(Plans, ANewShapePacksNothingAgain) {
  for (const Network& network : Networks()) {
    const Model model = network.load({.conv = ConvAlgorithm::kDirect});
    Session session(model, {.threads = 1});
    session.Run(network.inputs(24));
    const int64_t packed = model.weight_bytes();
    for (int64_t size = 25; size < 45; ++size) session.Run(network.inputs(size));
    EXPECT_EQ(model.weight_bytes(), packed) << network.name;
  }
}

// Its weights depend on the input's rank, so they fold only while a shape is planned, but alike for each.
TEST(Plans, WeightsThatFoldForEachShapeArePackedOnce) {
  ModelCase model;
  const std::string rank =
      model.Add("Cast", {model.Add("Size", {model.Add("Shape", {model.Input("x")})})}, {{"to", DType::kFloat32}});
  const Model loaded =
      model.Output(model.Add("MatMul", {"x", model.Add("Mul", {model.Constant(Random({40, 50})), rank})})).Load();
  Session session(loaded, {.threads = 1});
  session.Run({Random({1, 40})});
  const int64_t packed = loaded.weight_bytes();
  for (int64_t rows = 2; rows < 40; ++rows) session.Run({Random({rows, 40})});
  EXPECT_EQ(loaded.weight_bytes(), packed);
}

// One matrix is a view of a constant and the other is folded. Both are new for each length.
TEST(Plans, MemoryStaysFlatWhenWeightsDependOnTheShape) {
  ModelCase model;
  const std::string length = model.Add("Shape", {model.Input("x")}, {{"start", 1}});
  const std::string rows = model.Add("Slice", {model.Constant(Random({2000, 8})), model.IntList({0}), length});
  const std::string scaled =
      model.Add("Mul", {model.Constant(Random({8, 100})), model.Add("Cast", {length}, {{"to", DType::kFloat32}})});
  Session session(model.Output(model.Add("MatMul", {model.Add("MatMul", {"x", rows}), scaled})).Load(), {.threads = 1});
  int64_t early_peak = 0;
  for (int round = 0; round < 600; ++round) {
    session.Run({Tensor(DType::kFloat32, {1, 2000 - round})});
    if (round < 200) early_peak = std::max(early_peak, HostBytesInUse());
    ASSERT_LE(HostBytesInUse(), early_peak) << round;
  }
}

TEST(Plans, ResultsThatGrowTakeTheMemoryOfDeadOnes) {
  ModelCase model;
  const std::string longer = model.Add("Concat", {model.Input("past"), model.Input("new")}, {{"axis", 0}});
  Session session(model.Output(longer).Load(), {.threads = 1});
  Tensor past = Counting({20'000});
  std::vector<const void*> addresses;
  for (int round = 0; round < 30; ++round) {
    past = session.Run({past, Tensor::From<float>({1}, {static_cast<float>(past.size() + 1)})})[0].tensor();
    addresses.push_back(past.data());
  }
  EXPECT_TRUE(Identical(past, Counting({20'030})));
  for (size_t round = 10; round < addresses.size(); ++round) EXPECT_EQ(addresses[round], addresses[round - 2]);
  EXPECT_GE(session.arena_bytes(), past.byte_size() - 4);
  EXPECT_LE(session.arena_bytes(), 2 * past.byte_size());
  session.ReleaseMemory();
  EXPECT_EQ(session.arena_bytes(), 0);
}

TEST(Plans, AHugeResultTakesTheMemoryOfTheDeadOne) {
  ModelCase model;
  Session session(model.Output(model.Add("Neg", {model.Input("x")})).Load(), {.threads = 1});
  const Tensor x(DType::kFloat32, {2 << 20});
  session.Run({x});
  const int64_t scratch = session.arena_bytes();
  EXPECT_LT(scratch, x.byte_size());
  for (int round = 0; round < 3; ++round) session.Run({x});
  EXPECT_EQ(session.arena_bytes(), scratch + x.byte_size());
  const std::vector<Value> held = session.Run({x});
  EXPECT_EQ(session.arena_bytes(), scratch);
}

TEST(Plans, HeadsThatAreAResultAreCopiedBeforeTheirReadersRun) {
  GraphCase graph;
  const ValueId tokens = graph.Add("Tanh", {graph.Input(Random({1, 9, 3, 20}))});
  const ValueId heads = graph.Add("Transpose", {tokens}, {{"perm", std::vector<int64_t>{0, 2, 1, 3}}});
  graph.Output(heads).Output(graph.Add("Softmax", {heads}));
  graph.ExpectSameAsReference();
  const std::vector<std::string> kernels = graph.Kernels();
  ASSERT_EQ(kernels.size(), 3);
  EXPECT_TRUE(kernels[1].starts_with("copy")) << kernels[1];
}

TEST(Plans, AProfileCountsOnlyTheRowsThatATableGives) {
  ModelCase model;
  model.Output(model.Add("Gather", {model.Constant(Random({1000, 8})), model.Input("rows")}));
  const std::vector<StepProfile> steps = Session(model.Load()).Profile({{"rows", IntsTensor({3, 999})}});
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(steps[0].bytes, 2 * (sizeof(int64_t) + 16 * sizeof(float)));
}

// The forms in which an outer graph can hold a branch's weights.
TEST(Plans, CapturedWeightsAreConstantsOfTheSubgraph) {
  for (int form = 0; form < 3; ++form) {
    GraphCase branch;
    const ValueId data = branch.Input();
    branch.Output(
        branch.Add("Relu", {branch.Add("Add", {branch.Add("MatMul", {data, branch.Input()}), branch.Input()})}));
    GraphCase graph;
    ValueId weights = graph.Parameter(Random({80, 80}));
    if (form == 1) weights = graph.Add("Transpose", {weights});
    if (form == 2) weights = graph.Add("Neg", {graph.Add("Transpose", {weights})});
    const std::vector<ValueId> captures = {graph.Input(Random({3, 80})), weights, graph.Parameter(Random({80}))};
    const ValueId condition = graph.Input(ScalarTensor(DType::kBool, 1));
    graph.Output(
        graph.AddWithSubgraphs("If", 1, {condition}, {{"then_branch", branch}, {"else_branch", branch}}, captures)[0]);
    graph.ExpectSameAsReference();
    EXPECT_EQ(graph.Kernels().size(), 1) << form;
  }
}

TEST(Plans, WhatOnlyOneBranchNeedsRunsOnlyThere) {
  for (const bool condition : {true, false}) {
    // Both capture the product twice, the Softmax, and what both read.
    std::vector<GraphCase> branches(2);
    for (GraphCase& branch : branches) {
      const std::vector<ValueId> captured = {branch.Input(), branch.Input(), branch.Input(), branch.Input()};
      const bool first = &branch == branches.data();
      branch.Output(first ? branch.Add("Add", {captured[0], captured[3]}) : captured[3])
          .Output(captured[first ? 1 : 2]);
    }
    GraphCase graph;
    const ValueId x = graph.Input(Random({3, 80}));
    const ValueId shared = graph.Add("Tanh", {x});
    const ValueId weights = graph.Add("Transpose", {graph.Parameter(Random({80, 80}))});
    const ValueId product = graph.Add("MatMul", {graph.Add("Add", {x, shared}), weights});
    const std::vector<ValueId> outputs =
        graph.AddWithSubgraphs("If", 2, {graph.Input(ScalarTensor(DType::kBool, condition ? 1 : 0))},
                               {{"then_branch", branches[0]}, {"else_branch", branches[1]}},
                               {product, product, graph.Add("Softmax", {x}), shared});
    graph.Output(outputs[0]).Output(outputs[1]).ExpectSameAsReference();
    EXPECT_EQ(CountKernels(graph, "matmul"), condition ? 1 : 0);
    EXPECT_EQ(CountKernels(graph, "softmax"), condition ? 0 : 1);
  }
}

TEST(Plans, AViewOfWeightsIsNotCopiedAcrossSegments) {
  GraphCase graph;
  const ValueId weights = graph.Add("Transpose", {graph.Constant(Random({80, 80}))});
  const ValueId optional = graph.Add("Optional", {graph.Input(Random({3, 80}))});
  graph.Output(graph.Add("MatMul", {graph.Add("OptionalGetElement", {optional}), weights}));
  graph.ExpectSameAsReference();
  EXPECT_EQ(graph.Kernels().size(), 3);
}

TEST(Plans, WeightsInPanelsServeEveryReader) {
  const Tensor matrix = Random({256, 256});
  ModelCase model;
  const std::string weights = model.Constant(matrix);
  model.Output(model.Add("MatMul", {model.Input("x"), weights}));
  const std::string transposed = model.Add("Transpose", {weights});
  model.Output(model.Add("MatMul", {"x", transposed}));
  Session session(model.Load());
  const Tensor x = Random({2, 256});
  const std::vector<Value> results = session.Run({x}, {.outputs = {weights, transposed}});
  EXPECT_TRUE(Identical(results[0].tensor(), matrix));
  EXPECT_TRUE(Identical(results[1].tensor(), OpCase("Transpose").Input(matrix).Run()[0].tensor()));
  const Tensor into(DType::kFloat32, {256, 256});
  session.RunInto({x}, {{weights, into}});
  EXPECT_TRUE(Identical(into, matrix));
}

// ORTLITE_TEST_ROUNDS=50 makes them 100,000 nodes, at which a quadratic pass would take minutes.
class LargeGraph : public ::testing::Test {
 protected:
  float Result(ValueId output) {
    return graph_.Output(graph_.Add("ReduceSum", {output})).Run({.guarded = false})[0].tensor().values<float>()[0];
  }

  const int count_ = 2000 * std::min(TestRounds(), 50);
  GraphCase graph_;
  const ValueId one_ = graph_.Input(Tensor::From<float>({1, 1}, {1}));
};

TEST_F(LargeGraph, AChainOfSteps) {
  ValueId x = one_;
  for (int index = 0; index < count_ / 2; ++index) x = graph_.Add("ReduceMax", {graph_.Add("Add", {x, one_})});
  EXPECT_EQ(Result(x), count_ / 2 + 1);
}

TEST_F(LargeGraph, AChainThatAllFuses) {
  ValueId x = graph_.Add("MatMul", {one_, one_});
  for (int index = 0; index < count_; ++index) x = graph_.Add("Add", {x, graph_.Scalar(1)});
  EXPECT_EQ(Result(x), count_ + 1);
}

TEST_F(LargeGraph, AChainOfSegments) {
  ValueId x = one_;
  for (int index = 0; index < count_ / 4; ++index) {
    x = graph_.Add("OptionalGetElement", {graph_.Add("Optional", {graph_.Add("Neg", {graph_.Add("Abs", {x})})})});
  }
  EXPECT_EQ(Result(x), -1);
}

TEST_F(LargeGraph, ValuesThatAllLiveAtOnce) {
  std::vector<ValueId> values(count_ / 2);
  for (ValueId& value : values) value = graph_.Add("Softmax", {one_});
  EXPECT_EQ(Result(graph_.Add("Sum", values)), count_ / 2);
}

TEST_F(LargeGraph, AWideSplitAndConcat) {
  std::vector<ValueId> parts =
      graph_.AddMany("Split", count_, {graph_.Input(Counting({count_}))}, {{"num_outputs", count_}});
  for (ValueId& part : parts) part = graph_.Add("Neg", {part});
  const ValueId joined = graph_.Add("Concat", parts, {{"axis", 0}});
  EXPECT_EQ(Result(graph_.Add("Abs", {graph_.Add("Add", {joined, graph_.Input(Counting({count_}))})})), 0);
}

TEST_F(LargeGraph, AChainOfConcats) {
  ValueId x = one_;
  for (int index = 0; index < count_ / 2; ++index) x = graph_.Add("Concat", {x, one_}, {{"axis", 0}});
  EXPECT_EQ(Result(x), count_ / 2 + 1);
}

}  // namespace
}  // namespace ortlite::testing
