// A run can be stopped within a step, however long that would take.
#include <gtest/gtest.h>

#include <thread>

#include "core/system/interruption.h"
#include "core/tensor/convert.h"
#include "ortlite/session.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

// No graph here has this many steps, so only checks within a step get so far.
constexpr int kChecks = 8;

void ExpectStops(const std::string& op_type, const std::vector<Tensor>& tensors, const Attributes& attributes = {}) {
  SCOPED_TRACE(op_type);
  ModelCase model;
  ModelCase::Names names;
  std::vector<NamedValue> inputs;
  for (const Tensor& tensor : tensors) {
    names.push_back(model.Input("x" + std::to_string(names.size())));
    inputs.emplace_back(tensor);
  }
  model.Output(model.Add(op_type, names, attributes));
  const std::thread::id caller = std::this_thread::get_id();
  for (const bool optimize : {true, false}) {
    for (const int threads : {1, 2}) {
      Session session(model.Load({.optimize = optimize}), {.threads = threads});
      int asked = 0;
      const auto cancelled = [&] {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        return ++asked == kChecks;
      };
      ExpectThrows([&] { session.Run(inputs, {.cancelled = cancelled}); }, "cancelled", ErrorKind::kCancelled);
      EXPECT_EQ(asked, kChecks);
    }
  }
}

Tensor Zeros(Shape shape) { return {DType::kFloat32, std::move(shape)}; }

TEST(Interruption, OfSharedWork) { ExpectStops("MatMul", {Zeros({4096, 2048}), Zeros({2048, 4096})}); }

TEST(Interruption, OfWorkThatDataOrAttributesMakeLong) {
  constexpr int64_t kLong = 1 << 16;
  ExpectStops("RoiAlign", {Zeros({1, 1, 2, 2}), Tensor::From<float>({1, 4}, {1, 2, 3, 4}), IntsTensor({0})},
              {{"sampling_ratio", kLong}, {"output_width", 64}});
  ExpectStops("MaxPool", {Zeros({1, 1, 2 * kLong})}, {{"kernel_shape", Ints{kLong}}});
  ExpectStops("NonMaxSuppression", {Zeros({1, kLong, 4}), Zeros({1, 1, kLong}), IntsTensor({kLong})});
}

TEST(Interruption, OfSorts) {
  constexpr int64_t kLong = 1 << 19;
  const Tensor numbers = Random({kLong});
  Tensor texts(DType::kString, {kLong / 4});
  for (int64_t index = 0; index < texts.size(); ++index) texts.values<std::string>()[index] = std::to_string(-index);
  ExpectStops("Unique", {numbers});
  ExpectStops("Unique", {numbers.Reshaped({kLong / 4, 4})}, {{"axis", 0}});
  ExpectStops("Unique", {texts});
  // Equal scores are all sorted at once.
  ExpectStops("NonMaxSuppression", {Zeros({1, kLong, 4}), Zeros({1, 1, kLong}), IntsTensor({1})});
}

TEST(Interruption, OfTopK) {
  constexpr int64_t kLong = 1 << 19;
  GraphCase graph;
  graph.Output(graph.AddMany("TopK", 2, {graph.Input(Random({kLong})), graph.IntList({kLong})})[0]);
  for (const bool optimize : {true, false}) {
    int asked = 0;
    const auto stop = [&] {
      if (++asked == kChecks) Fail(ErrorKind::kCancelled, "stopped");
    };
    const FunctionRef<void()> check(stop);
    const InterruptionScope scope(&check);
    ExpectThrows([&] { graph.Run({.options = {.optimize = optimize}}); }, "stopped", ErrorKind::kCancelled);
  }
}

}  // namespace
}  // namespace ortlite::testing
