#include <gtest/gtest.h>

#include <stdexcept>

#include "ops/tensor/cast.h"
#include "tests/harness/expect_fails.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/model_case.h"

namespace ortlite::testing {
namespace {

using Types = std::vector<TensorType>;

Tensor Floats(std::initializer_list<float> values) { return Tensor::From<float>({std::ssize(values)}, values); }

// Repeats a list as often as input 1 says, and adds the attribute `plus`.
CustomOperator Repeat(std::string name = "Repeat") {
  const auto infer = [](const CustomNode&, std::span<const Tensor> inputs) {
    return Types{{inputs[0].dtype(), {inputs[0].size() * inputs[1].values<int64_t>()[0]}}};
  };
  const auto compute = [](const CustomNode& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    for (int64_t index = 0; index < outputs[0].size(); ++index) {
      outputs[0].values<float>()[index] =
          inputs[0].values<float>()[index % inputs[0].size()] + node.attribute<float>("plus");
    }
  };
  return {"", std::move(name), infer, compute, {1}};
}

class CustomOperatorTest : public ::testing::Test {
 protected:
  CustomOperatorTest() {
    model_.Output(model_.Add("Repeat", {model_.Input("x"), model_.Input("times")}, {{"plus", 0.5}}));
  }

  Value Run(const CustomOperator& custom, int64_t times = 2, const Tensor& x = Floats({1, 2})) const {
    return Session(model_.Load({.operators = {custom}})).Run({x, Tensor::From<int64_t>({}, {times})})[0];
  }

