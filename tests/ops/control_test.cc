// Control flow, sequences and optionals.
#include <gtest/gtest.h>

#include <optional>

#include "tests/harness/graph_case.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

Tensor Floats(Shape shape, std::initializer_list<float> values) {
  return Tensor::From<float>(std::move(shape), values);
}
Tensor Bool(bool value) { return Tensor::From<bool>({}, {value}); }
Value Sequence(std::vector<Tensor> tensors) { return {DType::kFloat32, std::move(tensors)}; }

// A float32 output of shape [1].
ValueInfo DeclaredListOfOne() {
  ValueInfo declared;
  declared.dtype = DType::kFloat32;
  declared.shape = {Dimension{1, ""}};
  return declared;
}

GraphCase WithOutputs(GraphCase& graph, const std::vector<ValueId>& outputs) {
  for (const ValueId output : outputs) graph.Output(output);
  return graph;
}

// Negates a captured [1, 2], or returns it as it is.
GraphCase NegateIf(const Tensor& condition, int outputs = 1) {
  GraphCase negate;
  negate.Output(negate.Add("Neg", {negate.Input()}));
  GraphCase keep;
  keep.Output(keep.Input());
  GraphCase graph;
  const ValueId data = graph.Input(Counting({2}));
  return WithOutputs(graph, graph.AddWithSubgraphs("If", outputs, {graph.Parameter(condition)},
                                                   {{"then_branch", negate}, {"else_branch", keep}}, {data}));
}

// Doubles [1] for as long as the result is below 5, and stacks the results.
GraphCase Doubling(std::optional<int64_t> count, std::optional<bool> condition,
                   const ValueInfo& stacked = DeclaredListOfOne()) {
  GraphCase body;
  body.Input();
  body.Input();
  const ValueId value = body.Input();
  const ValueId twice = body.Add("Add", {value, value});
  body.Output(body.Add("Less", {twice, body.Scalar(5)})).Output(twice).Output(twice, stacked);
  GraphCase graph;
  const std::vector<ValueId> inputs = {count ? graph.Parameter(Tensor::From<int64_t>({}, {*count})) : kNoValue,
                                       condition ? graph.Parameter(Bool(*condition)) : kNoValue,
                                       graph.Input(Counting({1}))};
  return WithOutputs(graph, graph.AddWithSubgraphs("Loop", 2, inputs, {{"body", body}}));
}

// Adds each slice to the state, and stacks the sums. `inputs` are those of the node.
GraphCase RunningSum(int opset, const std::vector<Tensor>& inputs, Attributes attributes = {}) {
  GraphCase body(opset);
  const ValueId sum = body.Add("Add", {body.Input(), body.Input()});
  body.Output(sum).Output(sum, DeclaredListOfOne());
  GraphCase graph(opset);
  std::vector<ValueId> ids;
  for (const Tensor& input : inputs) ids.push_back(input.dtype() == DType::kUndefined ? kNoValue : graph.Input(input));
  attributes.emplace_back("num_scan_inputs", 1);
  return WithOutputs(graph, graph.AddWithSubgraphs("Scan", 2, ids, {{"body", body}}, {}, std::move(attributes)));
}

GraphCase AddEach(const Value& first, const Value& second) {
  GraphCase body;
  body.Output(body.Add("Add", {body.Input(), body.Input()}), DeclaredListOfOne());
  GraphCase graph;
  return WithOutputs(
      graph, graph.AddWithSubgraphs("SequenceMap", 1, {graph.Input(first), graph.Input(second)}, {{"body", body}}));
}

TEST(If, RunsOneBranch) {
  NegateIf(Bool(true)).Expect({Floats({2}, {-1, -2})});
  NegateIf(Tensor::From<bool>({1}, {false})).Expect({Counting({2})});
  NegateIf(Tensor::From<bool>({2}, {true, true})).ExpectError("must be one element");
  EXPECT_THROW(NegateIf(Bool(true), 2), Error);
}

TEST(Loop, EndsByCountOrCondition) {
  Doubling(2, true).Expect({Floats({1}, {4}), Floats({2, 1}, {2, 4})});
  Doubling(9, true).Expect({Floats({1}, {8}), Floats({3, 1}, {2, 4, 8})});
  Doubling(std::nullopt, true).Expect({Floats({1}, {8}), Floats({3, 1}, {2, 4, 8})});
  Doubling(std::nullopt, std::nullopt).Expect({Floats({1}, {8}), Floats({3, 1}, {2, 4, 8})});
}

TEST(Loop, ACountedLoopIgnoresTheConditionOfItsBody) {
  Doubling(4, std::nullopt).Expect({Floats({1}, {16}), Floats({4, 1}, {2, 4, 8, 16})});
}

