#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/toom_cook.h"
#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/kernel_names.h"
#include "tests/harness/panels.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Shares of the largest output.
constexpr double kDirectError = 3e-6;
constexpr double kWinogradError = 5e-5;

struct Layer {
  Shape input;
  int64_t outputs = 1;
  Ints kernel;
  Attributes attributes;
  int64_t groups = 1;
  bool transposed = false;
  bool as_panels = false;

  ValueId AddTo(GraphCase& graph, ValueId data, Dice& dice) const {
    Shape shape = transposed ? Shape{input[1], outputs / groups} : Shape{outputs, input[1] / groups};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    const int64_t fan_in = ElementCount(shape) / outputs;
    const float spread = 2 / std::sqrt(static_cast<float>(fan_in));
    const Tensor values = dice.Floats(shape, spread);
    const ValueId weights = as_panels ? graph.Constant(AsPanels(values, transposed ? 1 : 0)) : graph.Parameter(values);
    const ValueId bias = dice.OneIn(3) ? kNoValue : graph.Parameter(dice.Floats({outputs}));
    Attributes all = attributes;
    all.emplace_back("group", groups);
    return graph.Add(transposed ? "ConvTranspose" : "Conv", {data, weights, bias}, all);
  }

  GraphCase On(const Tensor& data) const {
    Dice dice(1);
    GraphCase graph;
    return graph.Output(AddTo(graph, graph.Input(data), dice));
  }
  GraphCase Alone() const { return On(Random(input)); }
};

Shape ByChannel(const Shape& shape) {
  Shape channels(shape.size() - 1, 1);
  channels[0] = shape[1];
  return channels;
}

ValueId AddActivation(GraphCase& graph, ValueId x, const Shape& shape, Dice& dice) {
  const std::string name = dice.Pick({"Identity", "Relu", "LeakyRelu", "Clip", "PRelu", "Tanh", "HardSwish"});
  if (name == "Clip") return graph.Add(name, {x, graph.Scalar(-0.25F), graph.Scalar(0.75F)});
  if (name == "PRelu") return graph.Add(name, {x, graph.Constant(dice.Floats(ByChannel(shape)))});
  return graph.Add(name, {x});
}

ValueId AddNorm(GraphCase& graph, ValueId x, int64_t channels, Dice& dice) {
  const std::vector<ValueId> inputs = {x, graph.Constant(dice.Floats({channels})),
                                       graph.Constant(dice.Floats({channels}))};
  if (dice.OneIn(2)) return graph.Add("InstanceNormalization", inputs, {{"epsilon", 0.1}});
  return graph.Add("GroupNormalization", inputs, {{"epsilon", 0.1}, {"num_groups", channels % 2 == 0 ? 2 : 1}});
}

// The layer amid a random choice of all that fuses with it. Its own input is at least as large as `layer.input`.
GraphCase Surrounded(const Layer& layer, Dice& dice) {
  GraphCase graph;
  const size_t rank = layer.input.size();
  ValueId x = graph.Input(dice.Floats(layer.input));
  if (dice.OneIn(3)) x = AddNorm(graph, x, layer.input[1], dice);
  if (dice.OneIn(2)) x = AddActivation(graph, x, layer.input, dice);
  for (int64_t count = dice.Pick({0, 1, 1, 2}); count > 0; --count) {
    Ints pads(2 * rank, 0);
    for (size_t index = 0; index < pads.size(); ++index) pads[index] = index % rank < 2 ? 0 : dice.Between(0, 2);
    const ValueId fill = dice.OneIn(2) ? kNoValue : graph.Scalar(0.5F);
    x = graph.Add("Pad", {x, graph.IntList(pads), fill},
                  {{"mode", dice.Pick({"constant", "reflect", "edge", "wrap"})}});
  }
  x = layer.AddTo(graph, x, dice);
  const Shape shape = GraphCase(graph).Output(x).Run({.options = {.conv = ConvAlgorithm::kDirect}})[0].tensor().shape();
  if (dice.OneIn(2)) x = graph.Add("Mul", {x, graph.Constant(dice.Floats(ByChannel(shape)))});
  if (dice.OneIn(2)) x = graph.Add("Add", {x, graph.Add("Neg", {graph.Input(dice.Floats(shape))})});
  x = AddActivation(graph, x, shape, dice);
  // A neighbour spreads the pixels of the output apart.
  if (dice.OneIn(3)) x = graph.Add("Concat", {graph.Input(dice.Floats(shape)), x}, {{"axis", 1}});
  return graph.Output(x);
}

