#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kBeyondDouble = (int64_t{1} << 53) + 1;

TEST(Broadcast, RepeatsEitherOperand) {
  OpCase("Sub").Input<float>({2, 1}, {10, 20}).Input<float>({1, 2, 3}).Expect<float>({2, 3}, {9, 8, 7, 19, 18, 17});
  OpCase("Add").Input(Counting({0, 1})).Input(Counting({3})).Expect(Counting({0, 3}));
  OpCase("Add").Input(Counting({2})).Input(Counting({3})).ExpectError("[3]");
  OpCase("Add").Input<float>({1}).Input<int32_t>({1}).ExpectError("int32");
}

TEST(Broadcast, CoversLongRows) {
  std::vector<double> products;
  for (int row = 1; row <= 2; ++row) {
    for (int column = 1; column <= 1100; ++column) products.push_back(row * column);
  }
  OpCase("Mul").Input(Counting({2, 1})).Input(Counting({1100})).Expect(Numbers(DType::kFloat32, {2, 1100}, products));
}

TEST(Broadcast, OldFormAlignsAtAxis) {
  const auto old = [](const char* op_type) { return OpCase(op_type).Opsets({1, 6}).Attr("broadcast", 1); };
  old("Add").Attr("axis", 0).Input(Counting({2, 2})).Input<float>({10, 20}).Expect<float>({2, 2}, {11, 12, 23, 24});
  old("Add").Input(Counting({2, 2})).Input<float>({10, 20}).Expect<float>({2, 2}, {11, 22, 13, 24});
  old("Pow").Attr("axis", 0).Input(Counting({2, 2})).Input<float>({2, 1}).Expect<float>({2, 2}, {1, 4, 3, 4});
  old("Mul").Attr("axis", 1).Input(Counting({2, 2})).Input(Counting({2, 2})).ExpectError("from axis 1");
}

TEST(Integers, OverflowWraps) {
  OpCase("Add").Input<int64_t>({kMax, kBeyondDouble}).Input<int64_t>({1, 0}).Expect<int64_t>({kMin, kBeyondDouble});
  OpCase("Mul").Input<int8_t>({100, -100}).Input<int8_t>({2, 2}).Expect<int8_t>({-56, 56});
  OpCase("Sub").Input<uint16_t>({0}).Input<uint16_t>({1}).Expect<uint16_t>({65535});
  OpCase("Neg").Input<int64_t>({kMin, 5}).Expect<int64_t>({kMin, -5});
  OpCase("Abs").Input<int64_t>({kMin, -5}).Expect<int64_t>({kMin, 5});
}

TEST(Integers, DivisionTruncates) {
  OpCase("Div").Input<int64_t>({-7, 7, kMin}).Input<int64_t>({2, -2, -1}).Expect<int64_t>({-3, -3, kMin});
  OpCase("Div").Input<int32_t>({INT32_MIN}).Input<int32_t>({-1}).Expect<int32_t>({INT32_MIN});
  OpCase("Div").Input<uint64_t>({5, UINT64_MAX}).Input<uint64_t>({UINT64_MAX}).Expect<uint64_t>({0, 1});
  OpCase("Div").Input<int32_t>({4}).Input<int32_t>({0}).ExpectError("division by zero");
}

TEST(Mod, TakesTheSignOfDivisorOrDividend) {
  OpCase("Mod").Input<int64_t>({-7, 7, -6, kMin}).Input<int64_t>({3, -3, 3, -1}).Expect<int64_t>({2, -2, 0, 0});
  OpCase("Mod").Attr("fmod", 1).Input<int64_t>({-7, kBeyondDouble}).Input<int64_t>({3, 2}).Expect<int64_t>({-1, 1});
  OpCase("Mod").Attr("fmod", 1).Input<float>({-7.5, 1}).Input<float>({2, 0}).Expect<float>({-1.5, kNan});
  OpCase("Mod").Input<uint8_t>({4}).Input<uint8_t>({0}).ExpectError("division by zero");
}

