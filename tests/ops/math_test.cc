#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kBeyondDouble = (int64_t{1} << 53) + 1;

Tensor Filled(const Shape& shape, double value, DType dtype = DType::kFloat32) {
  return Numbers(dtype, shape, std::vector<double>(ElementCount(shape), value));
}

TEST(Reduce, TakesAxesInEitherForm) {
  OpCase("ReduceSum")
      .Opsets({1, 11})
      .Attr("axes", Ints{-1, 0})
      .Input(Counting({2, 2, 2}))
      .Expect<float>({1, 2, 1}, {14, 22});
  OpCase("ReduceMean").Attr("keepdims", 0).Input(Counting({2, 2})).Input<int64_t>({0}).Expect<float>({2, 3});
  OpCase("ReduceProd").Attr("keepdims", 0).Input(Counting({2, 2})).Expect(Filled({}, 24));
  OpCase("ReduceSumSquare").Attr("noop_with_empty_axes", 1).Input<float>({-2, 3}).Expect<float>({4, 9});
  OpCase("ReduceSum").Input(Counting({2, 2})).Input<int64_t>({2}).ExpectError("2");
}

TEST(Reduce, GivesIdentitiesForEmptySets) {
  OpCase("ReduceMax").Input(Counting({0})).Expect<float>({-kInfinity});
  OpCase("ReduceMax").Input(Counting({0}, DType::kInt8)).Expect<int8_t>({-128});
  OpCase("ReduceMin").Input(Counting({0}, DType::kInt64)).Expect<int64_t>({INT64_MAX});
  OpCase("ReduceMin").Input(Counting({0}, DType::kBool)).Expect<bool>({true});
  OpCase("ReduceLogSumExp").Input(Counting({0})).Expect<float>({-kInfinity});
  OpCase("ReduceMean").Input(Counting({0})).Expect<float>({kNan});
  OpCase("ReduceMean").Input(Counting({0}, DType::kInt32)).ExpectError("division by zero");
}

TEST(Reduce, LosesNothing) {
  OpCase("ReduceMean").Input(Filled({1 << 18}, 1000.1)).Expect<float>({1000.1F});
  OpCase("ReduceSum").Input<int64_t>({kBeyondDouble - 1, 1}).Expect<int64_t>({kBeyondDouble});
  OpCase("ReduceMean").Input<int32_t>({-3, -4}).Expect<int32_t>({-3});
  OpCase("ReduceMax").Input<float>({1, kNan, 2}).Expect<float>({kNan});
  OpCase("ReduceLogSumExp").Input<float>({1000, 1000}).Expect<float>({1000 + std::log(2.0F)});
}

TEST(GlobalPool, ReducesSpatialAxes) {
  OpCase("GlobalAveragePool").Input(Counting({1, 2, 3})).Expect<float>({1, 2, 1}, {2, 5});
  OpCase("GlobalMaxPool").Input(Counting({2, 2})).Expect(Counting({2, 2}));
  OpCase("GlobalLpPool").Attr("p", 3).Input<float>({1, 1, 3}, {3, -4, 5}).Expect<float>({1, 1, 1}, {6});
  OpCase("GlobalLpPool").Opsets({1}).Attr("p", 0.5).Input<float>({1, 1, 2}, {4, 9}).Expect<float>({1, 1, 1}, {25});
  OpCase("GlobalMaxPool").Input(Counting({2})).ExpectError("[2]");
}

TEST(ArgMax, BreaksTies) {
  OpCase("ArgMax").Input<float>({3, 2}, {1, 5, 2, 5, 2, 0}).Expect<int64_t>({1, 2}, {1, 0});
  OpCase("ArgMax")
      .Attr("select_last_index", 1)
      .Input<float>({3, 2}, {1, 5, 2, 5, 2, 0})
      .Expect<int64_t>({1, 2}, {2, 1});
  OpCase("ArgMin").Input<float>({1, kNan, 0}).Expect<int64_t>({1});
  OpCase("ArgMax").Input<int64_t>({kBeyondDouble - 1, kBeyondDouble}).Expect<int64_t>({1});
  OpCase("ArgMax").Input(Counting({0, 2})).ExpectError("[0,2]");
}

