// What surrounds the kernels: replay, errors in data, falling back, staging, and tensors past 2^31 elements.
#include <algorithm>
#include <cstdlib>
#include <thread>

#include "core/tensor/convert.h"
#include "ops/registry.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"
#include "tests/cuda/cuda_case.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

// Relu(Asinh(Neg(Gather(table, indices)))), in which Asinh falls back to the CPU between two stretches on the device.
class Lookup {
 public:
  explicit Lookup(ModelOptions options) {
    options.on_warning = [this](std::string_view text) { warnings.emplace_back(text); };
    Configure(context_, options);
    Graph graph;
    graph.inputs = {graph.AddValue("indices")};
    std::vector<ValueId> values = {graph.AddValue("table", Random({10, 300})), graph.inputs[0]};
    for (const char* op_type : {"Gather", "Neg", "Asinh", "Relu"}) {
      const ValueId output = graph.AddValue("");
      graph.nodes.push_back(
          MakeNode(graph, fmt::format("the {}", op_type), {"", op_type, kNewestOpset}, values, {output}));
      values = {output};
    }
    graph.outputs = values;
    program_ = std::make_unique<Program>(std::move(graph), context_);
  }

  Value Run(Executor& executor, const Tensor& indices) const { return executor.Run(*program_, {indices})[0]; }

  std::vector<std::string> warnings;

 private:
  PlanningContext context_;
  std::unique_ptr<Program> program_;
};

void ExpectRepeatedRunsRight(const Lookup& lookup, int seed) {
  const Lookup reference(ModelOptions{});  // Its Asinh is the very kernel that CUDA falls back to.
  Executor executor(1, 0);
  Executor host(1, 0);
  // A shape is recorded as it comes again, and the arena grows under the recordings.
  for (const int64_t count : {3, 3, 3, 2, 3, 2, 50, 3, 3, 50, 2, 50}) {
    const Tensor indices = Random({count}, ++seed, DType::kInt64);
    ASSERT_EQ(Mismatch(lookup.Run(executor, indices), reference.Run(host, indices), 0), "") << count;
  }
}

TEST(CudaSession, ReplaysAndTellsOnceWhatFellBack) {
  const Lookup lookup({.device = Device::kCuda});
  ExpectRepeatedRunsRight(lookup, 0);
  EXPECT_EQ(lookup.warnings, std::vector<std::string>{
                                 "CUDA has no kernel for these Asinh nodes, so they run on the CPU: \"the Asinh\""});
}

TEST(CudaSession, SessionsShareAModelBetweenThreads) {
  const Lookup lookup({.device = Device::kCuda});
  const std::jthread first(ExpectRepeatedRunsRight, std::cref(lookup), 100);
  const std::jthread second(ExpectRepeatedRunsRight, std::cref(lookup), 200);
}

TEST(CudaSession, ABadIndexNamesItsNodeAndHarmsNoLaterRun) {
  const Lookup lookup({.device = Device::kCuda});
  Executor executor(1, 0);
  const Value first = lookup.Run(executor, IntsTensor({1, 2}));
  for (int run = 0; run < 2; ++run) {
    try {
      lookup.Run(executor, IntsTensor({1, -11}));
      FAIL() << "no error";
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "node \"the Gather\" (Gather): index -11 is out of range for axis 0 of size 10");
    }
    EXPECT_EQ(Mismatch(lookup.Run(executor, IntsTensor({1, 2})), first, 0), "");
  }
}

TEST(CudaSession, BadDataRunsNoCustomOperatorTwice) {
  int calls = 0;
  const CustomOperator count{
      .name = "Count",
      .infer = [](const CustomNode&, std::span<const Tensor> inputs) { return std::vector{TypeOf(inputs[0])}; },
      .compute =
          [&](const CustomNode&, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
            ++calls;
            if (inputs[0].values<int64_t>()[0] < 0) Invalid("a negative index");
            outputs[0] = inputs[0];
          }};
  ModelCase model;
  const std::string indices = model.Add("Count", {model.Input("indices")});
  const std::string rows = model.Add("Gather", {model.Constant(Random({10, 6})), indices});
  const std::string columns = model.Add("Gather", {rows, indices}, {{"axis", 1}});
  model.Output(columns);
  Session session(model.Load({.device = Device::kCuda, .operators = {count}, .on_warning = [](std::string_view) {}}));

  // The later runs replay a recording, and each Gather is named in turn.
  const std::vector<std::pair<int64_t, std::string>> failures = {
      {10, rows}, {7, columns}, {-1, indices}, {10, rows}, {7, columns}};
  for (const auto& failure : failures) {
    calls = 0;
    ExpectThrows([&] { session.Run({IntsTensor({failure.first})}); }, Quoted(failure.second));
    EXPECT_EQ(calls, 1);
  }
}

TEST(CudaSession, DivisionByZeroIsAnError) {
  GraphCase graph;
  graph.Output(graph.Add("Div", {graph.Input(IntsTensor({7, 8})), graph.Input(IntsTensor({1, 0}))}));
  EXPECT_EQ(ErrorOf(graph, OnCuda()), "node \"node0\" (Div): integer division by zero: 8 / 0");
}

TEST(CudaSession, FallingBackCanBeRefused) {
  for (const std::string op_type : {"Asinh", "Unique"}) {
    GraphCase graph;
    graph.Output(graph.Add(op_type, {graph.Input(Random({4}))}));
    EXPECT_TRUE(ErrorOf(graph, OnCuda()).starts_with("node \"node0\" (" + op_type + "): CUDA has no kernel"));
  }
}

