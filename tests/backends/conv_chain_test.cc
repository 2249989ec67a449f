// Convolutions that work together with their neighbours where tensors are large for this machine's cache.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "core/system/platform.h"
#include "core/tensor/elements.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/kernel_names.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

TEST(ConvChainTest, ExpansionRunsInsideTheDepthwiseConv) {
  constexpr int64_t kChannels = 45;
  constexpr int64_t kWidth = 23;
  const int64_t height = ProcessorCaches().level2 / (16 * kChannels * kWidth) + 2;
  for (const std::string mode : {"constant", "reflect", "wrap"}) {
    for (const int64_t stride : {1, 2}) {
      GraphCase graph;
      ValueId y = graph.Add(
          "Conv", {graph.Input(Random({2, 7, height, kWidth})), graph.Parameter(Random({kChannels, 7, 1, 1}, 1)),
                   graph.Parameter(Random({kChannels}, 2))});
      y = graph.Add(stride == 1 ? "Relu" : "HardSwish", {y});
      y = graph.Add("Pad", {y, graph.IntList({0, 0, 2, 1, 0, 0, 2, 1}), graph.Scalar(0.5F)}, {{"mode", mode}});
      y = graph.Add("Conv", {y, graph.Parameter(Random({kChannels, 1, 5, 3}, 3))},
                    {{"group", kChannels}, {"strides", Ints{stride, stride}}});
      graph.Output(graph.Add("Tanh", {y}));
      EXPECT_TRUE(Runs(graph, "depthwise +pointwise"));
      graph.ExpectSameAsReference(5e-5);
    }
  }
}

// These are too wide for the cache, and have too few lines for eight threads.
TEST(ConvChainTest, AnExpansionGoesInSlicesAndPhases) {
  const int64_t wide = ProcessorCaches().level2 / (4 * 10 * 31) + 5;
  for (const auto& [channels, height, dilation] : {std::array<int64_t, 3>{wide, 12, 2}, {wide, 9, 1}, {wide, 11, 3}}) {
    GraphCase graph;
    ValueId y =
        graph.Add("Conv", {graph.Input(Random({1, 3, height, 31})), graph.Parameter(Random({channels, 3, 1, 1}, 1)),
                           graph.Parameter(Random({channels}, 2))});
    y = graph.Add("PRelu", {y, graph.Parameter(Random({channels, 1, 1}, 3))});
    y = graph.Add(
        "Conv", {y, graph.Parameter(Random({channels, 1, 5, 3}, 4)), graph.Parameter(Random({channels}, 5))},
        {{"group", channels}, {"dilations", Ints(2, dilation)}, {"pads", Ints{2 * dilation, 1, 2 * dilation, 2}}});
    graph.Output(graph.Add("Add", {y, graph.Input(Random({1, channels, height, 34 - 2 * dilation}, 6))}));
    EXPECT_TRUE(Runs(graph, "depthwise +pointwise"));
    graph.ExpectSameAsReference(5e-5);
    graph.ExpectSameOnAnyThreads();
  }
}

TEST(ConvChainTest, SmallImagesAreSharedFinely) {
  for (const int64_t groups : {1, 200}) {
    const int64_t channels = groups > 1 ? groups : 32;
    GraphCase graph;
    const ValueId x = graph.Input(Random({1, channels, groups > 1 ? 3 : 12, groups > 1 ? 60 : 12}));
    const ValueId y = graph.Add(
        "Conv",
        {x, graph.Parameter(Random({channels, channels / groups, 3, 3}, 1)), graph.Parameter(Random({channels}, 2))},
        {{"group", groups}, {"pads", Ints(4, 1)}});
    graph.Output(graph.Add("Tanh", {graph.Add("Add", {x, y})}));
    graph.ExpectSameOnAnyThreads();
  }
}

