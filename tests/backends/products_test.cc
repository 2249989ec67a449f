// The products that the packed float32 GEMM does not suit, and rotations.
#include <gtest/gtest.h>

#include <cmath>

#include "core/tensor/convert.h"
#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

// The product amid a random choice of what fuses with it.
void OutputWithEpilogue(GraphCase& graph, ValueId a, ValueId b, Dice& dice) {
  ValueId x = graph.Add("MatMul", {a, b});
  const Shape shape = GraphCase(graph).Output(x).Run({})[0].tensor().shape();
  if (dice.OneIn(3)) x = graph.Add("Mul", {x, graph.Scalar(0.5F)});
  if (dice.OneIn(3)) x = graph.Add("Add", {x, graph.Constant(dice.Floats({shape.back()}))});
  if (dice.OneIn(3)) x = graph.Add("Add", {graph.Add("Neg", {Shuffled(graph, dice.Floats(shape), dice)}), x});
  x = graph.Add(dice.Pick({"Identity", "Identity", "Relu", "LeakyRelu", "Tanh"}), {x});
  if (dice.OneIn(4)) x = graph.Add("Concat", {graph.Input(dice.Floats(shape)), x}, {{"axis", -1}});
  graph.Output(x);
}

// As an input that lies row-major, or with its last two axes swapped.
ValueId Lying(GraphCase& graph, Shape shape, bool turned, float spread, Dice& dice) {
  if (!turned) return graph.Input(Spoiled(dice.Floats(shape, spread), dice));
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.back());
  std::swap(shape.end()[-2], shape.back());
  return graph.Add("Transpose", {graph.Input(dice.Floats(shape, spread))}, {{"perm", order}});
}

TEST(CpuMatMul, FewRowsOrColumnsAreReadInPlace) {
  ForEachSeed(120, [](Dice& dice) {
    const Shape batch = dice.Pick<Shape>({{}, {}, {3}, {2, 2}});
    const int64_t depth = dice.Pick({32, 45, 130, 130, 8300});
    const int64_t many = depth > 1000 ? dice.Pick({1, 19}) : dice.Pick({1, 5, 17, 83, 530});
    const bool few_rows = dice.OneIn(2);
    Shape left = batch;
    Shape right = batch;
    left.insert(left.end(), {few_rows ? dice.Between(1, 8) : many, depth});
    right.insert(right.end(), {depth, few_rows ? many : dice.Between(1, 4)});
    const float spread = 1 / std::sqrt(static_cast<float>(depth));
    GraphCase graph;
    const ValueId a = Lying(graph, left, dice.OneIn(3), 1, dice);
    const ValueId b = !few_rows && dice.OneIn(3) ? graph.Parameter(dice.Floats({depth, right.back()}, spread))
                                                 : Lying(graph, right, dice.OneIn(2), spread, dice);
    OutputWithEpilogue(graph, a, b, dice);
    EXPECT_TRUE(Runs(graph, "matmul dots") || Runs(graph, "matmul few_rows"));
    ExpectNear(graph);
  });
}

TEST(CpuMatMul, TinyMatrices) {
  ForEachSeed(150, [](Dice& dice) {
    const Shape batch = dice.Pick<Shape>({{}, {7}, {3, 5}, {400}});
    const int64_t rows = batch.empty() ? dice.Pick({1, 50, 2100}) : dice.Between(1, 7);
    const int64_t most = dice.Pick({4, 4, 16});
    const int64_t depth = dice.Between(1, most);
    const Tensor right = Spoiled(dice.Floats(Shrunk(batch, dice, {depth, dice.Between(1, most)})), dice);
    GraphCase graph;
    const ValueId a = Shuffled(graph, Spoiled(dice.Floats(Shrunk(batch, dice, {rows, depth})), dice), dice);
    OutputWithEpilogue(graph, a, dice.OneIn(2) ? graph.Parameter(right) : Shuffled(graph, right, dice), dice);
    ExpectKernel(graph, most == 4 ? "matmul tiny" : "matmul");
    ExpectNear(graph);
  });
}

TEST(CpuMatMul, Float64AndIntegers) {
  using enum DType;
  ForEachSeed(80, [](Dice& dice) {
    const DType dtype = dice.Pick({kFloat64, kFloat64, kInt32, kUint32, kInt64, kUint64});
    const Shape batch = dice.Pick<Shape>({{}, {}, {3}, {2, 2}});
    const int64_t rows = batch.empty() ? dice.Pick({1, 13, 400}) : dice.Pick({1, 5, 8});
    const int64_t depth = dice.Pick({1, 7, 128, 150});
    GraphCase graph;
    const auto operand = [&](const Shape& matrix, bool may_be_constant) {
      Tensor tensor = Random(Shrunk(batch, dice, matrix), 1, dtype);
      std::vector<int64_t> large(tensor.size());  // Their products wrap.
      for (int64_t& value : large) value = dice.Between(-(int64_t{1} << 40), int64_t{1} << 40);
      if (dtype != kFloat64) Narrow(large, tensor);
      return may_be_constant && dice.OneIn(2) ? graph.Parameter(tensor) : Shuffled(graph, tensor, dice);
    };
    graph.Output(
        graph.Add("MatMul", {operand({rows, depth}, false), operand({depth, dice.Pick({1, 3, 16, 70, 150})}, true)}));
    ExpectKernel(graph, "matmul");
    ExpectNear(graph, 1e-13);
  });
}

TEST(CpuMatMul, UnpackedProductsHaveTheSameBitsOnAnyThreads) {
  const std::vector<std::pair<Shape, Shape>> cases = {{{3, 300}, {300, 1500}},
                                                      {{1, 100000}, {100000, 1}},
                                                      {{3000, 100}, {100, 2}},
                                                      {{9000, 3, 3}, {9000, 3, 2}},
                                                      {{900, 1, 99}, {900, 99, 1}}};
  for (const auto& [left, right] : cases) {
    GraphCase graph;
    graph.Output(graph.Add("MatMul", {graph.Input(Random(left, 1)), graph.Input(Random(right, 2))}));
    graph.ExpectSameAsReference();
    graph.ExpectSameOnAnyThreads();
  }
}

TEST(CpuRotation, AnyPairsAndLayout) {
  ForEachSeed(40, [](Dice& dice) {
    const int64_t pairs = dice.Pick({1, 4, 7, 32});
    const Shape shape = {dice.Between(1, 2), dice.Between(1, 3), dice.Between(1, 5), 2 * pairs + dice.Pick({0, 0, 6})};
    GraphCase graph;
    const std::vector<ValueId> inputs = {Shuffled(graph, dice.Floats(shape), dice),
                                         graph.Parameter(dice.Floats({shape[0], shape[2], pairs})),
                                         graph.Parameter(dice.Floats({shape[0], shape[2], pairs}))};
    graph.Output(graph.Add("RotaryEmbedding", inputs,
                           {{"interleaved", dice.Between(0, 1)}, {"rotary_embedding_dim", 2 * pairs}}));
    ExpectKernel(graph, "rotation");
    ExpectNear(graph, 0);
  });
}

}  // namespace
}  // namespace ortlite::testing