Layer RandomLayer(Dice& dice, bool transposed) {
  const int64_t rank = dice.Pick({1, 1, 2, 2, 2, 3, 4});
  Layer layer{.groups = dice.Pick({1, 1, 1, 2, 3}), .transposed = transposed};
  int64_t inputs = rank > 2 ? dice.Pick({1, 3, 9}) : dice.Pick({1, 2, 3, 4, 8, 15, 17, 33});
  int64_t outputs = rank > 2 ? dice.Pick({1, 4, 9}) : dice.Pick({1, 2, 3, 4, 5, 16, 19, 70});
  if (dice.OneIn(5)) {
    layer.groups = rank > 2 ? 9 : dice.Pick({2, 7, 16, 37});
    inputs = outputs = 1;
  }
  layer.input = {dice.Pick({1, 1, 2, 3}), inputs * layer.groups};
  layer.outputs = outputs * layer.groups;
  const bool pointwise = dice.OneIn(5);
  Ints strides;
  Ints dilations;
  Ints pads(2 * rank);
  Ints extra;
  for (int64_t axis = 0; axis < rank; ++axis) {
    layer.kernel.push_back(pointwise ? 1 : dice.Between(1, 6 - rank));
    strides.push_back(rank > 3 ? dice.Pick({1, 1, 2}) : dice.Pick({1, 1, 2, 3}));
    dilations.push_back(rank > 3 ? 1 : dice.Pick({1, 1, 2, 3}));
    extra.push_back(dice.Between(0, strides.back() - 1));
    const int64_t reach = (layer.kernel.back() - 1) * dilations.back();
    const int64_t most = dice.OneIn(2) ? 0 : (transposed ? reach / 2 : reach + 1);
    pads[axis] = dice.Between(0, most);
    pads[rank + axis] = dice.Between(0, most);
    const int64_t least = transposed ? 1 : std::max<int64_t>(reach + 1 - pads[axis] - pads[rank + axis], 1);
    layer.input.push_back(least + dice.Between(0, 30 / rank / rank));
  }
  layer.attributes = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  if (transposed) layer.attributes.emplace_back("output_padding", extra);
  return layer;
}

void ExpectNear(const GraphCase& graph, double tolerance) { graph.Expect(graph.Run(AllWays()[0]), tolerance); }

TEST(CpuConv, RandomLayers) {
  ForEachSeed(120, [](Dice& dice) { ExpectNear(Surrounded(RandomLayer(dice, false), dice), 1e-4); });
}

TEST(CpuConv, RandomTransposedLayers) {
  ForEachSeed(80, [](Dice& dice) { ExpectNear(Surrounded(RandomLayer(dice, true), dice), 1e-4); });
}

TEST(CpuConv, EachDirectStyle) {
  const Attributes padded = {{"pads", Ints{1, 1, 1, 1}}};
  std::vector<std::pair<Layer, std::string>> layers = {
      {{{2, 37, 9, 7}, 37, {3, 3}, padded, 37}, "conv depthwise"},
      {{{1, 3, 17, 19}, 21, {7, 7}, padded}, "conv shallow"},
      {{{1, 9, 6, 7}, 7, {3, 3}, padded}, "conv direct"},
      {{{1, 70, 9, 7}, 6, {3, 3}, padded, 2}, "conv narrow"},
      {{{1, 36, 9, 7}, 36, {3, 3}, padded, 9}, "conv small_groups"},
      {{{1, 19, 9, 7}, 38, {3, 3}, padded, 19}, "conv small_groups"},
      {{{1, 20, 5, 5}, 20, {2, 2}, {{"strides", Ints{2, 2}}}, 1, true}, "conv_transpose direct"}};
  for (const int64_t outputs : {1, 2, 3, 4})
    layers.push_back({{{2, 35, 9, 7}, outputs, {3, 3}, padded}, "conv narrow"});
  for (const auto& [layer, kernel] : layers) {
    SCOPED_TRACE(kernel);
    EXPECT_TRUE(Runs(layer.Alone(), kernel));
    layer.Alone().ExpectSameAsReference(kDirectError);
  }
}

