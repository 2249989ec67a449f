// The CPU kernels of windows over planes, Fourier transforms, noise and ramps.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

// Every window holds some of the input.
struct RandomWindow {
  explicit RandomWindow(Dice& dice) {
    const int64_t rank = dice.Between(1, 3);
    Ints strides;
    Ints dilations;
    Ints pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(dice.Between(1, 3));
      strides.push_back(dice.Pick({1, 1, 2, 2, 3, 4}));
      dilations.push_back(dice.Pick({1, 1, 2}));
      for (const int64_t side : {axis, rank + axis}) pads[side] = dice.Between(0, kernel.back() - 1);
      const int64_t room = axis + 1 < rank ? dice.Between(1, 4) : dice.Pick({16, 65, 131, rank == 1 ? 4500 : 70});
      sizes.push_back((kernel.back() - 1) * dilations.back() + room);
      positions *= (room - 1 + pads[axis] + pads[rank + axis]) / strides.back() + 1;
    }
    attributes = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Ints sizes;
  Ints kernel;
  int64_t positions = 1;
  Attributes attributes;
};

TEST(CpuPool, PlanesWithIndicesAndNorms) {
  ForEachSeed(120, [](Dice& dice) {
    RandomWindow window(dice);
    Shape shape = {2, dice.Pick({1, 3})};
    shape.insert(shape.end(), window.sizes.begin(), window.sizes.end());
    const std::string type = dice.Pick({"MaxPool", "MaxPool", "AveragePool", "LpPool"});
    Tensor data = dice.Floats(shape, type == "LpPool" ? dice.Pick({1.0F, 1e30F}) : 3);
    if (type == "MaxPool") {
      for (float& value : data.values<float>()) value = value < -1 ? -kInfinity : std::round(value);
      window.attributes.emplace_back("storage_order", dice.Between(0, 1));
    } else {
      window.attributes.emplace_back(type == "LpPool" ? "p" : "count_include_pad",
                                     dice.Between(0, 1) + (type == "LpPool" ? 1 : 0));
    }
    window.attributes.emplace_back("kernel_shape", window.kernel);
    window.attributes.emplace_back("ceil_mode", dice.Between(0, 1));
    GraphCase graph;
    const int outputs = type == "MaxPool" && dice.OneIn(2) ? 2 : 1;
    for (const ValueId output : graph.AddMany(type, outputs, {graph.Input(Spoiled(data, dice))}, window.attributes))
      graph.Output(output);
    ExpectKernel(graph, type == "MaxPool" ? "max_pool" : (type == "LpPool" ? "lp_pool" : "average_pool"));
    ExpectNear(graph);
    if (dice.OneIn(10)) graph.ExpectSameOnAnyThreads();
  });
}

TEST(CpuCol2Im, RandomWindows) {
  ForEachSeed(50, [](Dice& dice) {
    const RandomWindow window(dice);
    GraphCase graph;
    const ValueId columns =
        graph.Input(Spoiled(dice.Floats({2, 2 * ElementCount(window.kernel), window.positions}), dice));
    graph.Output(
        graph.Add("Col2Im", {columns, graph.IntList(window.sizes), graph.IntList(window.kernel)}, window.attributes));
    ExpectKernel(graph, "col2im");
    ExpectNear(graph);
  });
}

void ExpectFourierKernel(const GraphCase& graph) {
#ifndef __wasm__
  ExpectKernel(graph, "fourier");
#endif
  ExpectNear(graph, 2e-7);
}

TEST(CpuFourier, AnyLengthAxisAndDirection) {
  ForEachSeed(80, [](Dice& dice) {
    const bool inverse = dice.OneIn(2);
    const bool one_sided = dice.OneIn(2);
    const int64_t length = dice.Pick({1, 2, 3, 8, 16, 20, 31, 45, 98, 400, 512});
    const int64_t parts = one_sided ? (inverse ? 2 : 1) : dice.Between(1, 2);
    GraphCase graph;
    const ValueId x =
        graph.Input(dice.Floats({dice.Pick({1, 5, 9}), dice.Between(1, length + 2), dice.Between(1, 2), parts}));
    graph.Output(graph.Add("DFT", {x, graph.IntList({length}), graph.IntList({1})},
                           {{"inverse", inverse ? 1 : 0}, {"onesided", one_sided ? 1 : 0}}));
    ExpectFourierKernel(graph);
  });
}

TEST(CpuFourier, FramesKeepTheirNansToThemselves) {
  ForEachSeed(12, [](Dice& dice) {
    const int64_t length = dice.Pick({20, 64});
    Tensor signal = dice.Floats({2, 700, 1});
    signal.values<float>()[dice.Between(0, 1399)] = kNan;
    GraphCase graph;
    const std::vector<ValueId> inputs = {graph.Input(signal), graph.IntList({dice.Between(5, 70)}),
                                         graph.Parameter(dice.Floats({length}))};
    // Whether a NaN reaches both parts of a frequency depends on the order of the sums.
    const ValueId spectrum = graph.Add("STFT", inputs);
    graph.Output(graph.Add("ReduceSum", {spectrum, graph.IntList({-1})}));
    ExpectNear(graph);
    graph.ExpectSameOnAnyThreads();
  });
}

// With a mean that cancels most of some numbers, their last bits in double decide the float.
TEST(CpuNoise, GivesTheNumbersOfTheReference) {
  for (const auto& [size, mean] : {std::pair<int64_t, double>{1, 0}, {259, 3}, {400'003, 0.5}}) {
    GraphCase graph;
    graph.Output(graph.Add("RandomNormal", {}, {{"shape", Ints{size}}, {"seed", 1.0}, {"mean", mean}, {"scale", 1.7}}));
    graph.Output(graph.Add("RandomUniform", {}, {{"shape", Ints{size % 9000}}, {"seed", 2.0}, {"low", -mean}}));
    ExpectKernel(graph, "random");
    ExpectNear(graph, 0);
  }
}

TEST(CpuRange, WrapsAsTheReference) {
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  OpCase("Range")
      .Input<int64_t>({}, {-kFar})
      .Input<int64_t>({}, {kFar})
      .Input<int64_t>({}, {kFar / 9001})
      .ExpectSameAsReference();
  OpCase("Range")
      .Input<int32_t>({}, {7})
      .Input<int32_t>({}, {-90'000})
      .Input<int32_t>({}, {-3})
      .ExpectSameAsReference();
}

}  // namespace
}  // namespace ortlite::testing