TEST(Cumulative, RunsEitherWay) {
  OpCase("CumSum")
      .Attr("reverse", 1)
      .Attr("exclusive", 1)
      .Input(Counting({3, 2}))
      .Input<int32_t>({0})
      .Expect<float>({3, 2}, {8, 10, 5, 6, 0, 0});
  OpCase("CumProd").Input<int32_t>({2, -3, 4}).Input<int64_t>({-1}).Expect<int32_t>({2, -6, -24});
}

TEST(Softmax, OldVersionsFlatten) {
  OpCase("Softmax").Opsets({1, 11}).Input(Filled({1, 2, 2}, 500)).Expect(Filled({1, 2, 2}, 0.25));
  OpCase("Softmax").Attr("axis", 1).Input(Filled({1, 2, 2}, 500)).Expect(Filled({1, 2, 2}, 0.5));
  OpCase("LogSoftmax").Input<float>({-kInfinity, -1000, 0}).Expect<float>({-kInfinity, -1000, 0});
  OpCase("Hardmax").Opsets({11}).Input(Counting({1, 2, 2})).Expect<float>({1, 2, 2}, {0, 0, 0, 1});
  OpCase("Hardmax").Attr("axis", 0).Input<float>({2, 2}, {1, 2, 1, 3}).Expect<float>({2, 2}, {1, 0, 0, 1});
}

TEST(MatMul, TakesVectorsAndBatches) {
  OpCase("MatMul").Input(Counting({3})).Input(Counting({3})).Expect(Filled({}, 14));
  OpCase("MatMul").Input(Counting({2})).Input(Counting({2, 2, 1})).Expect<float>({2, 1}, {5, 11});
  OpCase("MatMul")
      .Input(Counting({2, 1, 1, 2}))
      .Input(Counting({2, 2, 1}))
      .Expect<float>({2, 2, 1, 1}, {5, 11, 11, 25});
  OpCase("MatMul").Input(Counting({2, 0})).Input(Counting({0, 3})).Expect(Filled({2, 3}, 0));
  OpCase("MatMul")
      .Input<int64_t>({kBeyondDouble, 2})
      .Input<int64_t>({2, 1}, {-1, 1})
      .Expect<int64_t>({2 - kBeyondDouble});
  OpCase("MatMul").Input(Counting({2, 3})).Input(Counting({2, 3})).ExpectError("[2,3] and [2,3]");
}

TEST(MatMul, MatchesItsDefinitionAcrossTiles) {
  constexpr int64_t kRows = 35, kDepth = 70, kColumns = 50;
  const Tensor a = Random({kRows, kDepth}, 1);
  const Tensor b = Random({kDepth, kColumns}, 2);
  std::vector<double> product(kRows * kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    for (int64_t k = 0; k < kDepth; ++k) {
      product[i] += a.values<float>()[i / kColumns * kDepth + k] * b.values<float>()[k * kColumns + i % kColumns];
    }
  }
  OpCase("MatMul").Input(a).Input(b).Expect(Numbers(DType::kFloat32, {kRows, kColumns}, product));
}

TEST(Gemm, ScalesAndTransposes) {
  OpCase("Gemm")
      .Opsets({6, 13})
      .Attr("transA", 1)
      .Attr("alpha", 2.0)
      .Attr("beta", -1.0)
      .Input(Counting({2, 2}))
      .Input(Counting({2, 1}))
      .Input<float>({4})
      .Expect<float>({2, 1}, {10, 16});
  OpCase("Gemm")
      .Attr("alpha", 0.5)
      .Attr("beta", 0.5)
      .Input<int32_t>({1, 1}, {3})
      .Input<int32_t>({1, 1}, {1})
      .Input<int32_t>({1})
      .Expect<int32_t>({1, 1}, {2});
  OpCase("Gemm").Input(Counting({1, 1})).Input(Counting({1, 1})).Input(Counting({2})).ExpectError("[2]");
}

