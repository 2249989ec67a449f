// The attention operator's bounds, groups, caps, sinks and masks. arithmetic_test.cc has the graphs that spell it out.
#include <gtest/gtest.h>

#include <algorithm>

#include "core/system/allocator.h"
#include "tests/backends/random_operands.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kBatch = 2;

ValueId RandomMask(GraphCase& graph, Dice& dice, const Shape& shape) {
  Tensor numbers = dice.Floats(shape);
  for (float& value : numbers.values<float>()) value = value < -0.5F ? -kInfinity : value;
  if (dice.OneIn(3)) return Shuffled(graph, numbers, dice);
  return Shuffled(graph, Random(shape, static_cast<int>(dice.Between(0, 99)), DType::kBool), dice);
}

// Naming all 4 `outputs` makes the parser spell the operator out.
GraphCase RandomOnnxAttention(Dice dice, int64_t queries, int64_t keys, bool spoiled, int outputs = 1) {
  const int64_t key_heads = dice.Pick({1, 2});
  const int64_t heads = key_heads * dice.Pick({1, 3});
  const int64_t depth = dice.Pick({1, 5, 16});
  const int64_t width = dice.Pick({1, 8, 19, 70});
  GraphCase graph;
  const auto data = [&](const Shape& shape) {
    const Tensor tensor = dice.Floats(shape);
    return Shuffled(graph, spoiled ? Spoiled(tensor, dice) : tensor, dice);
  };
  const int64_t past = dice.OneIn(3) ? keys / 2 : 0;
  std::vector<ValueId> inputs = {data({kBatch, heads, queries, depth}), data({kBatch, key_heads, keys - past, depth}),
                                 data({kBatch, key_heads, keys - past, width})};
  const Shape mask = dice.OneIn(12) ? Shape{} : Shrunk({kBatch, heads, queries}, dice, {keys});
  inputs.push_back(dice.OneIn(2) ? RandomMask(graph, dice, mask) : kNoValue);
  if (past > 0) {
    inputs.insert(inputs.end(), {data({kBatch, key_heads, past, depth}), data({kBatch, key_heads, past, width})});
  } else if (dice.OneIn(2)) {
    const Tensor lengths = Tensor::From<int64_t>({kBatch}, {dice.Between(0, keys), dice.Pick<int64_t>({0, 1, keys})});
    inputs.insert(inputs.end(), {kNoValue, kNoValue, graph.Parameter(lengths)});
  }
  Attributes attributes = {{"is_causal", dice.Between(0, 1)},
                           {"left_window_size", dice.Pick<int64_t>({-1, -1, 0, 3, 70})},
                           {"right_window_size", dice.Pick<int64_t>({-1, -1, 0, 40})},
                           {"softcap", dice.Pick({0.0F, 0.0F, 0.7F})},
                           {"scale", dice.Pick({0.3F, 0.3F, -1.5F, 0.0F})}};
  return graph.Output(graph.AddMany("Attention", outputs, inputs, std::move(attributes))[0]);
}

TEST(CpuAttention, BoundsGroupsCapsAndMasks) {
  ForEachSeed(120, [](Dice& dice) {
    const int64_t queries = dice.Pick({1, 5, 17, 32, 55, 78, 130});
    const int64_t keys = queries == 5 ? 700 : dice.Pick({1, 7, 67, 130, 203});
    const bool spoiled = dice.OneIn(3);
    const GraphCase graph = RandomOnnxAttention(dice, queries, keys, spoiled);
    ExpectKernel(graph, "attention");
    ExpectNear(graph);
  });
}

TEST(Attention, EqualsItsParts) {
  ForEachSeed(40, [](Dice& dice) {
    const int64_t queries = dice.Pick({1, 5, 17});
    const int64_t keys = dice.Pick({1, 7, 23});
    RandomOnnxAttention(dice, queries, keys, false, 4).Expect(RandomOnnxAttention(dice, queries, keys, false).Run({}));
  });
}