TEST(CpuConv, ShallowLayersReadAnyLayout) {
  Dice dice(0);
  for (const Ints& order : {Ints{0, 1, 2, 3}, Ints{0, 3, 1, 2}, Ints{0, 1, 3, 2}, Ints{3, 2, 1, 0}}) {
    for (const int64_t outputs : {16, 23, 45, 64, 71}) {
      const Shape input = {2, dice.Pick({1, 3, 7}), dice.Between(9, 14), dice.Between(9, 30)};
      Shape stored(4);
      for (size_t axis = 0; axis < 4; ++axis) stored[order[axis]] = input[axis];
      const Attributes attributes = {{"strides", Ints{1, dice.Between(1, 2)}},
                                     {"dilations", Ints{dice.Between(1, 2), 1}},
                                     {"pads", Ints{1, dice.Between(0, 2), 2, 1}}};
      GraphCase graph;
      const ValueId data = graph.Add("Transpose", {graph.Input(dice.Floats(stored))}, {{"perm", order}});
      graph.Output(Layer{input, outputs, {3, dice.Between(1, 4)}, attributes}.AddTo(graph, data, dice));
      EXPECT_TRUE(Runs(graph, "conv shallow"));
      graph.ExpectSameAsReference(kDirectError);
    }
  }
}

TEST(CpuConv, PlanarLayers) {
  int planar = 0;
  int count = 0;
  ForEachSeed(100, [&](Dice& dice) {
    const bool transposed = dice.OneIn(3);
    Layer layer = RandomLayer(dice, transposed);
    while (layer.kernel.size() > 2) layer = RandomLayer(dice, transposed);
    layer.groups = dice.Pick({1, 1, 2, 3, 7});
    layer.input[0] = dice.Between(1, 2);
    layer.input[1] = layer.groups * dice.Between(1, std::max<int64_t>(4 / layer.groups, 1));
    layer.outputs = layer.groups * dice.Between(1, std::max<int64_t>(4 / layer.groups, 1));
    if (layer.kernel.size() == 2 && dice.OneIn(8)) layer.input[2] += 35;
    layer.input.back() += layer.kernel.size() == 1 ? dice.Pick({100, 3200}) : 100;
    const GraphCase graph = Surrounded(layer, dice);
    planar += Runs(graph, "planar") ? 1 : 0;
    ++count;
    graph.ExpectSameAsReference(kWinogradError);
  });
  EXPECT_GT(planar, count / 2);  // Not those with a prologue.
}

TEST(CpuConv, FramesAreAddedWhereTheyOverlap) {
  ForEachSeed(20, [](Dice& dice) {
    const int64_t stride = dice.Pick({16, 21, 160});
    const Layer layer{{dice.Between(1, 2), dice.Pick({5, 34}), dice.Pick({2, 9, 30})},
                      dice.Between(1, 3),
                      {dice.Between(stride / 2, 4 * stride)},
                      {{"strides", Ints{stride}},
                       {"pads", Ints{dice.Between(0, stride / 2), dice.Between(0, 3)}},
                       {"output_padding", Ints{dice.Between(0, stride - 1)}}},
                      1,
                      true};
    EXPECT_TRUE(Runs(layer.Alone(), "overlap_add"));
    layer.Alone().ExpectSameAsReference(kDirectError);
    Surrounded(layer, dice).ExpectSameAsReference(kWinogradError);
  });
}

TEST(CpuConv, PlanarLayersKeepNanInItsWindowAndTheirBitsOnAnyThreads) {
  const std::vector<Layer> layers = {{{1, 3, 70, 90}, 3, {5, 5}, {{"pads", Ints{2, 2, 2, 2}}}, 3},
                                     {{1, 5, 9, 50}, 5, {7, 7}, {{"strides", Ints{4, 4}}}, 5, true},
                                     {{1, 9, 150}, 1, {100}, {{"strides", Ints{40}}}, 1, true}};
  for (const Layer& layer : layers) {
    Tensor data = Random(layer.input);
    layer.On(data).ExpectSameOnAnyThreads();
    data.values<float>()[data.size() / 3] = kNan;
    EXPECT_TRUE(Runs(layer.On(data), layer.kernel.size() == 2 ? "planar" : "overlap_add"));
    layer.On(data).ExpectSameAsReference(kDirectError);
  }
}

