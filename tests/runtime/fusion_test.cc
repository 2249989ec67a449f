// Which kernels a graph becomes. Each case also checks the results against the reference kernels.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"
#include "tests/harness/kernel_names.h"

namespace ortlite::testing {
namespace {

using Names = std::vector<std::string>;

class Fusion : public ::testing::Test, protected GraphCase {
 protected:
  ValueId Data(const Shape& shape) { return Input(dice_.Floats(shape)); }
  ValueId Weights(const Shape& shape, float centre = 0) { return Constant(dice_.Floats(shape, 0.5F, centre)); }

  // [2, 6, 7, 9], and channels-last in memory, so that no convolution needs a copy of it.
  ValueId Image() { return Add("Transpose", {Data({2, 7, 9, 6})}, {{"perm", Ints{0, 3, 1, 2}}}); }
  ValueId Conv(ValueId x, int64_t kernel = 3, int64_t padding = 1) {
    return Add("Conv", {x, Weights({6, 6, kernel, kernel}), Weights({6})}, {{"pads", Ints(4, padding)}});
  }
  ValueId Pointwise(ValueId x) { return Conv(x, 1, 0); }
  ValueId Pad(ValueId x, const char* mode, float fill = 0, const Ints& pads = {0, 0, 1, 2, 0, 0, 2, 1}) {
    return Add("Pad", {x, IntList(pads), Scalar(fill)}, {{"mode", mode}});
  }
  ValueId Slice(ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
    return Add("Slice", {x, IntList({start}), IntList({end}), IntList({axis}), IntList({step})});
  }
  ValueId Join(const std::vector<ValueId>& parts, int axis = 1) { return Add("Concat", parts, {{"axis", axis}}); }
  ValueId BatchNorm(ValueId x) {
    return Add("BatchNormalization", {x, Weights({6}), Weights({6}), Weights({6}), Weights({6}, 1)});
  }
  ValueId InstanceNorm(ValueId x, int64_t channels = 6) {
    return Add("InstanceNormalization", {x, Weights({channels}), Weights({channels})});
  }
  ValueId Mean(ValueId x, const Ints& axes = {-1}) { return Add("ReduceMean", {x, IntList(axes)}); }
  ValueId Deviation(ValueId x, const Ints& axes = {-1}) {
    return Add("Sqrt", {Add("Add", {Mean(Add("Pow", {x, Scalar(2)}), axes), Scalar(1e-3F)})});
  }
  ValueId ErfGelu(ValueId x, float divisor) {
    const ValueId gate = Add("Add", {Add("Erf", {Add("Div", {x, Scalar(divisor)})}), Scalar(1)});
    return Add("Mul", {Add("Mul", {x, gate}), Scalar(0.5F)});
  }
  ValueId Scores(int64_t keys = 7) {
    return Add("MatMul", {Add("Mul", {Data({2, 3, 5, 8}), Scalar(0.6F)}), Data({2, 3, 8, keys})});
  }
  ValueId Attend(ValueId weights, int64_t keys = 7) { return Add("MatMul", {weights, Data({2, 3, keys, 4})}); }

  // Without the copies that hand out results, and of each name only the operation and what it says about norms.
  Names Steps() const {
    std::vector<StepProfile> steps;
    GraphCase::Run({.guarded = false}, &steps);
    Names names;
    for (const StepProfile& step : steps) {
      if (step.nodes.empty()) continue;
      const Names words = WordsOf(step.kernel);
      std::string& name = names.emplace_back(words[0] == "conv_transpose" ? "conv" : words[0]);
      if (name == "norm") name += " " + words[2];
      if (std::ranges::count(words, "+norm") > 0) name += " +norm";
    }
    return names;
  }

  void ExpectSteps(ValueId output, const Names& steps) {
    Output(output);
    EXPECT_EQ(Steps(), steps);
    ExpectSameAsReference();
    static_cast<GraphCase&>(*this) = GraphCase();
  }

  std::vector<StepProfile> Profile(ValueId output) {
    std::vector<StepProfile> steps;
    Output(output).Run({.guarded = false}, &steps);
    return steps;
  }