TEST(CudaSession, ShapeArithmeticStaysOnTheHost) {
  GraphCase graph;
  const ValueId x = graph.Input(Random({4, 6}));
  const ValueId size = graph.Add("ReduceProd", {graph.Add("Shape", {x})});
  graph.Output(graph.Add("Exp", {graph.Add("Reshape", {x, graph.Add("Mod", {size, graph.IntList({100})})})}));
  ExpectOnCuda(graph, "upload; cuda elementwise float32; download;");
}

TEST(CudaSession, AProductBetweenDequantizationsStaysOnTheDevice) {
  GraphCase graph;
  const ValueId data = graph.Add("DequantizeLinear", {graph.Input(Random({4, 8}, 0, DType::kUint8)), graph.Scalar(2)});
  const ValueId weights =
      graph.Add("DequantizeLinear", {graph.Constant(Random({8, 4}, 1, DType::kInt8)), graph.Scalar(2)});
  graph.Output(graph.Add("MatMul", {data, weights}));
  std::vector<StepProfile> steps;
  const Value result =
      graph.Run({.options = {.device = Device::kCuda, .on_warning = [](std::string_view) {}}}, &steps)[0];
  EXPECT_EQ(Mismatch(result, graph.Run(AllWays()[0])[0], 0), "");
  EXPECT_TRUE(std::ranges::any_of(
      steps, [](const StepProfile& step) { return step.flops > 0 && step.kernel.starts_with("cuda"); }));
}

TEST(CudaSession, ContradictoryOptionsAreErrors) {
  const GraphCase graph;
  EXPECT_NE(ErrorOf(graph, {.options = {.device = Device::kCuda, .optimize = false}}), "");
  EXPECT_NE(ErrorOf(graph, {.options = {.precision = Precision::kTf32}}), "");
}

TEST(CudaSession, TooLittleMemoryIsAnError) {
  GraphCase graph;
  const ValueId sum = graph.Add("Add", {graph.Input(Random({1 << 19, 1})), graph.Input(Random({1 << 19}))});
  graph.Output(graph.Add("ReduceMax", {sum}));
  EXPECT_NE(ErrorOf(graph, OnCuda()).find("of the GPU's memory"), std::string::npos);
  ExpectOnCuda("Neg", {Random({5})}, {}, "elementwise");
}

TEST(CudaSession, ATensorLargerThanTheStagingPassesInTurns) {
  Tensor data(DType::kComplex128, {(33 << 16) + 1});
  for (int64_t index = 0; index < data.size(); index += 1000) static_cast<int64_t*>(data.data())[2 * index] = index;
  GraphCase graph;
  graph.Output(graph.Add("Pad", {graph.Input(data), graph.IntList({1, 0})}));
  EXPECT_EQ(Mismatch(graph.Run(OnCuda())[0], graph.Run(AllWays()[0])[0], 0), "");
}

// These take 40 GiB of a GPU's memory, and would take the emulator hours.
class CudaHuge : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("ORTLITE_TEST_HUGE") == nullptr) GTEST_SKIP() << "set ORTLITE_TEST_HUGE to run it";
  }

  // Compares the last rows of what `build` makes of an image of 2^31.05 elements with those of a low image.
  template <typename Build>
  static void Check(int64_t channels, Precision precision, Build build) {
    const int64_t rows = 530 * 1024 / channels;
    constexpr int64_t kLow = 16;
    // Small whole numbers are exact in every precision.
    const Tensor left = Whole({1, rows, 1, channels}, 1);
    const auto make = [&](int64_t height) {
      GraphCase graph;
      const float* last = left.values<float>().data() + (rows - height) * channels;
      const ValueId image =
          graph.Add("Add", {graph.Input(Tensor::Borrow(DType::kFloat32, {1, height, 1, channels}, last)),
                            graph.Input(Whole({4096, channels}, 2))});
      const ValueId made = build(graph, graph.Add("Transpose", {image}, {{"perm", Ints{0, 3, 1, 2}}}));
      return graph.Output(
          graph.Add("Slice", {made, graph.IntList({-3}), graph.IntList({INT64_MAX}), graph.IntList({2})}));
    };
    EXPECT_EQ(Mismatch(make(rows).Run(OnCuda(precision))[0], make(kLow).Run(AllWays()[0])[0], 1e-5), "");
  }

  static Tensor Whole(const Shape& shape, int seed) {
    return Numbers(DType::kFloat32, shape, Widen<double>(Random(shape, seed, DType::kInt32)));
  }
};

TEST_F(CudaHuge, Convolutions) {
  for (const Precision precision : {Precision::kFloat32, Precision::kTf32, Precision::kFloat16}) {
    for (const int groups : {1, 8}) {
      Check(8, precision, [&](GraphCase& graph, ValueId x) {
        const ValueId padded = graph.Add("Pad", {x, graph.IntList({0, 0, 1, 1, 0, 0, 1, 1})}, {{"mode", "reflect"}});
        return graph.Add("Conv", {padded, graph.Constant(Whole({8, 8 / groups, 3, 3}, 3))}, {{"group", groups}});
      });
    }
  }
}

// With an odd number of channels, the count of threads' items passes 2^31 too.
TEST_F(CudaHuge, PadPoolAndSoftmax) {
  Check(5, Precision::kFloat32, [](GraphCase& graph, ValueId x) {
    const ValueId padded = graph.Add("Pad", {x, graph.IntList({0, 0, 0, 2, 0, 0, 1, 1})}, {{"mode", "edge"}});
    return graph.Add("Softmax", {graph.Add("MaxPool", {padded}, {{"kernel_shape", Ints{2, 2}}})}, {{"axis", 1}});
  });
}

}  // namespace
}  // namespace ortlite::testing
