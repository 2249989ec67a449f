// Rules that reorder a graph, or rid it of copies. Each case also checks the results against the reference kernels.
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/harness/dice.h"
#include "tests/harness/graph_case.h"

namespace ortlite::testing {
namespace {

class Rewrites : public ::testing::Test, protected GraphCase {
 protected:
  ValueId Data(const Shape& shape) { return Input(dice_.Floats(shape)); }
  ValueId Weights(const Shape& shape) { return Parameter(dice_.Floats(shape, 0.2F)); }

  // Channels last in memory.
  ValueId Image(int64_t channels, int64_t height, int64_t width) {
    return Add("Transpose", {Data({2, height, width, channels})}, {{"perm", Ints{0, 3, 1, 2}}});
  }
  ValueId Pointwise(ValueId x, int64_t inputs, int64_t outputs = 9) {
    return Add("Conv", {x, Weights({outputs, inputs, 1, 1}), Weights({outputs})});
  }
  ValueId Resize(ValueId x, const Ints& sizes, Attributes attributes = {{"mode", "linear"}}) {
    return Add("Resize", {x, kNoValue, kNoValue, IntList(sizes)}, std::move(attributes));
  }

  // Checks the graph, and starts another. Returns the output shapes of the steps whose kernel starts with `kernel`.
  std::vector<Shape> ShapesOf(std::string_view kernel, ValueId output) {
    std::vector<StepProfile> steps;
    Output(output).Run({.guarded = false}, &steps);
    ExpectSameAsReference();
    static_cast<GraphCase&>(*this) = GraphCase();
    std::vector<Shape> shapes;
    for (const StepProfile& step : steps) {
      if (step.kernel.starts_with(kernel)) shapes.push_back(step.output_shape);
    }
    return shapes;
  }

