#include <gtest/gtest.h>

#include "core/tensor/elements.h"
#include "tests/backends/noise.h"
#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {
namespace {

constexpr auto kModes = {"constant", "reflect", "edge", "wrap"};

Shape RandomShape(Dice& dice) {
  Shape shape(dice.Between(1, 4));
  for (int64_t& size : shape) size = dice.Between(1, 5);
  const int64_t length = ElementCount(shape) < 12 ? dice.Pick({65, 1100, 9001}) : dice.Pick({8, 17, 64, 131});
  shape[dice.OneIn(2) ? shape.size() - 1 : dice.Between(0, std::ssize(shape) - 1)] = length;
  return shape;
}

// Steps along some axes, and at times another order. Updates `shape`.
ValueId AddView(GraphCase& graph, ValueId x, Shape& shape, Dice& dice) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (dice.OneIn(2)) continue;
    const int64_t step = dice.Pick({1, 2, -1, 3, -2});
    const int64_t skipped = dice.Between(0, shape[axis] / 3);
    x = graph.Add("Slice", {x, graph.IntList({step > 0 ? skipped : -1 - skipped}), graph.IntList({step * 1'000'000}),
                            graph.IntList({axis}), graph.IntList({step})});
    shape[axis] = CeilDiv(shape[axis] - skipped, std::abs(step));
  }
  if (dice.OneIn(2)) return x;
  const Ints order = dice.Permutation(std::ssize(shape));
  const Shape before = shape;
  for (size_t axis = 0; axis < order.size(); ++axis) shape[axis] = before[order[axis]];
  return graph.Add("Transpose", {x}, {{"perm", order}});
}

TEST(CpuCopy, RandomViews) {
  ForEachSeed(250, [](Dice& dice) {
    Shape shape = RandomShape(dice);
    GraphCase graph;
    ValueId x = AddView(graph, graph.Input(Noise(dice.Pick(kTypesOfEachSize), shape, dice)), shape, dice);
    if (dice.OneIn(3)) {
      for (int64_t& size : shape) size = size == 1 && ElementCount(shape) < 2000 ? dice.Pick({3, 70}) : size;
      x = graph.Add("Expand", {x, graph.IntList(shape)});
    }
    if (dice.OneIn(3)) x = graph.Add("Concat", {x, x}, {{"axis", dice.Between(0, std::ssize(shape) - 1)}});
    graph.Output(x).ExpectSameAsReference();
  });
}

TEST(CpuCopy, TransposesOfManyBlocks) {
  Dice dice(0);
  for (const Shape& shape : {Shape{2, 131, 203}, Shape{1, 3, 5001}, Shape{1, 5001, 3}}) {
    OpCase("Transpose").Attr("perm", Ints{0, 2, 1}).Input(Noise(DType::kInt32, shape, dice)).ExpectSameAsReference();
  }
}

// Sides around each size of square, in stacks of more than one task.
TEST(CpuCopy, TransposesOfSmallMatrices) {
  ForEachSeed(40, [](Dice& dice) {
    const auto side = [&] { return dice.Pick({2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 35, 256}); };
    const Shape shape = {dice.Between(1, 2), dice.Pick({1, 3, 21}), side(), side()};
    const Ints order = dice.Pick<Ints>({{0, 1, 3, 2}, {1, 0, 3, 2}, {3, 0, 1, 2}});
    OpCase("Transpose").Attr("perm", order).Input(Noise(DType::kInt32, shape, dice)).ExpectSameAsReference();
  });
}

// Sides around each size of square, with elements and short runs as units.
TEST(CpuCopy, TransposesOfAnyUnit) {
  ForEachSeed(60, [](Dice& dice) {
    const auto side = [&] { return dice.Pick({3, 4, 7, 8, 9, 16, 17, 33, 70, 129}); };
    const Shape shape = {dice.Between(1, 2), side(), side(), dice.Pick({1, 1, 2, 3, 4})};
    const Tensor data = Noise(dice.Pick(kTypesOfEachSize), shape, dice);
    OpCase("Transpose").Attr("perm", Ints{0, 2, 1, 3}).Input(data).ExpectSameAsReference();
  });
}

TEST(CpuCopy, NarrowChannels) {
  ForEachSeed(200, [](Dice& dice) {
    const int64_t channels = dice.Pick({1, 2, 3, 3, 4, 5, 7, 12});
    const bool planar = dice.OneIn(3);
    const int64_t pixels = dice.Pick({16, 47, 130, 1031, 6007});
    Shape shape = {dice.Between(1, 3), planar ? channels : pixels, planar ? pixels : channels};
    GraphCase graph;
    ValueId x = graph.Input(Noise(dice.Pick(kTypesOfEachSize), shape, dice));
    if (dice.OneIn(2)) x = AddView(graph, x, shape, dice);
    if (dice.OneIn(2)) x = graph.Add("Transpose", {x}, {{"perm", Ints{0, 2, 1}}});
    if (dice.OneIn(4)) x = graph.Add("Tile", {x, graph.IntList({1, 1, dice.Between(2, 4)})});
    if (dice.OneIn(4)) x = graph.Add("Concat", {x, x, x}, {{"axis", 2}});
    graph.Output(x).ExpectSameAsReference();
  });
}