OpCase Einsum(const char* equation) { return OpCase("Einsum").Attr("equation", equation); }

TEST(Einsum, ContractsAndPermutes) {
  Einsum("ii").Input(Counting({2, 2})).Expect(Filled({}, 5));
  Einsum("iji->ji").Input(Counting({2, 2, 2})).Expect<float>({2, 2}, {1, 6, 3, 8});
  Einsum("bA").Input(Counting({2, 2})).Expect<float>({2, 2}, {1, 3, 2, 4});
  Einsum("i, j -> ji").Input(Counting({2})).Input<float>({1, 10}).Expect<float>({2, 2}, {1, 2, 10, 20});
  Einsum("i,ij,j->").Input(Counting({2})).Input(Counting({2, 2})).Input(Counting({2})).Expect(Filled({}, 27));
  Einsum("...i,...i").Input(Counting({2, 1, 2})).Input(Counting({2, 2})).Expect<float>({2, 2}, {5, 11, 11, 25});
  Einsum("ij,jk").Input(Counting({2, 0})).Input(Counting({0, 1})).Expect(Filled({2, 1}, 0));
}

TEST(Einsum, RefusesBadEquations) {
  Einsum("i,j").Input(Counting({2})).ExpectError("2 terms for 1 inputs");
  Einsum("i..j").Input(Counting({2, 2})).ExpectError("i..j");
  Einsum("i->k").Input(Counting({2})).ExpectError("label k");
  Einsum("i...jk").Input(Counting({2})).ExpectError("does not fit shape [2]");
  Einsum("i,i").Input(Counting({2})).Input(Counting({3})).ExpectError("size 2");
}

TEST(Det, PivotsAndHandlesDegenerateMatrices) {
  OpCase("Det").Input<float>({2, 2, 2}, {0, 2, 3, 0, 0, 1, 0, 2}).Expect<float>({-6, 0});
  OpCase("Det").Input(Counting({1, 0, 0})).Expect<float>({1});
  OpCase("Det").Input(Counting({2, 3})).ExpectError("[2,3]");
}

