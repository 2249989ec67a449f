// The CPU kernels that pick elements, by value or by index.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

// With many equal values, and both zeros.
Tensor Tied(const Shape& shape, Dice& dice) {
  Tensor tensor = dice.Floats(shape, dice.Pick({1.0F, 20.0F, 1e6F}));
  for (float& value : tensor.values<float>()) value = std::round(value);
  return Spoiled(tensor, dice);
}

TEST(CpuTopK, AnyAxisAndCount) {
  ForEachSeed(80, [](Dice& dice) {
    Shape shape = RandomShape(dice, dice.Between(1, 3));
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    shape[axis] = dice.Pick({1, 9, 70, 700});
    const int64_t count = std::min<int64_t>(shape[axis], dice.Pick({1, 5, 64, 65, 400, 700}));
    GraphCase graph;
    const std::vector<ValueId> inputs = {Shuffled(graph, Tied(shape, dice), dice), graph.IntList({count})};
    for (const ValueId output : graph.AddMany("TopK", 2, inputs, {{"axis", axis}, {"largest", dice.Between(0, 1)}}))
      graph.Output(output);
    ExpectKernel(graph, "top_k");
    ExpectNear(graph, 0);
  });
}

TEST(CpuArgReduce, AnyAxisAndSpecialValues) {
  ForEachSeed(120, [](Dice& dice) {
    Shape shape = RandomShape(dice, dice.Between(1, 3));
    if (dice.OneIn(4)) shape = {2, dice.Pick({129, 1024, 3001})};
    Tensor data = Tied(shape, dice);
    if (dice.OneIn(10)) std::ranges::fill(data.values<float>(), dice.Pick({kNan, kInfinity, -kInfinity}));
    GraphCase graph;
    const Attributes attributes = {{"axis", dice.Between(0, std::ssize(shape) - 1)}, {"keepdims", dice.Between(0, 1)}};
    graph.Output(graph.Add(dice.Pick({"ArgMax", "ArgMin"}), {Shuffled(graph, data, dice)}, attributes));
    ExpectKernel(graph, "arg_reduce");
    ExpectNear(graph, 0);
  });
}

TEST(CpuCumSum, LinesSideBySide) {
  for (const int64_t axis : {0, 1, 2}) {
    OpCase("CumSum").Input(Random({3, 5, 301})).Input<int64_t>({axis}).ExpectSameAsReference();
  }
}

TEST(CpuGather, IndexKernelsAreNotTheReference) {
  if (AvailableIsas().empty()) GTEST_SKIP() << "only the reference kernels run here";
  GraphCase graph;
  const ValueId indices = graph.Input(IntsTensor({2, 0, 1}));
  const ValueId sums = graph.Add("CumSum", {graph.Add("Gather", {indices, indices}), graph.IntList({0})});
  graph.Output(graph.Add("Less", {sums, indices}));
  EXPECT_EQ(graph.Kernels(), (std::vector<std::string>{"gather int64", "cumsum int64", "elementwise int64"}));
  graph.ExpectSameAsReference();
}

TEST(CpuGather, ABiasForEachHeadIsLookedUpOnce) {
  Dice dice(0);
  Tensor distances(DType::kInt64, {30, 30});
  for (int64_t& distance : distances.values<int64_t>()) distance = dice.Between(0, 6);
  GraphCase graph;
  const ValueId bias =
      graph.Add("Gather", {graph.Constant(dice.Floats({12, 7})), graph.Constant(distances)}, {{"axis", 1}});
  graph.Output(graph.Add("Add", {graph.Input(dice.Floats({12, 30, 30})), bias}));
  EXPECT_EQ(CountKernels(graph, "reference"), 0);
  ExpectNear(graph);
}

}  // namespace
}  // namespace ortlite::testing