  ModelCase model_;
  CustomOperator custom_ = Repeat();
};

TEST_F(CustomOperatorTest, GetsAttributesAndTheValuesThatShapeIt) {
  Session session(model_.Load({.operators = {custom_}}));
  for (const auto& [times, expected] : {std::pair(1, Floats({1.5, 2.5})), {2, Floats({1.5, 2.5, 1.5, 2.5})}}) {
    EXPECT_EQ(Mismatch(session.Run({Floats({1, 2}), Tensor::From<int64_t>({}, {times})})[0], expected, 0), "");
  }
  ExpectThrows([&] { model_.Load(); }, "unsupported operator", ErrorKind::kUnsupported);
}

TEST_F(CustomOperatorTest, WinsOverABuiltInOneInASubgraphAndIsNeverFolded) {
  int calls = 0;
  CustomOperator counted = Repeat("Tile");
  counted.compute = [&](auto&&... arguments) {
    ++calls;
    custom_.compute(arguments...);
  };
  ModelCase branch;
  branch.Output(branch.Add("Tile", {branch.Constant(Floats({1})), branch.IntList({2})}, {{"plus", 3.0}}));
  ModelCase model;
  model.Output(model.Add("If", {model.Input("x")}, {}, {{"then_branch", &branch}, {"else_branch", &branch}}));
  Session session(model.Load({.operators = {counted}}));
  for (int run = 1; run <= 3; ++run) {
    EXPECT_EQ(Mismatch(session.Run({Tensor::From<bool>({}, {true})})[0], Floats({4, 4}), 0), "");
    EXPECT_EQ(calls, run);
  }
}

TEST_F(CustomOperatorTest, SeesSixteenBitFloatsAndMayAssignItsResult) {
  custom_.compute = [](const CustomNode&, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    EXPECT_EQ(inputs[0].dtype(), DType::kFloat16);
    outputs[0] = inputs[0];
  };
  const Tensor x = CastTensor(Floats({1, 2}), DType::kFloat16);
  EXPECT_EQ(Mismatch(Run(custom_, 1, x), x, 0), "");
  ExpectThrows([&] { Run(custom_, 2, x); }, "(Repeat): its kernel replaced output 0");
}

TEST_F(CustomOperatorTest, HasItsShapesChecked) {
  const std::vector<std::pair<Types, std::string>> cases = {
      {{}, "(Repeat): it names 1 outputs, but its shape function describes 0"},
      {{{DType::kUndefined, {1}}}, "not an element type"},
      {{{DType::kFloat32, {-1}}}, "negative size"},
      {{{DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}}}, "overflows"}};
  for (const auto& wrong : cases) {
    custom_.infer = [&](auto&&...) { return wrong.first; };
    ExpectThrows([&] { Run(custom_); }, wrong.second);
  }
}

TEST_F(CustomOperatorTest, ThrowsInTheNameOfItsNode) {
  custom_.compute = [](auto&&...) { throw std::out_of_range("too far"); };
  ExpectThrows([&] { Run(custom_); }, "(Repeat): too far");
  custom_.compute = [](auto&&...) { throw Error(ErrorKind::kIo, "no table"); };
  ExpectThrows([&] { Run(custom_); }, "(Repeat): no table", ErrorKind::kIo);
  custom_.infer = [](auto&&...) -> Types { throw 7; };
  ExpectThrows([&] { Run(custom_); }, "(Repeat): the custom operator threw");
}

// Keeps the elements of input 0 that are below input 1.
TEST_F(CustomOperatorTest, MakesOneKernelForANodeWhoseDataDecidesItsShapes) {
  std::vector<CustomNode> nodes;
  const auto make_kernel = [&](const CustomNode& node) -> CustomKernel {
    nodes.push_back(node);
    return [kept = std::make_shared<std::vector<float>>()](std::span<const Tensor> inputs) {
      kept->clear();
      for (const float value : inputs[0].values<float>()) {
        if (value < inputs[2].values<float>()[0]) kept->push_back(value);
      }
      EXPECT_EQ(inputs[1].dtype(), DType::kUndefined);
      return std::vector{Tensor::Borrow({std::ssize(*kept)}, std::span(*kept))};
    };
  };
  ModelCase model;
  const std::string below = model.Add("Below", {model.Input("x"), "", model.Constant(Floats({3}), "bound")});
  model.Output(below).Output(model.Add("Neg", {below}));
  Session session(model.Load({.operators = {{.name = "Below", .make_kernel = make_kernel}}}));
  ASSERT_EQ(nodes.size(), 1);
  EXPECT_EQ(nodes[0].name, below);
  EXPECT_EQ(nodes[0].input_names, (std::vector<std::string>{"x", "", "bound"}));
  EXPECT_EQ(nodes[0].output_names, std::vector{below});

  const std::vector<Value> first = session.Run({Floats({1, 5, 2})});
  EXPECT_EQ(Mismatch(session.Run({Floats({7, -1, 9})})[1], Floats({1}), 0), "");
  EXPECT_EQ(Mismatch(first[0], Floats({1, 2}), 0), "");
  EXPECT_EQ(Mismatch(first[1], Floats({-1, -2}), 0), "");
  EXPECT_EQ(nodes.size(), 1);
}

TEST_F(CustomOperatorTest, ChecksWhatMakeKernelGives) {
  const auto returning = [](std::vector<Tensor> results) {
    CustomKernel kernel = [results = std::move(results)](std::span<const Tensor>) { return results; };
    return CustomOperator{.name = "Repeat", .make_kernel = [kernel](const CustomNode&) { return kernel; }};
  };
  ExpectThrows([&] { Run(returning({})); }, "(Repeat): it names 1 outputs, but its kernel returned 0");
  ExpectThrows([&] { Run(returning({Tensor::Borrow(DType::kFloat32, {2}, nullptr)})); }, "without elements");
  CustomOperator broken = returning({});
  broken.make_kernel = [](const CustomNode&) { return CustomKernel(); };
  ExpectThrows([&] { model_.Load({.operators = {broken}}); }, "returned no kernel");
  broken.make_kernel = [](const CustomNode&) -> CustomKernel { throw std::out_of_range("no table"); };
  ExpectThrows([&] { model_.Load({.operators = {broken}}); }, "(Repeat): no table");
  broken.infer = custom_.infer;
  ExpectThrows([&] { model_.Load({.operators = {broken}}); }, "neither infer nor compute");
}

TEST_F(CustomOperatorTest, MustBeCompleteAndUnique) {
  ExpectThrows([&] { model_.Load({.operators = {custom_, custom_}}); }, "given twice");
  ExpectThrows([&] { Run(Repeat("")); }, "has no name");
  custom_.compute = nullptr;
  ExpectThrows([&] { Run(custom_); }, "has no kernel");
}

}  // namespace
}  // namespace ortlite::testing
