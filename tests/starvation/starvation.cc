// Each allocation of a load and of a run fails in turn. The result is right or an error of kind kOutOfMemory, nothing
// leaks, and the model and the session go on working.
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "core/system/allocator.h"
#include "core/tensor/elements.h"
#include "ortlite/ortlite.h"
#include "tests/harness/model_case.h"
#include "tests/starvation/failing_allocator.h"

namespace ortlite::testing {
namespace {

// Small whole numbers, whose sums are exact in any order.
Tensor Steps(Shape shape) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  int count = 0;
  for (float& value : tensor.values<float>()) value = static_cast<float>(count++ % 5 - 2);
  return tensor;
}

// Fusion, weights that are packed while loading, and an arena large enough to be mapped.
std::string Layers() {
  ModelCase model;
  const std::string padded = model.Add("Pad", {model.Input("x"), model.IntList({0, 0, 1, 0, 0, 1})});
  model.Input("spare");
  const std::string conv = model.Add("Conv", {padded, model.Constant(Steps({4, 2, 3}))});
  const std::string product = model.Add("MatMul", {model.Add("Relu", {conv}), model.Constant(Steps({4, 8200}))});
  return model.Output(model.Add("ReduceMax", {product})).Bytes();
}

// Subgraphs, segments, sequences and strings.
std::string ControlFlow() {
  ModelCase body;
  body.Input("round");
  body.Output(body.Input("again")).Output(body.Add("Add", {body.Input("sum"), "x"}));
  ModelCase model;
  const std::string sum = model.Add("Loop", {model.IntList({2}), "", model.Input("x")}, {}, {{"body", &body}});
  model.Input("spare");
  model.Output(model.Add("Cast", {model.Add("NonZero", {sum})}, {{"to", DType::kString}}));
  return model.Output(model.Add("SequenceLength", {model.Add("SplitToSequence", {sum})})).Bytes();
}

class Starvation : public ::testing::TestWithParam<std::tuple<std::string (*)(), bool>> {
 protected:
  Model Load() const { return Model::FromBytes(std::as_bytes(std::span(file_)), options_); }
  static Session Open(const Model& model) { return Session(model, {.threads = 1}); }

  void ExpectRight(const std::vector<Value>& outputs) const {
    EXPECT_TRUE(std::ranges::equal(outputs, wanted_, Identical, &Value::tensor, &Value::tensor));
  }

  // Returns whether the allocation was reached.
  static bool Starve(int64_t index, FunctionRef<void()> work) {
    return WithFailedAllocation(index, [&] {
      try {
        work();
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::kOutOfMemory) << error.what();
      }
    });
  }

  // Calls `trial` with 0, 1, ... for as long as it reaches that allocation.
  static void ForEachAllocation(int64_t at_least, FunctionRef<bool(int64_t)> trial) {
    int64_t index = 0;
    for (bool reached = true; reached && !HasFailure(); ++index) {
      const int64_t blocks = LiveAllocations();
      const int64_t bytes = HostBytesInUse();
      reached = trial(index);
      const int64_t leaked = LiveAllocations() - blocks;
      EXPECT_EQ(leaked, 0) << "at allocation " << index;
      EXPECT_EQ(HostBytesInUse(), bytes) << "at allocation " << index;
    }
    EXPECT_GT(index, at_least);
    RecordProperty("allocations", static_cast<int>(index));
  }

  const std::string file_ = std::get<0>(GetParam())();
  const ModelOptions options_ = {.optimize = std::get<1>(GetParam()), .load_threads = 1};
  const std::vector<NamedValue> inputs_ = {Steps({1, 2, 4}), Steps({1})};  // They go by position.
  const std::vector<Value> wanted_ = Open(Load()).Run(inputs_);
};

TEST_P(Starvation, OfALoad) {
  ForEachAllocation(50, [&](int64_t index) {
    std::optional<Model> model;
    const bool reached = Starve(index, [&] { model = Load(); });
    if (model) ExpectRight(Open(*model).Run(inputs_));
    return reached;
  });
}

TEST_P(Starvation, OfAFirstRun) {
  ForEachAllocation(50, [&](int64_t index) {
    const Model model = Load();
    std::optional<Session> session;
    std::optional<std::vector<Value>> outputs;
    const bool reached = Starve(index, [&] { outputs = session.emplace(Open(model)).Run(inputs_); });
    if (outputs) ExpectRight(*outputs);
    if (!session) session = Open(model);
    ExpectRight(session->Run(inputs_));
    return reached;
  });
}

INSTANTIATE_TEST_SUITE_P(, Starvation, ::testing::Combine(::testing::Values(Layers, ControlFlow), ::testing::Bool()));

}  // namespace
}  // namespace ortlite::testing