  Dice dice_{0};
};

using Shapes = std::vector<Shape>;

TEST_F(Rewrites, AnAverageWithoutPaddingComesBeforeAPointwiseConv) {
  const auto pooled = [&](const char* pool, Attributes attributes) {
    attributes.insert(attributes.end(), {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
    return ShapesOf("conv", Add(pool, {Pointwise(Image(6, 7, 9), 6)}, attributes));
  };
  EXPECT_EQ(pooled("AveragePool", {}), (Shapes{{2, 9, 3, 4}}));
  EXPECT_EQ(pooled("AveragePool", {{"ceil_mode", 1}, {"count_include_pad", 1}}), (Shapes{{2, 9, 4, 5}}));
  EXPECT_EQ(pooled("AveragePool", {{"pads", Ints{1, 0, 0, 0}}, {"count_include_pad", 1}}), (Shapes{{2, 9, 7, 9}}));
  EXPECT_EQ(pooled("MaxPool", {}), (Shapes{{2, 9, 7, 9}}));
}

TEST_F(Rewrites, APointwiseConvComesBeforeAnEnlargement) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    const ValueId large = Resize(Image(64, 3, 4), {2, 64, 7, 9}, {{"mode", mode}});
    EXPECT_EQ(ShapesOf("conv", Pointwise(large, 64)), (Shapes{{2, 9, 3, 4}}));
  }
  const ValueId scales = Constant(Tensor::From<float>({4}, {1, 1, 2, 2}));
  const std::vector<ValueId> parts = {Image(3, 6, 8), Image(5, 6, 8), Resize(Image(70, 2, 3), {2, 70, 6, 8}),
                                      Add("Resize", {Image(64, 3, 4), kNoValue, scales}), Image(4, 6, 8)};
  EXPECT_EQ(ShapesOf("conv", Add("Relu", {Pointwise(Add("Concat", parts, {{"axis", 1}}), 146, 130)})),
            (Shapes{{2, 130, 2, 3}, {2, 130, 3, 4}, {2, 130, 6, 8}, {2, 130, 6, 8}}));
}

TEST_F(Rewrites, AResizeStaysIfItTouchesChannelsOrExtrapolates) {
  const Shapes large = {{2, 9, 7, 9}};
  EXPECT_EQ(ShapesOf("conv", Pointwise(Resize(Image(64, 3, 4), {2, 70, 7, 9}), 70)), large);
  const Attributes reordered = {{"mode", "linear"}, {"axes", Ints{0, 2, 3, 1}}};
  EXPECT_EQ(ShapesOf("conv", Pointwise(Resize(Image(64, 3, 4), {2, 7, 9, 64}, reordered), 64)), large);
  const ValueId roi = Constant(Tensor::From<float>({8}, {0, 0, -0.5F, 0, 1, 1, 1, 1}));
  const ValueId cropped = Add("Resize", {Image(64, 3, 4), roi, kNoValue, IntList({2, 64, 7, 9})},
                              {{"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 3.0}});
  EXPECT_EQ(ShapesOf("conv", Pointwise(cropped, 64)), large);
}

TEST_F(Rewrites, AnEnlargedResultIsRearrangedWhileItIsSmall) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    EXPECT_EQ(ShapesOf("copy", Resize(Image(5, 4, 6), {2, 5, 17, 23}, {{"mode", mode}})), (Shapes{{2, 5, 4, 6}}));
  }
}

TEST_F(Rewrites, AnActivationPassesViewsToBecomeAnEpilogue) {
  const auto tokens = [&] {
    return Add("Transpose", {Add("Reshape", {Pointwise(Image(6, 4, 5), 6), IntList({2, 9, 20})})},
               {{"perm", Ints{0, 2, 1}}});
  };
  EXPECT_EQ(ShapesOf("elementwise", Add("Gelu", {tokens()})), Shapes());
  const ValueId biased = Add("Add", {Add("MatMul", {Data({6, 5}), Weights({5, 8})}), Weights({8})});
  EXPECT_EQ(ShapesOf("elementwise", Add("Relu", {Add("Reshape", {biased, IntList({2, 3, 8})})})), Shapes());

  const ValueId shared = tokens();
  Output(shared);
  EXPECT_EQ(ShapesOf("elementwise", Add("Gelu", {shared})).size(), 1U);
}

TEST_F(Rewrites, ShuffledChannelsStayLast) {
  for (const int64_t groups : {2, 3}) {
    ValueId x = Add("Reshape", {Image(groups * 19, 4, 5), IntList({2, groups, 19, 4, 5})});
    x = Add("Reshape", {Add("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3, 4}}}), IntList({2, groups * 19, 4, 5})});
    EXPECT_EQ(ShapesOf("copy", Add("GlobalAveragePool", {Pointwise(x, groups * 19)})).size(), 1U);
  }
  const ValueId large = Add("DepthToSpace", {Image(20, 3, 4)}, {{"blocksize", 2}});
  EXPECT_EQ(ShapesOf("copy", Add("GlobalAveragePool", {Pointwise(large, 5)})).size(), 1U);
}

TEST_F(Rewrites, GrowingConcatsShareOneBuffer) {
  std::vector<ValueId> features = {Add("Relu", {Image(9, 5, 7)})};
  for (int64_t layer = 1; layer < 5; ++layer)
    features.push_back(Pointwise(Add("Concat", features, {{"axis", 1}}), 9 * layer));
  EXPECT_EQ(ShapesOf("copy", Add("GlobalAveragePool", {Add("Concat", features, {{"axis", 1}})})), Shapes());

  const ValueId x = Data({3, 3});
  const ValueId y = Data({3, 3});
  Output(Add("Concat", {x, y}, {{"axis", 0}})).Output(Add("Concat", {x, y, x}, {{"axis", 1}}));
  Output(Add("Concat", {x, x, y, y}, {{"axis", 1}})).ExpectSameAsReference(0);
}

TEST_F(Rewrites, OneConstantIndexAndAnEmptyPadMoveNothing) {
  for (const Tensor& index : {Tensor::From<int64_t>({}, {-1}), Tensor::From<int32_t>({1, 1}, {1})}) {
    const ValueId part =
        Add("Gather", {Add("Pad", {Data({4, 3, 5}), IntList(Ints(6, 0))}), Constant(index)}, {{"axis", 1}});
    EXPECT_EQ(ShapesOf("", Add("Relu", {part})).size(), 1U);
  }
  EXPECT_EQ(ShapesOf("pad", Add("Pad", {Data({4, 3}), IntList({0, 1, 0, -1})})).size(), 1U);
  Output(Add("Gather", {Data({4, 3}), IntList({4})})).ExpectError("4");
}

}  // namespace
}  // namespace ortlite::testing
