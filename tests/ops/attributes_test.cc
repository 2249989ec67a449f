// An attribute or input is honoured, has no effect on the results, or is refused by name.
#include <gtest/gtest.h>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

TEST(Attributes, ThatNoParserReadsAreRefusedByName) {
  OpCase("LeakyRelu").Opsets({1, 18, 29}).Attr("alfa", 0.5).Input<float>({-1}).ExpectError("\"alfa\"");
  OpCase("Relu").Attr("a", 1).Attr("b", "x").Input<float>({7}).ExpectError(R"(attributes "a", "b")");
  OpCase("Gelu", "com.microsoft").Attr("approximate", "tanh").Input<float>({7}).ExpectError("\"approximate\"");
  OpCase("Constant").Attr("value_int", 1).Attr("dtype", 1).ExpectError("\"dtype\"");
  OpCase("HammingWindow").Opsets({17}).Attr("alpha", 0.5).Input<int64_t>({}, {4}).ExpectError("\"alpha\"");
}

TEST(Attributes, OfAWrappedOperatorAreCheckedToo) {
  const auto conv = [] {
    return OpCase("FusedConv", "com.microsoft").Input(Counting({1, 1, 3})).Input(Counting({1, 1, 1}));
  };
  conv().Attr("strides", Ints{2}).Expect<float>({1, 1, 2}, {1, 3});
  conv().Attr("stride", Ints{2}).ExpectError("\"stride\"");
  conv().Attr("activation_slope", 0.5).ExpectError("\"activation_slope\"");
}

TEST(Attributes, BesideTheInputThatReplacedThemAreRefused) {
  OpCase("Clip").Attr("min", 0.0).Input<float>({-3}).Input<float>({-1}).ExpectError("\"min\"");
  OpCase("ReduceSum").Attr("axes", Ints{0}).Input(Counting({2, 2})).Input<int64_t>({1}).ExpectError("\"axes\"");
  OpCase("TopK").Attr("k", 1).Input(Counting({2})).Input<int64_t>({2}).ExpectError("\"k\"", 2);
  OpCase("Dropout").Attr("ratio", 0.5).Input<float>({1}).Input<float>({0}).ExpectError("\"ratio\"");
}

TEST(Attributes, WithoutEffectAreAccepted) {
  OpCase("Relu").Opsets({1}).Attr("consumed_inputs", Ints{0}).Input<float>({-1}).Expect<float>({0});
  OpCase("Relu").Attr("__origin", "layer1").Input<float>({-1}).Expect<float>({0});
  OpCase("Add").Opsets({6}).Attr("axis", 0).Input<float>({1}).Input<float>({2}).Expect<float>({3});
}

TEST(Axes, MayBeNamedTwice) {
  OpCase("ReduceSum").Input(Counting({2, 3})).Input<int64_t>({1, -1}).Expect<float>({2, 1}, {6, 15});
  OpCase("ReduceMean")
      .Opsets({11})
      .Attr("axes", Ints{0, 1, 0})
      .Attr("keepdims", 0)
      .Input(Counting({2, 3}))
      .Expect<float>({}, {3.5});
  OpCase("Squeeze").Input(Counting({1, 2})).Input<int64_t>({0, -2}).Expect<float>({1, 2});
  OpCase("MeanVarianceNormalization").Attr("axes", Ints{0, -1}).Input<float>({1, 3}).Expect<float>({-1, 1});
  const auto pad = [](std::initializer_list<int64_t> pads) {
    return OpCase("Pad").Input<float>({5}).Input<int64_t>(pads).NoInput().Input<int64_t>({0, -1});
  };
  pad({1, 1, 0, 0}).Expect<float>({0, 5});
  pad({1, 0, 0, 1}).ExpectError("different amounts");
}

TEST(StashType, ZeroMeansTheDefault) {
  const auto norm = [](const char* op_type) {
    return OpCase(op_type)
        .Attr("stash_type", 0)
        .Attr("epsilon", 0.0)
        .Input<float>({1, 2}, {-3, 3})
        .Input<float>({1, 2});
  };
  for (const char* op_type : {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}) {
    norm(op_type).Expect<float>({1, 2}, {-1, 2});
  }
  norm("GroupNormalization").Attr("num_groups", 1).Input<float>({0, 0}).Expect<float>({1, 2}, {-1, 2});
  OpCase("Range").Attr("stash_type", 0).Input<float>({0}).Input<float>({2}).Input<float>({1}).Expect<float>({0, 1});
}

TEST(MeanVarianceNormalization, HonoursTheFlagsOfItsFirstVersion) {
  const auto norm = [] {
    return OpCase("MeanVarianceNormalization").Opsets({1, 8}).Input<float>({1, 2, 1, 2}, {0, 6, 2, 8});
  };
  norm().Expect<float>({1, 2, 1, 2}, {-1, 1, -1, 1});
  norm().Attr("normalize_variance", 0).Expect<float>({1, 2, 1, 2}, {-3, 3, -3, 3});
  norm().Attr("normalize_variance", 0).Attr("across_channels", 1).Expect<float>({1, 2, 1, 2}, {-4, 2, -2, 4});
}

}  // namespace
}  // namespace ortlite::testing