TEST(CpuConv, SmallGroups) {
  ForEachSeed(100, [](Dice& dice) {
    Layer layer = RandomLayer(dice, dice.OneIn(3));
    layer.groups = layer.kernel.size() > 2 ? 3 : dice.Pick({2, 3, 4, 9});
    layer.input[1] = layer.outputs = layer.groups * (layer.kernel.size() > 2 ? 2 : dice.Pick({2, 4, 8, 16}));
    if (layer.kernel.size() <= 2 && dice.OneIn(2)) {
      layer.input[1] = layer.groups * dice.Pick({1, 1, 2, 3, 5, 8});
      layer.outputs = layer.groups * dice.Pick({1, 2, 2, 3, 7, 8});
    }
    ExpectNear(Surrounded(layer, dice), 1e-4);
  });
}

TEST(CpuConv, NonFiniteValuesStayInTheirGroup) {
  for (const auto& [groups, outputs] : {std::pair{20, 40}, {10, 40}, {5, 40}, {8, 40}, {40, 80}, {20, 20}}) {
    const Layer layer{{1, 40, 13}, outputs, {3}, {}, groups};
    Tensor data = Random(layer.input);
    const std::span<float> values = data.values<float>();
    values[5 * 13 + 3] = kNan;
    values[38 * 13 + 12] = kInfinity;
    layer.On(data).ExpectSameAsReference(kDirectError);
  }
}

TEST(CpuConv, DepthwiseAlongLines) {
  ForEachSeed(40, [](Dice& dice) {
    const int64_t channels = dice.Pick({3, 16, 37});
    const Ints kernel = {dice.Between(1, 2), dice.Pick({3, 5, 7})};
    const Attributes attributes = {{"strides", Ints{1, dice.Between(1, 2)}},
                                   {"pads", Ints{1, dice.Between(0, 3), 0, dice.Between(0, 3)}}};
    const Shape input = {1, channels, 2, dice.Pick({7, 13, 20, 475})};
    ExpectNear(Surrounded({input, channels, kernel, attributes, channels, dice.OneIn(5)}, dice), 1e-5);
  });
}

TEST(CpuConv, DepthwiseLinesInPairs) {
  ForEachSeed(40, [](Dice& dice) {
    const int64_t channels = dice.Pick({5, 16, 37});
    const Ints kernel = {dice.Between(2, 5), dice.Pick({3, 5, 7})};
    const Ints dilations = {dice.Pick({1, 1, 2, 3}), dice.Pick({1, 1, 2})};
    const int64_t reach = (kernel[0] - 1) * dilations[0];
    const Attributes attributes = {{"dilations", dilations}, {"pads", Ints{reach / 2, 3, reach - reach / 2, 2}}};
    const Shape input = {dice.Between(1, 2), channels, dice.Between(3, 9), dice.Pick({13, 30})};
    ExpectNear(Surrounded({input, channels, kernel, attributes, channels, dice.OneIn(5)}, dice), 1e-5);
  });
}

TEST(CpuConv, DepthwiseWindowsOfEveryWidth) {
  Dice dice(0);
  for (const int64_t width : {2, 4, 6, 8, 9, 10, 11, 12, 13, 14, 31}) {
    for (const int64_t stride : {1, 2}) {
      const int64_t channels = dice.Pick({3, 16, 37});
      const Attributes attributes = {{"strides", Ints{1, stride}}, {"pads", Ints{1, width / 2, 0, width / 3}}};
      const Layer layer{{1, channels, 2, dice.Pick({24, 39})}, channels, {2, width}, attributes, channels};
      ExpectNear(Surrounded(layer, dice), 1e-5);
    }
  }
}

TEST(CpuConv, NarrowAlongLines) {
  ForEachSeed(40, [](Dice& dice) {
    const Ints kernel = {dice.Between(1, 3), dice.Pick({3, 5, 7, 9})};
    const Attributes attributes = {{"strides", Ints{dice.Between(1, 2), 1}},
                                   {"pads", Ints{1, dice.Between(0, 4), 0, dice.Between(0, 4)}}};
    const Shape input = {dice.Between(1, 2), dice.Pick({48, 53}), 3, dice.Pick({12, 13, 22, 37, 241})};
    const Layer layer{input, dice.Between(1, 4), kernel, attributes, 1, dice.OneIn(5)};
    ExpectNear(Surrounded(layer, dice), 2e-5);
  });
}

