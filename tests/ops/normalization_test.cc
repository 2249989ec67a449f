// Normalizations and losses.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

// Without epsilon, any two different values standardize to -1 and 1.
OpCase Norm(const char* name, const Tensor& data) { return OpCase(name).Attr("epsilon", 0.0).Input(data); }

TEST(InstanceNormalization, SurvivesALargeMean) {
  Norm("InstanceNormalization", Tensor::From<float>({1, 2, 2}, {1e6, 1e6 + 2, 5, 1}))
      .Opsets({1, 6, 22})
      .Input<float>({2, 3})
      .Input<float>({10, 20})
      .Expect<float>({1, 2, 2}, {8, 12, 23, 17});
}

TEST(InstanceNormalization, ChecksItsParameters) {
  Norm("InstanceNormalization", Counting({1, 2, 2}))
      .Input<float>({1})
      .Input<float>({0, 0})
      .ExpectError("the scale has shape [1], but the input has 2 channels");
  Norm("InstanceNormalization", Counting({0, 1, 2})).Input<float>({1}).Input<float>({0}).Expect(Counting({0, 1, 2}));
}

TEST(GroupNormalization, ScalesGroupsInVersionEighteenAndChannelsLater) {
  const auto norm = [] { return Norm("GroupNormalization", Counting({1, 4})).Attr("num_groups", 2); };
  norm().Opsets({18}).Input<float>({2, 3}).Input<float>({0, 10}).Expect<float>({1, 4}, {-2, 2, 7, 13});
  norm().Opsets({21}).Input(Counting({4})).Input<float>({0, 0, 0, 10}).Expect<float>({1, 4}, {-1, 2, -3, 14});
  norm().Opsets({21}).Input<float>({2, 3}).Input<float>({0, 10}).ExpectError("4 channels");
}

TEST(LayerNormalization, GivesFloat32StatisticsForFloat16Data) {
  // The squares are beyond float16.
  Norm("LayerNormalization", Numbers(DType::kFloat16, {1, 2}, {0, 1024}))
      .Input(Numbers(DType::kFloat16, {2}, {1, 2}))
      .ExpectAll({Numbers(DType::kFloat16, {1, 2}, {-1, 2}), Tensor::From<float>({1, 1}, {512}),
                  Tensor::From<float>({1, 1}, {1.0F / 512})});
}

TEST(LayerNormalization, BroadcastsItsParametersOneWay) {
  Norm("LayerNormalization", Counting({2, 2}))
      .Input<float>({2, 1}, {2, 3})
      .Input<float>({1})
      .Expect<float>({2, 2}, {-1, 3, -2, 4});
  Norm("LayerNormalization", Counting({1, 2})).Input(Counting({2, 2})).ExpectError("does not broadcast");
}

TEST(RMSNormalization, GivesTheTypeOfItsScale) {
  Norm("RMSNormalization", Tensor::From<float>({2}, {1, 7}))
      .Input<double>({5, 10})
      .Tolerance(1e-6)
      .Expect<double>({1, 14});
}

OpCase BatchNorm(const Tensor& data) {
  return Norm("BatchNormalization", data).Input<float>({2}).Input<float>({10}).Input<float>({1}).Input<float>({16});
}

TEST(BatchNormalization, UsesStoredStatisticsWithOneOutput) {
  BatchNorm(Counting({2, 1})).Opsets({1, 6, 7, 9, 15}).Expect<float>({2, 1}, {10, 10.5});
  BatchNorm(Counting({2})).Expect<float>({10, 10.5});
  BatchNorm(Counting({2})).ExpectError("outside training", 3);
}

TEST(BatchNormalization, TrainsOnTheBatch) {
  const Tensor y = Tensor::From<float>({2, 1}, {8, 12});
  const auto one = [](float value) { return Tensor::From<float>({1}, {value}); };
  const auto train = [] { return BatchNorm(Tensor::From<float>({2, 1}, {3, 7})).Attr("momentum", 0.75); };
  train().Attr("training_mode", 1).ExpectAll({y, one(2), one(13)});
  train().Opsets({6, 9}).ExpectAll({y, one(2), one(13), one(5), one(4)});
}

TEST(BatchNormalization, NonSpatialFormHasParametersPerElement) {
  const auto pair = [](float a, float b) { return Tensor::From<float>({1, 2}, {a, b}); };
  Norm("BatchNormalization", Counting({1, 1, 2}))
      .Opsets({7})
      .Attr("spatial", 0)
      .Input(pair(2, 3))
      .Input(pair(0, 1))
      .Input(pair(0, 0))
      .Input(pair(1, 4))
      .Expect<float>({1, 1, 2}, {2, 4});
  BatchNorm(Counting({1, 1, 2})).Opsets({7}).Attr("spatial", 0).Expect<float>({1, 1, 2}, {10, 10.5});
}

TEST(MeanVarianceNormalization, GivesZeroForAConstant) {
  OpCase("MeanVarianceNormalization")
      .Attr("axes", Ints{-1})
      .Input<float>({2, 2}, {1, 5, 3, 3})
      .Expect<float>({2, 2}, {-1, 1, 0, 0});
}

TEST(LpNormalization, LeavesAZeroVector) {
  const auto norm = [] { return OpCase("LpNormalization").Input<float>({2, 2}, {3, -4, 0, 0}); };
  norm().Expect<float>({2, 2}, {0.6F, -0.8F, 0, 0});
  norm().Attr("p", 1).Attr("axis", 0).Expect<float>({2, 2}, {1, -1, 0, 0});
  norm().Attr("p", 3).ExpectError("p is 3");
}

TEST(LRN, EvenWindowLeansToLaterChannels) {
  OpCase("LRN")
      .Attr("size", 2)
      .Attr("alpha", 2.0)
      .Attr("beta", 1.0)
      .Input(Counting({1, 3, 1}))
      .Expect<float>({1, 3, 1}, {1.0F / 6, 2.0F / 14, 3.0F / 10});
}

TEST(NegativeLogLikelihoodLoss, MeanDividesByTheWeightsThatCount) {
  const auto loss = [] {
    return OpCase("NegativeLogLikelihoodLoss")
        .Input(Counting({3, 2}))
        .Input<int32_t>({1, -100, 0})
        .Input<float>({1, 3});
  };
  loss().Attr("ignore_index", -100).Expect(ScalarTensor(DType::kFloat32, -11.0 / 4));
  loss().Attr("ignore_index", -100).Attr("reduction", "none").Expect<float>({-6, 0, -5});
  loss().ExpectError("the target -100 is not one of 2 classes");
}

TEST(SoftmaxCrossEntropyLoss, NormalizesOverClassesAlone) {
  const float half = std::log(0.5F);
  OpCase("SoftmaxCrossEntropyLoss")
      .Opsets({12, 13})
      .Attr("reduction", "sum")
      .Input<float>({1, 2, 2}, {1, 9, 1, 9})
      .Input<int64_t>({1, 2}, {0, 1})
      .ExpectAll({ScalarTensor(DType::kFloat32, -2 * half), Tensor::From<float>({1, 2, 2}, {half, half, half, half})});
}

}  // namespace
}  // namespace ortlite::testing
