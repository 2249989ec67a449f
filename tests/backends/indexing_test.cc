// The CPU kernels that gather and scatter.
#include <gtest/gtest.h>

#include "tests/backends/noise.h"
#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

constexpr auto kReductions = {"add", "mul", "max", "min"};
constexpr auto kReducedTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64};

// Element i is a valid index for an axis of sizes[i % sizes.size()].
ValueId AddIndices(GraphCase& graph, const Shape& shape, const Shape& sizes, Dice& dice) {
  Tensor indices(DType::kInt64, shape);
  size_t position = 0;
  for (int64_t& index : indices.values<int64_t>()) {
    const int64_t size = sizes[position++ % sizes.size()];
    index = dice.Between(-size, size - 1);
  }
  return graph.Add("Cast", {graph.Parameter(indices)}, {{"to", dice.Pick({DType::kInt32, DType::kInt64})}});
}

Tensor Data(DType dtype, const Shape& shape, Dice& dice) {
  if (dtype == DType::kFloat32) return Spoiled(dice.Floats(shape), dice);
  return dtype == DType::kFloat64 ? Random(shape, 1, dtype) : Noise(dtype, shape, dice);
}

TEST(CpuGather, SlicesOfAnySize) {
  ForEachSeed(100, [](Dice& dice) {
    const int64_t rows = dice.Pick({1, 3, 64, 301});
    const Shape shape = {rows, dice.Pick({1, 3, 4, 40}), dice.Pick({1, 1, 2, 3, 5, 9, 21})};
    GraphCase graph;
    const ValueId data = graph.Input(Noise(dice.Pick(kTypesOfEachSize), shape, dice));
    const Shape taken = {rows > 3 ? dice.Pick({2, 3, 4, 7, 17}) : dice.Pick({2, 513, 1100})};
    graph.Output(graph.Add("Gather", {data, AddIndices(graph, taken, {shape[1]}, dice)}, {{"axis", 1}}));
    ExpectKernel(graph, "gather");
    ExpectNear(graph, 0);
  });
}

TEST(CpuGather, TuplesInBatches) {
  ForEachSeed(40, [](Dice& dice) {
    const Shape shape = RandomShape(dice, 4);
    const int64_t batch_axes = dice.Between(0, 2);
    const Shape sizes(shape.begin() + batch_axes, shape.begin() + dice.Between(batch_axes + 1, 4));
    Shape taken(shape.begin(), shape.begin() + batch_axes);
    taken.insert(taken.end(), {ElementCount(shape) < 200 ? 600 : 3, std::ssize(sizes)});
    GraphCase graph;
    const ValueId data = graph.Input(Noise(dice.Pick(kTypesOfEachSize), shape, dice));
    graph.Output(graph.Add("GatherND", {data, AddIndices(graph, taken, sizes, dice)}, {{"batch_dims", batch_axes}}));
    ExpectKernel(graph, "gather");
    ExpectNear(graph, 0);
  });
}

TEST(CpuIndexedElements, AnyLayoutAndExpandedIndices) {
  ForEachSeed(120, [](Dice& dice) {
    const Shape shape = RandomShape(dice, dice.Between(1, 3));
    const int64_t axis = dice.Between(0, std::ssize(shape) - 1);
    Shape taken = shape;
    for (int64_t& size : taken) size = dice.OneIn(2) ? size : dice.Between(1, size);
    taken[axis] = dice.Between(1, 9);
    const std::string reduction = dice.OneIn(2) ? "none" : dice.Pick(kReductions);
    const DType dtype = reduction == "none" ? dice.Pick(kTypesOfEachSize) : dice.Pick(kReducedTypes);
    GraphCase graph;
    const ValueId all =
        graph.Add("Expand", {AddIndices(graph, Shrunk(taken, dice), {shape[axis]}, dice), graph.IntList(taken)});
    const ValueId data = Shuffled(graph, Data(dtype, shape, dice), dice);
    graph.Output(graph.Add("GatherElements", {data, all}, {{"axis", axis}}));
    graph.Output(graph.Add("ScatterElements", {data, all, Shuffled(graph, Data(dtype, taken, dice), dice)},
                           {{"axis", axis}, {"reduction", reduction}}));
    ExpectKernel(graph, "scatter_elements");
    ExpectKernel(graph, "gather_elements");
    ExpectNear(graph, 0);
  });
}

// The second node may overwrite the result of the first.
TEST(CpuScatter, SlicesKeepTheirOrder) {
  ForEachSeed(80, [](Dice& dice) {
    const Shape shape = {dice.Pick({2, 40}), dice.Between(1, 5), dice.Pick({1, 3, 19})};
    const Shape sizes(shape.begin(), shape.begin() + dice.Between(1, 3));
    Shape slices = {dice.Pick({1, 2, 30, 700})};
    slices.insert(slices.end(), shape.begin() + std::ssize(sizes), shape.end());
    const std::string reduction = dice.OneIn(3) ? "none" : dice.Pick(kReductions);
    const DType dtype = reduction == "none" ? dice.Pick(kTypesOfEachSize) : dice.Pick(kReducedTypes);
    GraphCase graph;
    ValueId x = graph.Input(Data(dtype, shape, dice));
    for (int node = 0; node < 2; ++node) {
      x = graph.Add(
          "ScatterND",
          {x, AddIndices(graph, {slices[0], std::ssize(sizes)}, sizes, dice), graph.Input(Data(dtype, slices, dice))},
          {{"reduction", reduction}});
    }
    graph.Output(x);
    ExpectKernel(graph, "scatter");
    ExpectNear(graph, 0);
  });
}

TEST(CpuIndexing, TheFirstBadIndexIsNamed) {
  Tensor indices(DType::kInt64, {9000, 2});
  indices.values<int64_t>()[8001] = -8;
  indices.values<int64_t>()[8002] = 5;
  indices.values<int64_t>()[17'000] = std::numeric_limits<int64_t>::min();
  const Tensor data = Random({5, 7});
  OpCase("Gather").Input(data).Input(indices).ExpectError("index -8 is out of range for axis 0 of size 5");
  OpCase("GatherND").Input(data).Input(indices).ExpectError("index -8 is out of range for axis 1 of size 7");
  OpCase("ScatterND")
      .Input(data)
      .Input(indices)
      .Input(Random({9000}))
      .ExpectError("index -8 is out of range for axis 1");
  OpCase("ScatterElements")
      .Attr("reduction", "add")
      .Input(data)
      .Input(indices)
      .Input(Random({9000, 2}))
      .ExpectError("index -8");
  OpCase("Gather").Attr("axis", 1).Input(Random({99, 3})).Input<int32_t>({0, 3}).ExpectError("index 3 is out of range");
}

}  // namespace
}  // namespace ortlite::testing