TEST(CpuAttention, BoundsGiveTheSameBitsOnAnyThreads) {
  ForEachSeed(8, [](Dice& dice) {
    const int64_t queries = dice.Pick({1, 55, 192});
    RandomOnnxAttention(dice, queries, 300, false).ExpectSameOnAnyThreads();
  });
}

TEST(CpuAttention, SinksInASharedCache) {
  ForEachSeed(30, [](Dice& dice) {
    const int64_t fresh = dice.Pick({1, 5, 32});
    const int64_t total = fresh + dice.Pick({0, 3, 150});
    GraphCase graph;
    const auto data = [&](const Shape& shape) { return graph.Input(dice.Floats(shape)); };
    const Tensor last = Tensor::From<int32_t>(
        {kBatch}, {static_cast<int32_t>(total - 1), static_cast<int32_t>(dice.Between(fresh, total) - 1)});
    const std::vector<ValueId> inputs = {data({kBatch, fresh, 32}),
                                         data({kBatch, fresh, 16}),
                                         data({kBatch, fresh, 16}),
                                         data({kBatch, 2, 200, 8}),
                                         data({kBatch, 2, 200, 8}),
                                         graph.Input(last),
                                         graph.Constant(Numbers(DType::kInt32, {}, {static_cast<double>(total)})),
                                         kNoValue,
                                         kNoValue,
                                         kNoValue,
                                         dice.OneIn(2) ? data({kBatch, 1, fresh, total}) : kNoValue,
                                         graph.Parameter(Tensor::From<float>({4}, {0.5F, -kInfinity, 80, -3}))};
    graph.Output(graph.Add("com.microsoft:GroupQueryAttention", inputs,
                           {{"num_heads", 4}, {"kv_num_heads", 2}, {"local_window_size", dice.Pick({-1, 2, 100})}}));
    ExpectKernel(graph, "attention");
    ExpectNear(graph);
  });
}

// The books of the allocator hold the arena, the threads' scratch memory, the plan's constants and the result.
TEST(CpuAttention, TenThousandCausalTokensTakeLittleMemory) {
  constexpr int64_t kTokens = 10'000;
  ModelCase model;
  model.Output(model.Add("Attention", {model.Input("q"), model.Input("k"), model.Input("v")}, {{"is_causal", 1}}));
  const Tensor zeros(DType::kFloat32, {1, 1, kTokens, 2});
  const Tensor values = Counting({1, 1, kTokens, 1});
  const int64_t before = HostBytesInUse();
  Session session(model.Load(), {.threads = 2});
  const Tensor result = session.Run({zeros, zeros, values})[0].tensor();
  EXPECT_LT(session.arena_bytes(), 1 << 20);
  EXPECT_LT(HostBytesInUse() - before, 2 << 20);
  // All scores are equal, so each result is the mean of 1 to its own number.
  for (int64_t token = 0; token < kTokens; ++token) {
    const double mean = static_cast<double>(token + 2) / 2;
    ASSERT_NEAR(result.values<float>()[token], mean, mean * 1e-5) << token;
  }
}

// Long heads are packed a few at a time, and each turn must find its own keys and values.
TEST(CpuAttention, HeadsThatAreTooLargeToPackAtOnce) {
  constexpr int64_t kHeads = 11;
  constexpr int64_t kTokens = 8192;
  constexpr int64_t kWidth = 31;
  ModelCase model;
  model.Output(model.Add("Attention", {model.Input("q"), model.Input("k"), model.Input("v")},
                         {{"is_causal", 1}, {"left_window_size", 0}}));
  const Tensor zeros(DType::kFloat32, {1, kHeads, kTokens, 1});
  const Tensor values = Counting({1, kHeads, kTokens, kWidth});
  for (const int threads : {1, 2}) {
    Session session(model.Load(), {.threads = threads});
    EXPECT_EQ(Mismatch(session.Run({zeros, zeros, values})[0], values, 1e-6), "");
    EXPECT_LT(session.arena_bytes(), values.byte_size());
  }
}

}  // namespace
}  // namespace ortlite::testing