// The panels suit the best instruction set. The others, and all layers that cannot use panels, restore the original.
TEST(CpuConv, WeightsHeldAsPanels) {
  ForEachSeed(60, [](Dice& dice) {
    Layer layer = RandomLayer(dice, dice.OneIn(2));
    layer.as_panels = true;
    ExpectNear(Surrounded(layer, dice), 1e-4);
  });
}

// They are cut along the channels, along the taps, and along both; the epilogue must run once.
TEST(CpuConv, DeepSums) {
  const Attributes strided = {{"strides", Ints{2}}};
  const std::vector<Layer> layers = {
      {{1, 1801, 13}, 19, {1}}, {{1, 101, 45}, 19, {19}, strided}, {{1, 901, 9}, 7, {3}, strided}};
  ForEachSeed(4, [&](Dice& dice) {
    for (const Layer& layer : layers) ExpectNear(Surrounded(layer, dice), 2e-5);
  });
}

// One line through G, B^T and A^T must be the plain correlation.
void CheckTransform(const cpu::Routines& simd, int points, int outputs, bool at_the_edges) {
  constexpr int64_t kChannels = 19;
  constexpr int64_t kPitch = 2 * cpu::kMostLanes;
  const int taps = points - outputs + 1;
  const Tensor data = Random({points, kPitch}, points);
  const Tensor filter = Random({taps}, outputs);
  const float* input = data.values<float>().data();
  std::vector<float> products(points * kPitch, 0);
  std::vector<float> results(outputs * kPitch, 0);
  if (at_the_edges) {
    const int64_t line = 0;
    Ints offsets;
    for (int point = 0; point < points; ++point) offsets.push_back(point * kPitch);
    const std::vector<float> gains(kPitch, 2);
    const float energy = simd.input_transforms[points].gather(
        {.data = input, .line_offsets = &line, .point_offsets = offsets.data(), .gains = gains.data()},
        {products.data(), 0, kPitch}, 1, kChannels);
    double squares = 0;
    for (const int64_t offset : offsets)
      squares = std::inner_product(input + offset, input + offset + kChannels, input + offset, squares);
    EXPECT_NEAR(energy, 2 * squares, 1e-5 * squares);
  } else {
    simd.input_transforms[points].apply({input, 0, kPitch}, {products.data(), 0, kPitch}, 1, kChannels);
  }
  for (int point = 0; point < points; ++point) {
    const cpu::ToomCook::Row row = cpu::ToomCook(points).FilterRow(point, taps);
    const double weight = std::inner_product(row.begin(), row.begin() + taps, filter.values<float>().begin(), 0.0);
    for (int64_t channel = 0; channel < kPitch; ++channel)
      products[point * kPitch + channel] *= static_cast<float>(weight);
  }
  const cpu::OutputTransform& back = simd.output_transforms[points][outputs];
  const cpu::TileTarget target{{results.data(), 0, kPitch}, {}, outputs};
  if (at_the_edges) {
    EXPECT_TRUE(back.scatter({products.data(), 0, kPitch}, target, 1, kChannels));
  } else {
    back.apply({products.data(), 0, kPitch}, target.output, 1, kChannels);
  }
  for (int output = 0; output < outputs; ++output) {
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      double sum = 0;
      for (int tap = 0; tap < taps; ++tap)
        sum += filter.values<float>()[tap] * input[(output + tap) * kPitch + channel];
      ASSERT_NEAR(results[output * kPitch + channel], sum, 1e-5) << "output " << output << ", channel " << channel;
    }
  }
  for (int point = 0; point < points && at_the_edges; ++point) {
    std::vector<float> spoiled = products;
    spoiled[point * kPitch + kChannels - 1] = kInfinity;
    EXPECT_FALSE(back.scatter({spoiled.data(), 0, kPitch}, target, 1, kChannels)) << "point " << point;
  }
}