TEST(CpuCopy, BlocksOfSpaceAndDepthTakeOneCopy) {
  ForEachSeed(30, [](Dice& dice) {
    const int64_t block = dice.Between(2, 4);
    const bool to_depth = dice.OneIn(2);
    const Shape shape = {1, to_depth ? 3 : 3 * block * block, 2 * block, block * dice.Pick({5, 37})};
    GraphCase graph;
    const ValueId x = graph.Input(Noise(dice.Pick(kTypesOfEachSize), shape, dice));
    graph.Output(graph.Add(to_depth ? "SpaceToDepth" : "DepthToSpace", {x},
                           {{"blocksize", block}, {"mode", dice.Pick({"CRD", "DCR"})}}));
    EXPECT_EQ(graph.Kernels().size(), 1U);
    graph.ExpectSameAsReference();
  });
}

TEST(CpuPad, EveryModeAndElementSize) {
  ForEachSeed(250, [](Dice& dice) {
    Shape shape = RandomShape(dice);
    const DType dtype = dice.Pick(kTypesOfEachSize);
    const std::string mode = dice.Pick(kModes);
    GraphCase graph;
    ValueId x = graph.Input(Noise(dtype, shape, dice));
    if (dice.OneIn(2)) x = AddView(graph, x, shape, dice);
    const size_t rank = shape.size();
    Ints pads(2 * rank, 0);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (dice.OneIn(3)) continue;
      const int64_t most = axis + 1 == rank && ElementCount(shape) < 2000 ? dice.Pick({2, 70}) : 2;
      pads[axis] = dice.Between(mode == "constant" && shape[axis] == 1 ? -1 : -(shape[axis] - 1) / 2, most);
      pads[rank + axis] = dice.Between(-(shape[axis] - 1) / 2, most);
    }
    const ValueId fill = dice.OneIn(3) ? kNoValue : graph.Parameter(Noise(dtype, {}, dice));
    x = graph.Add("Pad", {x, graph.IntList(pads), fill}, {{"mode", mode}});
    if (dice.OneIn(3)) x = graph.Add("Concat", {x, x}, {{"axis", dice.Between(0, std::ssize(shape) - 1)}});
    graph.Output(x).ExpectSameAsReference();
  });
}

// From 16 MiB on, the output is written past the caches, in whole lines.
void ExpectStreamed(const GraphCase& graph) {
  const Tensor want = graph.Run({.options = {.optimize = false}, .guarded = false})[0].tensor();
  ASSERT_GT(want.byte_size(), 16 << 20);
  int threads = 3;
  for (const Isa isa : AvailableIsas()) {
    const Way way{.options = {.isa = isa}, .threads = std::exchange(threads, 1)};
    EXPECT_TRUE(Identical(graph.Run(way)[0].tensor(), want)) << way.Describe();
  }
}

TEST(CpuPad, Streaming) {
  struct Case {
    DType dtype;
    Shape shape;
    Ints pads;
    const char* mode;
  };
  Dice dice(0);
  for (const Case& pad : {Case{DType::kUint8, {16'411, 1021}, {1, 2, 0, 3}, "reflect"},
                          Case{DType::kInt64, {9, 233'017}, {0, 700, 1, 5}, "constant"},
                          Case{DType::kInt32, {700, 2003, 3}, {1, 9, 0, 2, 1, 0}, "wrap"},
                          Case{DType::kInt64, {500'001, 3}, {2, 1, 0, 1}, "edge"}}) {
    SCOPED_TRACE(pad.mode);
    GraphCase graph;
    const ValueId x = graph.Input(Noise(pad.dtype, pad.shape, dice));
    ExpectStreamed(graph.Output(graph.Add("Pad", {x, graph.IntList(pad.pads)}, {{"mode", pad.mode}})));
  }
}

TEST(CpuResize, Streaming) {
  Dice dice(0);
  GraphCase graph;
  const ValueId x = graph.Input(dice.Floats({3, 40, 50}));
  ExpectStreamed(graph.Output(graph.Add("Resize", {x, kNoValue, kNoValue, graph.IntList({3, 1401, 1001})})));
}

TEST(CpuCopy, StreamingToAnUnalignedPlace) {
  Dice dice(0);
  for (const int64_t step : {1, -1, 2}) {
    GraphCase graph;
    const ValueId x = graph.Input(Noise(DType::kInt64, {2'100'001 * std::abs(step)}, dice));
    const ValueId part =
        graph.Add("Slice", {x, graph.IntList({step}), graph.IntList({step << 40}), kNoValue, graph.IntList({step})});
    const ValueId few = graph.Input(Noise(DType::kInt64, {3}, dice));
    ExpectStreamed(graph.Output(graph.Add("Concat", {few, part, few}, {{"axis", 0}})));
  }
}

}  // namespace
}  // namespace ortlite::testing