TEST(ConvChainTest, TheProducerGathersTheStatisticsOfALargeNorm) {
  constexpr int64_t kChannels = 37;
  constexpr int64_t kWidth = 101;
  const int64_t height = ProcessorCaches().level2 / (kChannels * kWidth) + 2;
  for (const auto& [op_type, size] : {std::pair{"Conv", 3}, {"Conv", 1}, {"ConvTranspose", 2}}) {
    const bool transposed = size == 2;
    GraphCase graph;
    const ValueId x = graph.Input(Random({2, 16, transposed ? height / 4 + 1 : height + 2, kWidth + 2}));
    const ValueId weights =
        graph.Constant(Random(transposed ? Shape{16, kChannels, 2, 2} : Shape{kChannels, 16, size, size}, 1));
    const ValueId bias = graph.Constant(Random({kChannels}, 2));
    const ValueId y = graph.Add(op_type, {x, weights, bias}, {{"strides", Ints(2, transposed ? 2 : 1)}});
    graph.Output(graph.Add("InstanceNormalization", {y, bias, bias}));
    EXPECT_TRUE(Runs(graph, "+statistics")) << op_type << size;
    const Value got = graph.Run({})[0];
    EXPECT_EQ(Mismatch(got, graph.Run({.options = {.optimize = false}, .threads = 2})[0], 1e-4), "");
    EXPECT_TRUE(Identical(got.tensor(), graph.Run({.threads = 3})[0].tensor()));
  }
}

TEST(ConvChainTest, ABatchNormRunsInsideTheConvAfterIt) {
  for (const int64_t kernel : {1, 3}) {
    for (const char* activation : {"Identity", "Relu", "LeakyRelu"}) {
      constexpr int64_t kChannels = 37;
      GraphCase graph;
      const auto by_channel = [&](int seed) { return graph.Parameter(Random({kChannels}, seed)); };
      const ValueId variance = graph.Add("Exp", {by_channel(4)});
      ValueId y = graph.Add("BatchNormalization", {graph.Input(Random({2, kChannels, 23, 26})), by_channel(1),
                                                   by_channel(2), by_channel(3), variance});
      y = graph.Add("Conv", {graph.Add(activation, {y}), graph.Parameter(Random({32, kChannels, kernel, kernel}, 5))},
                    {{"pads", Ints(4, kernel / 2)}});
      graph.Output(y);
      EXPECT_FALSE(Runs(graph, "elementwise")) << activation << kernel;
      graph.ExpectSameAsReference(5e-5);
    }
  }
}

TEST(ConvChainTest, DilatedDepthwiseLines) {
  for (const std::string mode : {"constant", "reflect"}) {
    for (const auto& [kernel, dilation, width] : {std::array<int64_t, 3>{3, 2, 15}, {5, 3, 47}, {7, 2, 500}}) {
      constexpr int64_t kChannels = 21;
      const int64_t reach = kernel / 2 * dilation;
      GraphCase graph;
      const ValueId x = graph.Add("Neg", {graph.Input(Random({2, kChannels, 9, width}))});
      ValueId y = graph.Add("Pad", {x, graph.IntList({0, 0, 2, reach - 1, 0, 0, 2, reach + 1})}, {{"mode", mode}});
      y = graph.Add("Conv", {y, graph.Parameter(Random({kChannels, 1, 3, kernel}, 1))},
                    {{"group", kChannels}, {"dilations", Ints{2, dilation}}});
      graph.Output(graph.Add("HardSwish", {graph.Add("Add", {y, x})})).ExpectSameAsReference();
    }
  }
}

TEST(ConvChainTest, DepthwiseLinesBeyondTheCache) {
  constexpr int64_t kChannels = 37;
  constexpr int64_t kWidth = 31;
  for (const int64_t stride : {1, 2}) {
    const int64_t height = ProcessorCaches().level2 / (4 * kChannels * (kWidth / stride - 2)) + 4;
    GraphCase graph;
    graph.Output(graph.Add(
        "Conv", {graph.Input(Random({1, kChannels, height, kWidth})), graph.Constant(Random({kChannels, 1, 2, 3}, 1))},
        {{"group", kChannels}, {"strides", Ints{1, stride}}}));
    graph.ExpectSameAsReference();
  }
}

}  // namespace
}  // namespace ortlite::testing