TEST(CpuWinograd, EveryTransform) {
  for (const Isa isa : AvailableIsas()) {
    const cpu::Routines& simd = cpu::RoutinesFor(isa);
    for (int points = cpu::ToomCook::kFewestPoints; points <= cpu::kMostPoints; ++points) {
      for (int outputs = std::max(2, points - cpu::kMostTaps + 1); outputs < points; ++outputs) {
        SCOPED_TRACE(fmt::format("{} points, {} outputs, {}", points, outputs, Name(isa)));
        ASSERT_NE(simd.output_transforms[points][outputs].apply, nullptr);
        CheckTransform(simd, points, outputs, false);
        CheckTransform(simd, points, outputs, true);
      }
    }
  }
}

std::vector<Layer> WinogradLayers() {
  return {{{2, 67, 131}, 61, {3}, {{"pads", Ints{1, 1}}}},
          {{1, 64, 203}, 48, {7}, {{"pads", Ints{9, 2}}, {"dilations", Ints{3}}}},
          {{1, 51, 150}, 47, {11}},
          {{1, 61, 24, 11}, 64, {3, 1}, {{"pads", Ints{2, 0, 2, 1}}, {"dilations", Ints{2, 1}}}},
          {{2, 35, 17, 19}, 45, {3, 3}, {{"pads", Ints{1, 1, 1, 1}}}},
          {{2, 16, 29, 71}, 16, {3, 3}, {{"pads", Ints{1, 1, 1, 1}}}},
          {{1, 19, 37, 33}, 27, {3, 3}, {{"pads", Ints{2, 0, 2, 1}}, {"dilations", Ints{2, 1}}}},
          {{1, 32, 23, 21}, 32, {3, 3}, {{"pads", Ints{2, 3, 2, 0}}, {"dilations", Ints{2, 3}}}},
          {{1, 24, 21, 22}, 31, {7, 5}, {{"pads", Ints{0, 2, 3, 2}}}},
          {{1, 48, 9, 50}, 48, {3, 5}, {{"strides", Ints{2, 1}}}},
          {{1, 40, 33, 30}, 48, {7, 7}, {{"strides", Ints{2, 2}}, {"pads", Ints{3, 3, 2, 3}}}},
          {{1, 29, 7, 9, 11}, 32, {3, 3, 3}, {{"pads", Ints{1, 1, 1, 1, 1, 1}}}},
          {{1, 32, 15, 14}, 32, {6, 6}, {{"strides", Ints{2, 2}}, {"pads", Ints{2, 2, 1, 1}}}, 1, true}};
}

// The reference kernel sums in float64.
TEST(CpuWinograd, ErrorAgainstFloat64) {
  for (const Layer& layer : WinogradLayers()) {
    SCOPED_TRACE(ToString(layer.input));
    EXPECT_TRUE(Runs(layer.Alone(), "winograd"));
    layer.Alone().ExpectSameAsReference(kWinogradError);
  }
}

TEST(CpuWinograd, AmidWhatFuses) {
  ForEachSeed(2, [](Dice& dice) {
    for (const Layer& layer : WinogradLayers()) {
      SCOPED_TRACE(ToString(layer.input));
      ExpectNear(Surrounded(layer, dice), 2e-4);
    }
  });
}

// Too large to be transformed whole: with few tiles, in pieces, by phase, and in one to three dimensions.
TEST(CpuWinograd, StreamsLargeFilters) {
  const std::vector<Layer> layers = {{{1, 203, 12, 12}, 197, {3, 3}, {{"pads", Ints{1, 1, 1, 1}}}},
                                     {{1, 451, 90}, 333, {7}},
                                     {{1, 131, 18, 18}, 140, {7, 6}},
                                     {{1, 150, 11, 11}, 141, {6, 6}, {{"strides", Ints{2, 2}}}, 1, true},
                                     {{1, 93, 8, 8, 8}, 101, {3, 3, 3}, {{"pads", Ints{1, 1, 1, 1, 1, 1}}}}};
  Dice dice(0);
  for (Layer layer : layers) {
    SCOPED_TRACE(ToString(layer.input));
    layer.as_panels = true;
    Tensor data = Random(layer.input);
    data.values<float>()[dice.Between(0, data.size() - 1)] = kNan;
    const GraphCase graph = layer.On(data);
    EXPECT_TRUE(Runs(graph, "streamed"));
    const Value direct = graph.Run({.options = {.conv = ConvAlgorithm::kDirect}})[0];
    for (const Isa isa : AvailableIsas()) {
      EXPECT_EQ(Mismatch(graph.Run({.options = {.isa = isa}})[0], direct, kWinogradError, 4), "") << Name(isa);
    }
    layer.Alone().ExpectSameOnAnyThreads();
  }
}