TEST(Dft, MatchesItsDefinitionAtAnyLength) {
  for (const int64_t length : {1, 2, 12, 31, 37, 202}) {
    const Tensor signal = Random({1, length, 2}, 3, DType::kFloat64);
    const auto x = signal.values<double>();
    std::vector<double> spectrum;
    for (int64_t k = 0; k < length; ++k) {
      std::complex<double> sum;
      for (int64_t n = 0; n < length; ++n) {
        const double turns = static_cast<double>(k * n) / static_cast<double>(length);
        sum += std::complex(x[2 * n], x[2 * n + 1]) * std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      spectrum.insert(spectrum.end(), {sum.real(), sum.imag()});
    }
    const Tensor expected = Numbers(DType::kFloat64, signal.shape(), spectrum);
    OpCase("DFT").Opsets({17, 20}).Input(signal).Expect(expected);
    OpCase("DFT").Attr("inverse", 1).Input(expected).Expect(signal);
  }
}

TEST(Dft, OneSidedTransformsInvertEachOther) {
  for (const int64_t length : {6, 7}) {
    const Tensor signal = Random({2, length, 3, 1});
    const Value spectrum = OpCase("DFT").Opsets({17}).Attr("onesided", 1).Input(signal).Run()[0];
    OpCase("DFT")
        .Attr("onesided", 1)
        .Attr("inverse", 1)
        .Input(spectrum)
        .Input<int64_t>({length})
        .Input<int64_t>({1})
        .Expect(signal);
  }
}

TEST(Dft, PadsAndValidates) {
  OpCase("DFT").Input<float>({1, 1}, {3}).Input<int32_t>({2}).Expect<float>({2, 2}, {3, 0, 3, 0});
  OpCase("DFT").Input(Counting({2, 1})).Input<int32_t>({0}).ExpectError("positive");
  OpCase("DFT").Input(Counting({2, 1})).NoInput().Input<int64_t>({-1}).ExpectError("axis 1");
}

TEST(Stft, SlidesAWindow) {
  OpCase("STFT")
      .Input(Counting({1, 5}))
      .Input<int64_t>({2})
      .Input<float>({1, 10})
      .Expect<float>({1, 2, 2, 2}, {21, 0, -19, 0, 43, 0, -37, 0});
  OpCase("STFT").Input(Counting({1, 5, 1})).Input<int64_t>({0}).ExpectError("frame_step");
  OpCase("STFT").Input(Counting({1, 5, 1})).Input<int64_t>({1}).Input(Counting({6})).ExpectError("frame of 6");
}

TEST(SignalWeights, HaveTheirShapes) {
  OpCase("HannWindow").Input<int64_t>({4}).Expect<float>({0, 0.5, 1, 0.5});
  OpCase("BlackmanWindow").Attr("periodic", 0).Input<int64_t>({3}).Expect<float>({0, 1, 0});
  OpCase("BlackmanWindow").Attr("output_datatype", DType::kInt32).Input<int64_t>({2}).Expect<int32_t>({0, 1});
  OpCase("HammingWindow").Attr("periodic", 0).Input<int64_t>({1}).Expect<float>({1});
  OpCase("HannWindow").Input<int64_t>({-1}).ExpectError("-1");
  OpCase("MelWeightMatrix")
      .Input<int32_t>({2})
      .Input<int32_t>({8})
      .Input<int32_t>({8000})
      .Input<float>({0})
      .Input<float>({5000})
      .ExpectError("5000");
}

constexpr int64_t kDraws = 20000;

// The mean may miss by five standard errors, and the deviation by 5%.
void ExpectMoments(const Value& draws, double mean, double deviation) {
  double sum = 0;
  double squares = 0;
  for (const double value : Widen<double>(draws.tensor())) {
    sum += value;
    squares += (value - mean) * (value - mean);
  }
  EXPECT_EQ(draws.tensor().size(), kDraws);
  EXPECT_NEAR(sum / kDraws, mean, 5 * deviation / std::sqrt(kDraws));
  EXPECT_NEAR(std::sqrt(squares / kDraws), deviation, 0.05 * deviation);
}

OpCase Seeded(const char* op_type, double seed = 1) { return OpCase(op_type).Attr("seed", seed); }

TEST(RandomOps, FollowTheirDistributions) {
  ExpectMoments(Seeded("RandomNormal").Attr("shape", Ints{kDraws}).Attr("mean", 3.0).Attr("scale", 2.0).Run()[0], 3, 2);
  ExpectMoments(Seeded("RandomUniformLike").Attr("low", -5.0).Input(Filled({kDraws}, 0)).Run()[0], -2, std::sqrt(3));
  ExpectMoments(Seeded("Bernoulli").Attr("dtype", DType::kBool).Input(Filled({kDraws}, 0.2)).Run()[0], 0.2, 0.4);
  ExpectMoments(Seeded("Multinomial")
                    .Attr("sample_size", kDraws)
                    .Input<float>({1, 4}, {-kInfinity, 900, 900 + std::log(4.0F), -kInfinity})
                    .Run()[0],
                1.8, 0.4);
}

TEST(RandomOps, SeedDecidesTheNumbers) {
  const auto draw = [](double seed) { return Seeded("RandomUniform", seed).Attr("shape", Ints{8}).Run()[0].tensor(); };
  EXPECT_TRUE(Identical(draw(1), draw(1)));
  EXPECT_FALSE(Identical(draw(1), draw(1.5)));
}

TEST(RandomOps, RefuseWhatHasNoDistribution) {
  OpCase("RandomNormalLike").Input<int32_t>({1}).ExpectError("int32");
  OpCase("Multinomial").Input<float>({1, 2}, {0, kNan}).ExpectError("row 0");
}

TEST(Dropout, OnlyDropsInTraining) {
  const Tensor x = Counting({2});
  OpCase("Dropout").Opsets({7, 12, 22}).Input(x).Expect(x);
  OpCase("Dropout").Opsets({6}).Attr("is_test", 1).Input(x).ExpectAll({x, Filled({2}, 1)});
  OpCase("Dropout").Input(x).Input<float>({0.5}).Input<bool>({false}).ExpectAll({x, Filled({2}, 1, DType::kBool)});
  OpCase("Dropout").Input(x).Input<float>({1}).Input<bool>({true}).ExpectError("ratio");

  const std::vector<Value> trained =
      OpCase("Dropout").Attr("seed", 1).Input(Filled({kDraws}, 4)).Input<float>({0.2F}).Input<bool>({true}).Run(2);
  ExpectMoments(trained[1], 0.8, 0.4);
  for (int64_t i = 0; i < kDraws; ++i) {
    ASSERT_FLOAT_EQ(trained[0].tensor().values<float>()[i], trained[1].tensor().values<bool>()[i] ? 5 : 0);
  }
}

TEST(LogCumSumExp, IsStableAndKeepsSpecialValues) {
  const float ln2 = std::numbers::ln2_v<float>;
  OpCase("LogCumSumExp")
      .Input<float>({2, 2}, {1000, -1000, 1000, -1000})
      .Expect<float>({2, 2}, {1000, -1000, 1000 + ln2, ln2 - 1000});
  OpCase("LogCumSumExp")
      .Attr("axis", -1)
      .Input<float>({-kInfinity, -kInfinity, 1, kInfinity, kInfinity, kNan, kInfinity})
      .Expect<float>({-kInfinity, -kInfinity, 1, kInfinity, kInfinity, kNan, kNan});
}

TEST(Gemm, TakesAnyRankFromVersion29) {
  const auto gemm = [](const Shape& a) {
    return OpCase("Gemm").Attr("transA", 1).Input(Counting(a)).Input<float>({2, 1}, {1, 10});
  };
  gemm({2}).Expect<float>({21});
  gemm({2, 2, 1}).Input<float>({100}).Expect<float>({2, 1, 1}, {121, 143});
  gemm({2}).Opsets({13}).ExpectError("rank 2");
}

TEST(GroupedMatMul, SelectsForFewRowsAndForMany) {
  const auto grouped = [](const Tensor& rows, const Tensor& indices) {
    return OpCase("GroupedMatMul").Input(rows).Input(Counting({2, 2, 2})).Input(indices);
  };
  const Tensor one_row = Numbers(DType::kFloat32, {1, 2}, {1, 10});
  const Tensor two_rows = Numbers(DType::kFloat32, {2, 2}, {1, 10, -1, 0});
  const Tensor four = Numbers(DType::kInt32, {2, 2}, {1, 0, 1, 1});
  grouped(one_row, Numbers(DType::kInt64, {1, 2}, {1, 0})).Expect<float>({1, 2, 2}, {75, 86, 31, 42});
  grouped(one_row, Numbers(DType::kInt64, {1, 1}, {1})).Attr("transB", 1).Expect<float>({1, 1, 2}, {65, 87});
  grouped(two_rows, four).Input(Counting({2, 2})).Expect<float>({2, 2, 2}, {78, 90, 32, 44, -2, -2, -2, -2});
  grouped(two_rows, four).Attr("transB", 1).Expect<float>({2, 2, 2}, {65, 87, 21, 43, -5, -7, -5, -7});
  for (const double wrong : {-1, 2}) {
    grouped(one_row, Numbers(DType::kInt64, {1, 1}, {wrong})).ExpectError("out of range");
    grouped(one_row, Numbers(DType::kInt64, {1, 3}, {0, wrong, 0})).ExpectError("out of range");
  }
}

}  // namespace
}  // namespace ortlite::testing