TEST(Pow, MixesTypes) {
  OpCase("Pow")
      .Input<int64_t>({3, 2, -1, 1})
      .Input<int64_t>({39, -1, -3, -2})
      .Expect<int64_t>({4052555153018976267, 0, -1, 1});
  OpCase("Pow").Input<int64_t>({3, 10, -4}).Input<float>({39, 0.5, 0.5}).Expect<int64_t>({4052555153018976267, 3, 0});
  OpCase("Pow").Input<float>({-1, -2, -2}).Input<int64_t>({kBeyondDouble, 2, -1}).Expect<float>({-1, 4, -0.5});
  OpCase("Pow").Input<int32_t>({-1}).Input<uint64_t>({UINT64_MAX}).Expect<int32_t>({-1});
  OpCase("Pow").Input<int32_t>({0}).Input<int32_t>({-1}).ExpectError("division by zero");
}

TEST(Bits, ShiftsPastTheWidthGiveZero) {
  OpCase("BitShift")
      .Attr("direction", "LEFT")
      .Input<uint8_t>({129})
      .Input<uint8_t>({1, 8, 200})
      .Expect<uint8_t>({2, 0, 0});
  OpCase("BitShift")
      .Attr("direction", "RIGHT")
      .Input<uint64_t>({UINT64_MAX})
      .Input<uint64_t>({63, 64})
      .Expect<uint64_t>({1, 0});
  OpCase("BitShift").Input<uint8_t>({1}).Input<uint8_t>({1}).ExpectError("direction");
  OpCase("BitwiseNot").Input<int8_t>({0, -128}).Expect<int8_t>({-1, 127});
}

TEST(Comparison, IsExactInEveryType) {
  OpCase("Less").Input<int64_t>({kBeyondDouble - 1, -1}).Input<int64_t>({kBeyondDouble, 0}).Expect<bool>({true, true});
  OpCase("Greater").Input<uint64_t>({UINT64_MAX}).Input<uint64_t>({0}).Expect<bool>({true});
  OpCase("Equal").Input<float>({kNan, -0.0F}).Input<float>({kNan, 0}).Expect<bool>({false, true});
  OpCase("Equal").Input<std::string>({"a", "b"}).Input<std::string>({"b"}).Expect<bool>({false, true});
  OpCase("IsInf")
      .Attr("detect_positive", 0)
      .Input<float>({kInfinity, -kInfinity, kNan})
      .Expect<bool>({false, true, false});
}

TEST(Where, PicksElementsOfAnyType) {
  OpCase("Where")
      .Input<bool>({2, 1}, {true, false})
      .Input<std::string>({"a", "b"})
      .Input<std::string>({"-"})
      .Expect<std::string>({2, 2}, {"a", "b", "-", "-"});
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    OpCase("Where")
        .Input<bool>({false, true})
        .Input(Counting({2}, dtype))
        .Input(Numbers(dtype, {}, {7}))
        .Expect(Numbers(dtype, {2}, {7, 2}));
  }
}

TEST(Variadic, TakesAnyCount) {
  OpCase("Sum").Input<float>({1, 2}).Expect<float>({1, 2});
  OpCase("Mean").Input<float>({1, 4}).Input<float>({2}).Input<float>({3}).Expect<float>({2, 3});
  OpCase("Max").Input<float>({kNan, 1, 1}).Input<float>({0, kNan, 0}).Input<float>({2}).Expect<float>({kNan, kNan, 2});
  OpCase("Min").Input<float>({kNan, 1}).Input<float>({0, kNan}).Expect<float>({kNan, kNan});
  const Tensor large = Numbers(DType::kFloat16, {1}, {60000});
  OpCase("Mean").Input(large).Input(large).Expect(large);
  OpCase("Sum").Input<float>({1}).NoInput().ExpectError("absent");
}

TEST(Clip, AppliesTheBoundsThatAreGiven) {
  OpCase("Clip").Opsets({1, 6}).Attr("min", 0.0).Input<double>({-1, 1e300}).Expect<double>({0, 1e300});
  OpCase("Clip").Input<float>({kNan, -kInfinity, 9}).NoInput().Input<float>({6}).Expect<float>({kNan, -kInfinity, 6});
  OpCase("Clip").Input<int64_t>({kBeyondDouble, -1}).Input<int64_t>({0}).Expect<int64_t>({kBeyondDouble, 0});
  OpCase("Clip").Input<float>({0, 9}).Input<float>({5}).Input<float>({2}).Expect<float>({2, 2});
  OpCase("Clip").Input<float>({0, 9}).Input<float>({1, 2}).ExpectError("[2]");
}

