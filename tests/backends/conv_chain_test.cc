// Convolutions that work together with their neighbours where tensors are large for this machine's cache.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>

#include "core/elements.h"
#include "core/platform.h"
#include "core/threads.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

bool Runs(const GraphCase& graph, std::string_view kernel) {
  const std::vector<std::string> names = graph.Kernels();
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return name.find(kernel) != std::string::npos; });
}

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
      EXPECT_TRUE(Runs(graph, "pointwise + depthwise"));
      graph.ExpectSameAsReference(5e-5);
    }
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
    EXPECT_TRUE(Runs(graph, "+ statistics")) << op_type << size;
    const Value got = graph.Run({})[0];
    EXPECT_EQ(Mismatch(got, graph.Run({.options = {.optimize = false}, .threads = 2})[0], 1e-4), "");
    EXPECT_TRUE(Identical(got.tensor(), graph.Run({.threads = 3})[0].tensor()));
  }
}

TEST(ThreadsTest, LoopsCoverEachItemOnceAndSurviveAnError) {
  constexpr int64_t kCostly = 1 << 20;
  const std::unique_ptr<Threads> threads = Threads::Create(3);
  EXPECT_THROW(threads->ParallelFor(9, kCostly, [](int64_t, int64_t, int) { Invalid("planted"); }), Error);
  threads->Enter([&] {
    for (int64_t items = 1; items < 300; ++items) {
      std::vector<std::atomic<int>> visits(items);
      threads->ParallelFor(items, kCostly, [&](int64_t begin, int64_t end, int) {
        for (int64_t item = begin; item < end; ++item) ++visits[item];
      });
      ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), items);
    }
  });
}

}  // namespace
}  // namespace ortlite::testing