TEST(CpuWinograd, AgreesInLowMemoryMode) {
  for (Layer layer : WinogradLayers()) {
    SCOPED_TRACE(ToString(layer.input));
    layer.as_panels = true;
    const GraphCase graph = layer.Alone();
    const Value low = graph.Run({.options = {.memory = MemoryMode::kLow}, .threads = 2})[0];
    EXPECT_EQ(Mismatch(low, graph.Run(AllWays()[0])[0], kWinogradError, 4), "");
  }
}

TEST(CpuWinograd, KeepsNanAndInfinityInTheirWindows) {
  Dice dice(0);
  for (const Layer& layer : WinogradLayers()) {
    SCOPED_TRACE(ToString(layer.input));
    Tensor data = Random(layer.input);
    for (const float special : {kNan, kInfinity, -kInfinity}) {
      data.values<float>()[dice.Between(0, data.size() - 1)] = special;
    }
    data.values<float>().back() = kInfinity;
    layer.On(data).ExpectSameAsReference(kWinogradError);
  }
}

// Multiplies a random box of the pixels, in one channel or in all.
void ScaleBox(Tensor& data, float factor, Dice& dice) {
  const Shape& shape = data.shape();
  Ints begin(shape.size(), 0);
  Ints end = shape;
  for (size_t axis = factor > 1 && dice.OneIn(2) ? 1 : 2; axis < shape.size(); ++axis) {
    begin[axis] = dice.Between(0, shape[axis] - 1);
    end[axis] = begin[axis] + (axis == 1 || (factor > 1 && dice.OneIn(2)) ? 1 : shape[axis] / 2);
  }
  Ints index(shape.size(), 0);
  for (float& value : data.values<float>()) {
    bool inside = true;
    for (size_t axis = 1; axis < shape.size(); ++axis) inside &= index[axis] >= begin[axis] && index[axis] < end[axis];
    if (inside) value *= factor;
    NextIndex(index, shape);
  }
}

// Beside the root of the sum of squares in its window, which for a window of zeros leaves no error at all.
TEST(CpuWinograd, ErrorIsSmallBesideTheWindow) {
  std::vector<Layer> layers = WinogradLayers();
  layers.push_back({{1, 203, 12, 12}, 197, {3, 3}, {{"pads", Ints{1, 1, 1, 1}}}});
  ForEachSeed(2, [&](Dice& dice) {
    for (const Layer& layer : layers) {
      SCOPED_TRACE(ToString(layer.input));
      Tensor data = dice.Floats(layer.input, dice.Pick({1.0F, 1.0F, 1.0F, 1e-20F}));
      ScaleBox(data, dice.Pick({0.0F, 1e-5F}), dice);
      ScaleBox(data, dice.Pick({30.0F, 300.0F, 1e4F, 1e25F}), dice);
      Shape shape = layer.transposed ? Shape{layer.input[1], layer.outputs} : Shape{layer.outputs, layer.input[1]};
      shape.insert(shape.end(), layer.kernel.begin(), layer.kernel.end());
      const std::string type = layer.transposed ? "ConvTranspose" : "Conv";
      const std::string prologue = dice.Pick({"Identity", "Relu"});

      GraphCase graph;
      const ValueId x = graph.Add(prologue, {graph.Input(data)});
      graph.Output(graph.Add(type, {x, graph.Constant(dice.Floats(shape))}, layer.attributes));
      ASSERT_TRUE(Runs(graph, "winograd"));
      const std::vector<double> wanted = Widen<double>(graph.Run(AllWays()[0])[0].tensor());

      GraphCase squares;
      const ValueId wide =
          squares.Add("Cast", {squares.Add(prologue, {squares.Input(data)})}, {{"to", DType::kFloat64}});
      shape[layer.transposed ? 1 : 0] = 1;
      const ValueId box =
          squares.Constant(Numbers(DType::kFloat64, shape, std::vector<double>(ElementCount(shape), 1)));
      squares.Output(squares.Add(type, {squares.Add("Mul", {wide, wide}), box}, layer.attributes));
      const std::vector<double> energies = Widen<double>(squares.Run(AllWays()[0])[0].tensor());

      const size_t pixels = energies.size() / layer.input[0];
      for (const Isa isa : AvailableIsas()) {
        const std::vector<double> got = Widen<double>(graph.Run({.options = {.isa = isa}})[0].tensor());
        for (size_t at = 0; at < got.size(); ++at) {
          const double energy = energies[at / pixels / layer.outputs * pixels + at % pixels];
          if (std::abs(got[at] - wanted[at]) <= 3e-4 * std::sqrt(energy)) continue;
          FAIL() << Name(isa) << " gives " << got[at] << " for " << wanted[at] << " at " << at;
        }
      }
      graph.ExpectSameOnAnyThreads();
    }
  });
}