 private:
  Dice dice_{0};
};

TEST_F(Fusion, AGateScalesTheFewerOfWeightsAndData) {
  const auto gated_shape = [&](const Shape& shape, const char* gate_type) {
    const ValueId x = Data(shape);
    const ValueId gate = Add(gate_type, {Data({shape[0], 6, 1, 1})});
    const ValueId y = Add("Conv", {Add("Mul", {gate, x}), Weights({5, 6, 1, 1}), Weights({5})});
    const std::vector<StepProfile> steps = Profile(Add("Relu", {y}));
    ExpectSameAsReference();
    static_cast<GraphCase&>(*this) = GraphCase();
    const auto multiplies = [](const StepProfile& step) { return std::ranges::count(step.op_types, "Mul") > 0; };
    return std::ranges::find_if(steps, multiplies)->output_shape;
  };
  EXPECT_EQ(gated_shape({1, 6, 7, 9}, "Sigmoid"), (Shape{5, 6, 1, 1}));
  EXPECT_EQ(gated_shape({1, 6, 7, 9}, "HardSigmoid"), (Shape{5, 6, 1, 1}));
  EXPECT_EQ(gated_shape({1, 6, 7, 9}, "Exp"), (Shape{1, 6, 7, 9}));
  EXPECT_EQ(gated_shape({2, 6, 7, 9}, "Sigmoid"), (Shape{2, 6, 7, 9}));
  EXPECT_EQ(gated_shape({1, 6, 3, 3}, "Sigmoid"), (Shape{1, 6, 3, 3}));
}

TEST_F(Fusion, ScalesAndBiasesGoIntoWeights) {
  ExpectSteps(Add("Div", {BatchNorm(Conv(Image())), Scalar(3)}), {"conv"});
  ExpectSteps(BatchNorm(Add("ConvTranspose", {Image(), Weights({6, 3, 2, 2})}, {{"group", 2}})), {"conv"});
  ExpectSteps(Add("Gemm", {Data({5, 7}), Weights({9, 7}), Weights({9})}, {{"transB", 1}, {"alpha", 0.5}}), {"matmul"});
}

TEST_F(Fusion, OnlyFiniteConstantsByChannelGoIntoWeights) {
  ExpectSteps(Add("Mul", {Conv(Image()), Weights({9})}), {"conv", "elementwise"});
  ExpectSteps(Add("Mul", {Conv(Image()), Weights({3, 1, 6, 1, 1})}), {"conv", "elementwise"});
  ExpectSteps(Add("Sub", {Weights({6, 1, 1}), Conv(Image())}), {"conv", "elementwise"});
  ExpectSteps(Add("Mul", {Add("Relu", {Conv(Image())}), Weights({6, 1, 1})}), {"conv", "elementwise"});
  for (const float divisor : {0.0F, std::numeric_limits<float>::infinity()}) {
    ExpectSteps(Add("Div", {Conv(Image()), Constant(Tensor::From<float>({6, 1, 1}, {1, 2, 3, divisor, 5, 6}))}),
                {"conv", "elementwise"});
  }
}

TEST_F(Fusion, ResidualAndAnyActivationGoIntoTheEpilogue) {
  for (const char* activation : {"Relu", "LeakyRelu", "Tanh", "HardSwish", "Gelu", "Elu"}) {
    const ValueId x = Image();
    ExpectSteps(Add(activation, {Add("Add", {x, BatchNorm(Conv(x))})}), {"conv"});
  }
  ExpectSteps(Add("PRelu", {Conv(Image()), Weights({6, 1, 1})}), {"conv"});
  const ValueId y = Conv(Image());
  ExpectSteps(Add("Mul", {y, Add("Sigmoid", {y})}), {"conv"});
}

TEST_F(Fusion, AValueThatOthersNeedStays) {
  const ValueId y = Conv(Image());
  Output(y);
  ExpectSteps(Add("Relu", {y}), {"conv", "elementwise"});
  const ValueId x = Add("Relu", {Image()});
  ExpectSteps(Add("Add", {Pointwise(x), x}), {"elementwise", "conv"});
}

TEST_F(Fusion, AResidualComesBeforeTheActivationAndDoesNotBroadcast) {
  ExpectSteps(Add("Add", {Add("Relu", {Conv(Image())}), Image()}), {"conv", "elementwise"});
  ExpectSteps(Add("Add", {Conv(Image()), Data({2, 6, 1, 1})}), {"conv", "elementwise"});
}

TEST_F(Fusion, ActivationsAndNormsGoIntoTheLoad) {
  ExpectSteps(Pointwise(Add("LeakyRelu", {Image()})), {"conv"});
  ExpectSteps(Pointwise(Add("Relu", {InstanceNorm(Image())})), {"conv +norm"});
  // Neither applies to the fill value.
  ExpectSteps(Pointwise(Pad(Add("Relu", {InstanceNorm(Image())}), "constant", -2)), {"conv +norm"});
}

TEST_F(Fusion, ADeclinedNodeIsTakenApart) {
  ExpectSteps(Add("Relu", {Conv(Pad(Add("Tanh", {Image()}), "reflect"))}), {"elementwise", "conv"});
  // So small a scale must come before the product.
  ExpectSteps(Add("Attention", {Data({2, 3, 5, 8}), Data({2, 3, 7, 8}), Data({2, 3, 7, 4})}, {{"scale", 1e-9F}}),
              {"elementwise", "attention"});
  ExpectSteps(Add("Relu", {Add("Add", {Add("MatMul", {Data({70, 0}), Data({0, 70})}), Weights({70})})}),
              {"reference", "elementwise", "elementwise"});
}

TEST_F(Fusion, PadsGoIntoTheAddressing) {
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    ExpectSteps(Conv(Pad(Image(), mode)), {"conv"});
    ExpectSteps(Add("ConvTranspose", {Pad(Image(), mode), Weights({6, 2, 3, 3})}, {{"strides", Ints{2, 2}}}), {"conv"});
  }
  ExpectSteps(Conv(Pad(Pad(Image(), "constant", 2), "reflect"), 3, 0), {"conv"});
  ExpectSteps(Conv(Pad(Image(), "edge", 0, {0, 0, -2, 3, 0, 0, 1, -4})), {"conv"});
}

TEST_F(Fusion, APadStaysWhereTwoFillValuesMeetOrChannelsChange) {
  ExpectSteps(Conv(Pad(Image(), "constant", 2)), {"pad", "conv"});
  ExpectSteps(Conv(Pad(Pad(Image(), "constant", 2), "constant", 3), 3, 0), {"pad", "conv"});
  ExpectSteps(Conv(Pad(Image(), "constant", 0, {0, 1, 0, 0, 0, -1, 0, 0})), {"pad", "conv"});
}

TEST_F(Fusion, PaddingWrittenAsSlicesGoesIntoTheAddressing) {
  ValueId x = Image();
  x = Join({Slice(x, 3, -2, 9), x, Slice(x, 3, 0, 2)}, 3);
  ExpectSteps(Conv(Join({Slice(x, 2, 2, 0, -1), x, Slice(x, 2, -2, -4, -1)}, 2)), {"conv"});
  ExpectSteps(Conv(Join({Slice(Image(), 2, 0, 2), Image()}, 2)), {"copy", "copy", "conv"});
  x = Image();
  ExpectSteps(Conv(Join({Slice(x, 1, -1, -99, -1), x}, 2)), {"copy", "copy", "conv"});
}

TEST_F(Fusion, ElementwiseChainsTakeOnePass) {
  const ValueId x = Data({5, 40});
  const ValueId chosen = Add("Where", {Add("Less", {x, Data({40})}), Add("Exp", {x}), Data({5, 1})});
  ExpectSteps(Add("Tanh", {Add("Mul", {chosen, x})}), {"elementwise"});
  // The smaller one would be computed again for each row.
  ExpectSteps(Add("Mul", {Add("Exp", {Data({40})}), Data({5, 40})}), {"elementwise", "elementwise"});
}

TEST_F(Fusion, SpelledOutNorms) {
  ValueId x = Data({3, 5, 20});
  ValueId centred = Add("Sub", {x, Mean(x)});
  ExpectSteps(Add("Add", {Add("Mul", {Add("Div", {centred, Deviation(centred)}), Weights({20})}), Weights({20})}),
              {"norm rows"});

  x = Data({3, 5, 20});
  ExpectSteps(Add("Mul", {Weights({20}), Add("Mul", {x, Add("Reciprocal", {Deviation(x)})})}), {"norm rows"});

  x = Data({2, 7, 9, 6});
  const ValueId mean = Mean(x, {1, 2});
  const ValueId factor = Add("Mul", {Add("Reciprocal", {Deviation(Add("Sub", {x, mean}), {1, 2})}), Weights({6})});
  ExpectSteps(Add("Add", {Add("Mul", {x, factor}), Add("Sub", {Weights({6}), Add("Mul", {mean, factor})})}),
              {"norm channels"});

  const ValueId grouped = InstanceNorm(Add("Reshape", {Image(), IntList({0, 3, -1})}), 3);
  x = Add("Mul", {Add("Reshape", {grouped, IntList({2, 6, 7, 9})}), Weights({6, 1, 1})});
  ExpectSteps(Add("Relu", {Add("Add", {x, Weights({6, 1, 1})})}), {"norm channels"});
}

TEST_F(Fusion, WhatOnlyLooksLikeANorm) {
  ValueId x = Data({4, 20});
  const ValueId centred = Add("Sub", {x, Mean(x, {0})});
  ExpectSteps(Add("Div", {centred, Deviation(centred)}), {"reduce", "elementwise", "norm rows"});
  ExpectSteps(Add("Div", {Data({4, 20}), Deviation(Data({4, 20}))}),
              {"elementwise", "reduce", "elementwise", "elementwise"});
  // These groups are not runs of whole channels.
  x = InstanceNorm(Add("Reshape", {Data({2, 6, 4}), IntList({0, 4, -1})}), 4);
  Output(Add("Reshape", {x, IntList({2, 6, 4})})).ExpectSameAsReference();
}

TEST_F(Fusion, SpelledOutGelu) {
  const auto product = [&] { return Add("MatMul", {Data({5, 7}), Weights({7, 9})}); };
  ExpectSteps(ErfGelu(product(), std::sqrt(2.0F)), {"matmul"});
  const ValueId x = product();
  const ValueId cubic = Add("Add", {x, Add("Mul", {Add("Pow", {x, Scalar(3)}), Scalar(0.044715F)})});
  const ValueId gate = Add("Add", {Scalar(1), Add("Tanh", {Add("Mul", {cubic, Scalar(0.7978846F)})})});
  ExpectSteps(Add("Mul", {Add("Mul", {x, Scalar(0.5F)}), gate}), {"matmul"});
  Output(ErfGelu(product(), 1.41F)).ExpectSameAsReference(1e-6);
}

TEST_F(Fusion, Attention) {
  ExpectSteps(Attend(Add("Softmax", {Add("Div", {Scores(), Scalar(3)})})), {"attention"});
  ExpectSteps(Attend(Add("Softmax", {Add("Add", {Scores(), Data({5, 1})})})), {"attention"});
  const ValueId visible = Input(Random({2, 1, 5, 7}, 0, DType::kBool));
  const ValueId mask = Add("Where", {visible, Scalar(0), Scalar(-std::numeric_limits<float>::infinity())});
  const ValueId weights = Add("Softmax", {Add("Add", {Scores(), mask})});
  ExpectSteps(Attend(Add("Where", {Add("IsNaN", {weights}), Scalar(0), weights})), {"elementwise", "attention"});
  ExpectSteps(Add("Attention", {Data({2, 3, 5, 8}), Data({2, 3, 5, 8}), Data({2, 3, 5, 4})}, {{"is_causal", 1}}),
              {"attention"});
  // 3 queries fill no vector. With more, some widths would transpose the mask first.
  const ValueId scaled = Add("Mul", {Data({2, 3, 3, 8}), Scalar(0.3F)});
  const ValueId flags = Input(Random({3, 7}, 0, DType::kBool));
  ExpectSteps(Add("Attention", {scaled, Data({2, 3, 7, 8}), Data({2, 3, 7, 4}), flags}, {{"softcap", 2.0F}}),
              {"attention"});
}

TEST_F(Fusion, WhatOnlyLooksLikeAttention) {
  ExpectSteps(Attend(Add("LogSoftmax", {Scores()})), {"elementwise", "matmul", "softmax", "matmul"});
  // Softmax over the queries needs copies unless the keys fill a vector. 3 fill none, and 17 fill any.
  ExpectSteps(Attend(Add("Softmax", {Scores(3)}, {{"axis", 2}}), 3),
              {"elementwise", "matmul", "copy", "softmax", "copy", "matmul"});
  ExpectSteps(Attend(Add("Softmax", {Scores(17)}, {{"axis", 2}}), 17), {"elementwise", "matmul", "softmax", "matmul"});
  const ValueId weights = Add("Softmax", {Scores()});
  Output(weights);
  ExpectSteps(Attend(weights), {"elementwise", "matmul", "softmax", "matmul"});
}

TEST_F(Fusion, TransposesAroundConvolutionsCancel) {
  const auto layer = [&](ValueId x) {
    x = Conv(Add("Transpose", {Pad(x, "reflect", 0, {0, 1, 1, 0, 0, 1, 1, 0})}, {{"perm", Ints{0, 3, 1, 2}}}), 3, 0);
    return Add("LeakyRelu", {Add("Add", {Add("Transpose", {x}, {{"perm", Ints{0, 2, 3, 1}}}), Weights({6})})});
  };
  ExpectSteps(layer(layer(Data({2, 7, 9, 6}))), {"conv", "conv"});
}

TEST_F(Fusion, ProducersWriteIntoAConcat) {
  ExpectSteps(Join({Conv(Image()), Add("Relu", {Image()})}), {"conv", "elementwise"});
  const ValueId first = Conv(Image());
  const ValueId inner = Join({first, Conv(first)});
  ExpectSteps(Join({Add("MaxPool", {inner}, {{"kernel_shape", Ints{1, 1}}}), inner}), {"conv", "conv", "max_pool"});
  const ValueId twice = Conv(Image());
  ExpectSteps(Join({twice, twice}), {"conv", "copy"});
  // Softmax writes only dense rows.
  ExpectSteps(Join({Add("Softmax", {Data({3, 9})}), Add("Relu", {Data({3, 9})})}), {"softmax", "elementwise", "copy"});
}

TEST_F(Fusion, ViewsMoveNothing) {
  const std::vector<ValueId> halves = AddMany("Split", 2, {Data({6, 8, 10})}, {{"axis", 1}, {"num_outputs", 2}});
  const ValueId turned = Add("Transpose", {Slice(halves[0], 2, 9, 0, -2)}, {{"perm", Ints{1, 0, 2}}});
  const ValueId spread = Add("Expand", {Add("Unsqueeze", {turned, IntList({0})}), IntList({2, 4, 6, 5})});
  ExpectSteps(Add("Add", {spread, Add("Reshape", {Data({30}), IntList({6, 5})})}), {"elementwise"});
  const ValueId columns = Add("Transpose", {Data({6, 5})});
  ExpectSteps(Add("Relu", {Add("Reshape", {columns, IntList({30})})}), {"copy", "elementwise"});
}

TEST_F(Fusion, HalvesRunOnTheFloat32Kernels) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    const ValueId y = Add("Conv", {Input(Random({1, 3, 9}, 1, dtype)), Constant(Random({5, 3, 3}, 2, dtype))});
    const ValueId z = Add("MatMul", {Add("Relu", {y}), Constant(Random({7, 4}, 3, dtype))});
    ExpectSteps(z, {"cast", "conv", "copy", "matmul", "cast"});
  }
}