TEST(Activations, SurviveExtremes) {
  OpCase("Relu").Input<float>({kNan, -kInfinity, kInfinity}).Expect<float>({kNan, 0, kInfinity});
  OpCase("Sigmoid").Input<float>({-kInfinity, -1000, 0, 1000}).Expect<float>({0, 0, 0.5, 1});
  OpCase("Sigmoid").Input<double>({-720}).Tolerance(0).Expect<double>({std::exp(-720.0)});
  OpCase("Softplus").Input<float>({-kInfinity, 0, 1000, kInfinity}).Expect<float>({0, std::log(2.0F), 1000, kInfinity});
  OpCase("Mish").Input<float>({-1000, 0, 1000}).Expect<float>({0, 0, 1000});
  OpCase("HardSigmoid").Input<float>({kNan, -kInfinity, 1, kInfinity}).Expect<float>({kNan, 0, 0.7F, 1});
  OpCase("Celu").Attr("alpha", 2.0).Input<float>({-kInfinity, 3}).Expect<float>({-2, 3});
  OpCase("Celu").Attr("alpha", 0.0).Input<float>({1}).ExpectError("alpha");
  OpCase("Sign").Input<float>({kNan, -kInfinity, 0}).Expect<float>({kNan, -1, 0});
  OpCase("Round").Input<float>({0.5, 1.5, -2.5}).Expect<float>({0, 2, -2});
}

TEST(Activations, OldFormsKeepTheirMeaning) {
  OpCase("PRelu")
      .Opsets({1, 6})
      .Input<float>({1, 2, 2}, {-1, -1, -1, 1})
      .Input<float>({2, 3})
      .Expect<float>({1, 2, 2}, {-2, -2, -3, 1});
  OpCase("PRelu")
      .Opsets({7, 16})
      .Input<float>({1, 2, 2}, {-1, -1, -1, 1})
      .Input<float>({2, 3})
      .Expect<float>({1, 2, 2}, {-2, -3, -2, 1});
  OpCase("Selu").Opsets({1}).Input<float>({-kInfinity}).Expect<float>({-1.6732F * 1.0507F});
}

TEST(Shrink, KeepsIntegersExact) {
  OpCase("Shrink")
      .Attr("lambd", 1.0)
      .Attr("bias", 1.5)
      .Input<int64_t>({-5, -1, 2, kBeyondDouble + 2})
      .Expect<int64_t>({-3, 0, 0, kBeyondDouble});
}

TEST(BitShift, ExtendsTheSignOfSignedTypes) {
  const auto shift = [](const char* direction) {
    return OpCase("BitShift")
        .Attr("direction", direction)
        .Input<int8_t>({-8, -8, -8, 65, 65})
        .Input<int8_t>({1, 8, -1, 1, -1});
  };
  shift("RIGHT").Expect<int8_t>({-4, -1, -1, 32, 0});
  shift("LEFT").Expect<int8_t>({-16, 0, 0, -126, 0});
}

TEST(Mod, GivesAZeroTheSignOfTheDivisor) {
  const Value zeros = OpCase("Mod").Input<float>({4, -4, 0}).Input<float>({-2, 2, -1}).Run()[0];
  OpCase("Reciprocal").Input(zeros).Expect<float>({-kInfinity, kInfinity, -kInfinity});
}

TEST(Log1pAndExpm1, KeepSpecialValues) {
  OpCase("Log1p")
      .Input<float>({-1, -2, -kInfinity, kInfinity, kNan})
      .Expect<float>({-kInfinity, kNan, kNan, kInfinity, kNan});
  OpCase("Expm1")
      .Input<float>({-kInfinity, -200, 89, kInfinity, kNan})
      .Expect<float>({-1, -1, kInfinity, kInfinity, kNan});
}

TEST(GatedLinearUnits, GateTheSecondInput) {
  OpCase("SwiGLU").Attr("alpha", 0.0).Input<float>({2, -4}).Input<float>({3, 5}).Expect<float>({3, -10});
  OpCase("GeGLU").Input<float>({1, 0}).Input<float>({2, 5}).Expect<float>({1.6826895F, 0});
  OpCase("GeGLU").Attr("approximate", "tanh").Input<float>({1}).Input<float>({2}).Expect<float>({1.682384F});
  OpCase("SwiGLU").Input<float>({2, -4}).Input<float>({3}).ExpectError("must have the shape [2]");
}

}  // namespace
}  // namespace ortlite::testing