TEST(CpuWinograd, IsLeftOutWhereSumsMayBeExact) {
  const auto winograd_layers = [](FunctionRef<float(float)> weigh, std::string_view reader) {
    GraphCase graph;
    ValueId x = graph.Input(Random({1, 32, 24, 24}));
    for (int layer = 0; layer < 3; ++layer) {
      Tensor weights = Random({32, 32, 3, 3}, layer);
      for (float& weight : weights.values<float>()) weight = weigh(weight);
      x = graph.Add("Relu", {graph.Add("Conv", {x, graph.Constant(weights)})});
    }
    return std::ranges::count_if(graph.Output(graph.Add(reader, {x})).Kernels(),
                                 [](const std::string& name) { return name.find("winograd") != std::string::npos; });
  };
  const auto ordinary = [](float weight) { return weight; };
  EXPECT_EQ(winograd_layers(ordinary, "Tanh"), 3);
  EXPECT_EQ(winograd_layers(ordinary, "Floor"), 2);
  EXPECT_EQ(winograd_layers(ordinary, "ArgMax"), 2);
  EXPECT_EQ(winograd_layers([](float weight) { return std::rint(weight * 127) * 0.0123F; }, "Tanh"), 3);
  EXPECT_EQ(winograd_layers([](float weight) { return std::rint(weight * 1000); }, "Tanh"), 0);
  EXPECT_EQ(winograd_layers([](float weight) { return std::rint(weight * 3) / 9; }, "Tanh"), 0);
  EXPECT_EQ(winograd_layers([](float weight) { return std::abs(weight); }, "Tanh"), 0);
  EXPECT_EQ(winograd_layers([](float weight) { return std::abs(weight) < 0.5F ? 0 : weight; }, "Tanh"), 0);
}

TEST(CpuWinograd, CanBeTurnedOff) {
  std::vector<StepProfile> steps;
  const GraphCase graph = WinogradLayers()[3].Alone();
  const Value direct = graph.Run({.options = {.conv = ConvAlgorithm::kDirect}}, &steps)[0];
  for (const StepProfile& step : steps) EXPECT_EQ(step.kernel.find("winograd"), std::string::npos);
  EXPECT_EQ(Mismatch(direct, graph.Run(AllWays()[0])[0], 1e-5), "");
}

TEST(CpuConv, SameBitsOnAnyNumberOfThreads) {
  std::vector<Layer> layers = WinogradLayers();
  layers.push_back({{1, 256, 7, 7}, 250, {3, 3}});
  layers.push_back({{1, 300, 5, 5}, 333, {1, 1}});
  layers.push_back({{1, 3, 61, 67}, 21, {5, 5}});
  layers.push_back({{1, 35, 41, 37}, 3, {3, 3}});
  layers.push_back({{1, 43, 41, 37}, 43, {3, 3}, {}, 43});
  layers.push_back({{1, 44, 41, 37}, 44, {3, 3}, {}, 11});
  layers.push_back({{1, 22, 41, 37}, 33, {3, 3}, {}, 11});
  ForEachSeed(2, [&](Dice& dice) {
    for (const Layer& layer : layers) Surrounded(layer, dice).ExpectSameOnAnyThreads();
  });
}

}  // namespace
}  // namespace ortlite::testing