TEST_F(Fusion, AStepListsAllNodesThatItComputes) {
  const ValueId x = Data({3, 20});
  const ValueId centred = Add("Sub", {x, Mean(x)});
  const ValueId normalized = Add("Mul", {Add("Div", {centred, Deviation(centred)}), Weights({20})});
  const std::vector<StepProfile> steps =
      Profile(ErfGelu(Add("MatMul", {normalized, Weights({20, 9})}), std::sqrt(2.0F)));
  ASSERT_EQ(steps.size(), 2U);
  EXPECT_EQ(steps[0].op_types, (Names{"ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"}));
  EXPECT_EQ(steps[1].op_types, (Names{"MatMul", "Div", "Erf", "Add", "Mul", "Mul"}));
  EXPECT_EQ(steps[1].nodes.back(), "node13");
}

TEST_F(Fusion, ACopyBelongsToTheNodeThatReadsIt) {
  const ValueId padded = Pad(Data({2, 8, 4, 6}), "edge");  // Fewer channels would be read as they lie.
  const ValueId y = Add("Conv", {padded, Weights({6, 8, 3, 3})}, {{"pads", Ints(4, 1)}});
  std::vector<Names> listed;
  for (const StepProfile& step : Profile(Add("Relu", {Add("Add", {y, Data({2, 6, 7, 9})})})))
    listed.push_back(step.op_types);
  EXPECT_EQ(listed, (std::vector<Names>{{"Pad"}, {"Add"}, {"Pad", "Conv", "Add", "Relu"}, {}}));
}

}  // namespace
}  // namespace ortlite::testing