TEST(Loop, NoIterations) {
  Doubling(3, false).Expect({Counting({1}), Counting({0, 1})});
  Doubling(-1, true).Expect({Counting({1}), Counting({0, 1})});
  Doubling(0, true, {}).ExpectError("does not declare the type");
}

TEST(Loop, OnlyCarriedValuesMayChangeShape) {
  const auto append_counter = [](bool stacks) {
    GraphCase body;
    const ValueId counter = body.Add("Unsqueeze", {body.Input(), body.IntList({0})});
    body.Output(body.Input());
    const ValueId longer = body.Add("Concat", {body.Input(), counter}, {{"axis", 0}});
    body.Output(longer);
    if (stacks) body.Output(longer);
    GraphCase graph;
    const std::vector<ValueId> inputs = {graph.IntList({3}), kNoValue, graph.Input(IntsTensor({7}))};
    return WithOutputs(graph, graph.AddWithSubgraphs("Loop", stacks ? 2 : 1, inputs, {{"body", body}}));
  };
  append_counter(false).Expect({IntsTensor({7, 0, 1, 2})});
  append_counter(true).ExpectError("cannot stack int64[2] and int64[3]");
}

TEST(Scan, AxesAndDirections) {
  const Tensor zero = Floats({1}, {0});
  const Tensor six = Floats({1}, {6});
  RunningSum(9, {zero, Counting({3, 1})}).Expect({six, Floats({3, 1}, {1, 3, 6})});
  RunningSum(11, {zero, Counting({1, 3})}, {{"scan_input_axes", Ints{-1}}, {"scan_input_directions", Ints{1}}})
      .Expect({six, Floats({3, 1}, {3, 5, 6})});
  RunningSum(11, {zero, Counting({3, 1})}, {{"scan_output_axes", Ints{-1}}, {"scan_output_directions", Ints{1}}})
      .Expect({six, Floats({1, 3}, {6, 3, 1})});
  RunningSum(11, {zero, Counting({0, 1})}, {{"scan_output_axes", Ints{1}}}).Expect({zero, Counting({1, 0})});
  RunningSum(9, {zero, Counting({})}).ExpectError("out of range");
  EXPECT_THROW(RunningSum(9, {zero, zero}, {{"scan_input_directions", Ints{2}}}), Error);
}

TEST(Scan, Version8HasABatchAxis) {
  const Tensor zeros = Floats({2, 1}, {0, 0});
  const Tensor data = Counting({2, 3, 1});
  RunningSum(8, {{}, zeros, data}).Expect({Floats({2, 1}, {6, 15}), Floats({2, 3, 1}, {1, 3, 6, 4, 9, 15})});
  RunningSum(8, {IntsTensor({0, 2}), zeros, data}, {{"directions", Ints{1}}})
      .Expect({Floats({2, 1}, {0, 9}), Floats({2, 3, 1}, {0, 0, 0, 5, 9, 0})});
  RunningSum(8, {{}, Counting({0, 1}), Counting({0, 3, 1})}).Expect({Counting({0, 1}), Counting({0, 3, 1})});
  RunningSum(8, {IntsTensor({4, 2}), zeros, data}).ExpectError("length 4");
  RunningSum(8, {{}, Counting({1, 1}), data}).ExpectError("batch size 2");
}

TEST(SequenceMap, TakesSequencesAndTensors) {
  const Value sequence = Sequence({Counting({1}), Counting({2})});
  AddEach(sequence, Floats({}, {10})).Expect({Sequence({Floats({1}, {11}), Floats({2}, {11, 12})})});
  AddEach(sequence, sequence).Expect({Sequence({Floats({1}, {2}), Floats({2}, {2, 4})})});
  AddEach(Sequence({}), Counting({1})).Expect({Sequence({})});
  AddEach(sequence, Sequence({})).ExpectError("differ in length: 2 and 0");
}

TEST(Sequence, Positions) {
  const Tensor a = Counting({1});
  const Tensor b = Counting({2});
  const Tensor c = Counting({3});
  OpCase("SequenceConstruct").Input(a).Input(b).Expect(Sequence({a, b}));
  OpCase("SequenceLength").Input(Sequence({a, b})).Expect<int64_t>({}, {2});
  OpCase("SequenceAt").Input(Sequence({a, b})).Input<int32_t>({}, {-2}).Expect(a);
  OpCase("SequenceInsert").Input(Sequence({a, b})).Input(c).Expect(Sequence({a, b, c}));
  OpCase("SequenceInsert").Input(Sequence({a, b})).Input(c).Input<int64_t>({}, {-1}).Expect(Sequence({a, c, b}));
  OpCase("SequenceErase").Input(Sequence({a, b})).Expect(Sequence({a}));
  OpCase("SequenceErase").Input(Sequence({a, b})).Input<int64_t>({}, {0}).Expect(Sequence({b}));
  OpCase("SequenceAt").Input(Sequence({a})).Input<int64_t>({}, {1}).ExpectError("position 1 is outside");
  OpCase("SequenceInsert").Input(Sequence({a})).Input(b).Input<int64_t>({}, {-2}).ExpectError("position -2");
  OpCase("SequenceErase").Input(Sequence({})).ExpectError("sequence of 0 tensors");
}

// Whether it comes from the caller or from a node, and whether it is read directly or captured.
TEST(Sequence, StaysAsItIsForWhoeverStillHoldsIt) {
  const Tensor one = Counting({1});
  const Tensor two = Counting({2});
  GraphCase append;
  append.Output(append.Add("SequenceInsert", {append.Input(), append.Constant(two)}));
  GraphCase body;  // Appends to the captured sequence, and carries on the result.
  body.Input();
  body.Output(body.Input());
  body.Input();
  const ValueId captured = body.Input();
  body.Output(body.AddWithSubgraphs("If", 1, {body.Constant(Bool(true))},
                                    {{"then_branch", append}, {"else_branch", append}}, {captured})[0]);
  for (const bool fed : {true, false}) {
    const Value given = Sequence({one});
    GraphCase graph;
    const ValueId first = fed ? graph.Input(given) : graph.Add("SequenceConstruct", {graph.Input(one)});
    const ValueId longer = graph.Add("SequenceInsert", {first, graph.Input(two)});
    graph.Output(longer).Output(graph.Add("SequenceErase", {longer, graph.IntList({0})}));
    graph.Output(graph.AddWithSubgraphs("If", 1, {graph.Input(Bool(true))},
                                        {{"then_branch", append}, {"else_branch", append}}, {first})[0]);
    // This reader cannot go ahead of the change, since it depends on it.
    const ValueId length = graph.Add("SequenceLength", {longer});
    graph.Output(graph.Add("SequenceAt", {first, graph.Add("Sub", {graph.IntList({1}), length})}));
    graph.Output(
        graph.AddWithSubgraphs("Loop", 1, {graph.IntList({3}), kNoValue, first}, {{"body", body}}, {first})[0]);
    graph.Expect({Sequence({one, two}), Sequence({two}), Sequence({one, two}), one, Sequence({one, two})});
    EXPECT_EQ(given.sequence().size(), 1);
  }
}

TEST(Sequence, Types) {
  const Tensor integers = IntsTensor({1});
  OpCase("SequenceEmpty").Attr("dtype", DType::kInt64).Expect(Value(DType::kInt64, {}));
  OpCase("SequenceInsert").Input(Sequence({})).Input(integers).Expect(Value(DType::kInt64, {integers}));
  OpCase("SequenceInsert").Input(Sequence({Counting({1})})).Input(integers).ExpectError("cannot hold int64");
  OpCase("SequenceConstruct").Input(Counting({1})).Input(integers).ExpectError("cannot hold int64");
  OpCase("SequenceLength").Input(integers).ExpectError("expected a sequence");
}

TEST(SplitToSequence, Sizes) {
  const auto split = [] {
    return OpCase("SplitToSequence").Attr("axis", -1).Attr("keepdims", 0).Input(Counting({1, 3}));
  };
  split().Expect(Sequence({Floats({1}, {1}), Floats({1}, {2}), Floats({1}, {3})}));
  split().Input<int64_t>({}, {2}).Expect(Sequence({Counting({1, 2}), Floats({1, 1}, {3})}));
  split().Input<int32_t>({0, 3}).Expect(Sequence({Counting({1, 0}), Counting({1, 3})}));
  split().Input<int64_t>({2}).ExpectError("adds up to 2");
  split().Input<int64_t>({}, {0}).ExpectError("positive");
}

TEST(ConcatFromSequence, JoinsOrStacks) {
  const Value sequence = Sequence({Counting({2}), Floats({2}, {3, 4})});
  OpCase("ConcatFromSequence").Attr("axis", -1).Input(sequence).Expect(Counting({4}));
  OpCase("ConcatFromSequence").Attr("axis", -1).Attr("new_axis", 1).Input(sequence).Expect<float>({2, 2}, {1, 3, 2, 4});
  OpCase("ConcatFromSequence").Attr("axis", 0).Input(Sequence({})).ExpectError("empty");
}

TEST(Optional, HoldsSomethingOrNothing) {
  OpCase("Optional").Expect(Value());
  OpCase("Optional").Input(Counting({2})).Expect(Counting({2}));
  OpCase("OptionalHasElement").Expect(Bool(false));
  OpCase("OptionalHasElement").Opsets({15, 18}).Input(Value()).Expect(Bool(false));
  OpCase("OptionalHasElement").Input(Sequence({})).Expect(Bool(true));
  OpCase("OptionalGetElement").Input(Sequence({})).Expect(Sequence({}));
  OpCase("OptionalGetElement").Input(Value()).ExpectError("empty");
}

}  // namespace
}  // namespace ortlite::testing
