#include <gtest/gtest.h>

#include <limits>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST(QuantizeLinear, RoundsToEvenAndSaturates) {
  OpCase("QuantizeLinear")
      .Opsets({10, 25})
      .Input<float>({1, 3, -kInfinity, 1e9, kNan})
      .Input<float>({2})
      .Input<int8_t>({1})
      .Expect<int8_t>({1, 3, -128, 127, 1});
  OpCase("QuantizeLinear")
      .Attr("output_dtype", DType::kInt2)
      .Input<float>({-9, -1, 9})
      .Input<float>({1})
      .Expect(Numbers(DType::kInt2, {3}, {-2, -1, 1}));
  const auto to_float8 = [] {
    return OpCase("QuantizeLinear").Attr("output_dtype", DType::kFloat8E5M2).Input<float>({1e9}).Input<float>({1});
  };
  to_float8().Expect(Numbers(DType::kFloat8E5M2, {1}, {57344}));
  EXPECT_EQ(Widen<double>(to_float8().Attr("saturate", 0).Run()[0].tensor())[0], kInfinity);
}

TEST(QuantizeLinear, DividesInTheScalesPrecision) {
  // Above 2048, float16 holds only even numbers.
  const auto quantize = [] {
    return OpCase("QuantizeLinear")
        .Attr("output_dtype", DType::kInt16)
        .Input(Numbers(DType::kFloat16, {1}, {1538}))
        .Input(Numbers(DType::kFloat16, {}, {0.75}));
  };
  quantize().Expect<int16_t>({2050});
  quantize().Attr("precision", DType::kFloat32).Expect<int16_t>({2051});
}

TEST(DequantizeLinear, TakesEveryGranularity) {
  const Tensor x = Counting({2, 3}, DType::kInt4);
  OpCase("DequantizeLinear")
      .Attr("axis", 0)
      .Input(x)
      .Input<float>({1, 10})
      .Input(Numbers(DType::kInt4, {2}, {-1, 4}))
      .Expect<float>({2, 3}, {2, 3, 4, 0, 10, 20});
  OpCase("DequantizeLinear")
      .Attr("block_size", 2)
      .Input(x)
      .Input<float>({2, 2}, {1, 10, 100, 1000})
      .Expect<float>({2, 3}, {1, 2, 30, 400, 500, 6000});
  OpCase("DequantizeLinear")
      .Attr("axis", 0)
      .Attr("block_size", 2)
      .Input(Counting({3, 2}, DType::kUint8))
      .Input<float>({2, 2}, {1, 10, 100, 1000})
      .Expect<float>({3, 2}, {1, 20, 3, 40, 500, 6000});
}

TEST(DequantizeLinear, ResultHasTheScalesType) {
  OpCase("DequantizeLinear")
      .Input<uint8_t>({3})
      .Input(Numbers(DType::kFloat16, {}, {0.5}))
      .Expect(Numbers(DType::kFloat16, {1}, {1.5}));
  OpCase("DequantizeLinear")
      .Attr("output_dtype", DType::kFloat32)
      .Input<uint8_t>({3})
      .Input(Numbers(DType::kFloat8E8M0, {}, {4}))
      .Expect<float>({12});
}

TEST(DequantizeLinear, RefusesParametersThatDoNotFit) {
  const Tensor x = Counting({2, 3}, DType::kUint8);
  OpCase("DequantizeLinear").Input(x).Input<float>({1, 2}).ExpectError("needs [3]");
  OpCase("DequantizeLinear").Attr("block_size", 2).Input(x).Input(Counting({2, 1})).ExpectError("needs [2,2]");
  OpCase("DequantizeLinear").Input(x).Input(Counting({3})).Input<uint8_t>({0}).ExpectError("zero point has shape [1]");
  OpCase("DequantizeLinear").Input(x).Input<float>({1}).Input<int8_t>({0}).ExpectError("int8");
}

TEST(DynamicQuantizeLinear, CoversTheRangeAndZero) {
  const auto results = [](const std::vector<double>& y, double scale, double zero) -> std::vector<Value> {
    return {Numbers(DType::kUint8, {2}, y), ScalarTensor(DType::kFloat32, scale), ScalarTensor(DType::kUint8, zero)};
  };
  OpCase("DynamicQuantizeLinear").Input<float>({-10, 500}).ExpectAll(results({0, 255}, 2, 5));
  OpCase("DynamicQuantizeLinear").Input<float>({0, 0}).ExpectAll(results({0, 0}, 1, 0));
}

TEST(MatMulInteger, SubtractsZeroPointsByRowAndColumn) {
  const Tensor x = Counting({2, 2}, DType::kUint8);
  OpCase("MatMulInteger")
      .Input(x)
      .Input(x)
      .Input<uint8_t>({1, 4})
      .Input<uint8_t>({0, 5})
      .Expect<int32_t>({2, 2}, {3, -1, -1, 3});
  OpCase("MatMulInteger").Input(x).Input<int8_t>({1, -2}).Expect<int32_t>({-3, -5});
  OpCase("MatMulInteger").Input(x).Input(x).Input(x).ExpectError("does not broadcast to [2,1]");
}

TEST(MatMulInteger, LongSumsAreExactAndWrap) {
  for (const int64_t depth : {1001, 40001}) {
    const Tensor x = Numbers(DType::kUint8, {depth}, std::vector<double>(depth, 255));
    OpCase("MatMulInteger")
        .Input(x)
        .Input(x)
        .Expect(ScalarTensor(DType::kInt32, static_cast<int32_t>(depth * 255 * 255)));
  }
}

TEST(QLinearMatMul, ScalesByColumn) {
  OpCase("QLinearMatMul")
      .Input<uint8_t>({1, 2}, {3, 5})
      .Input<float>({0.5})
      .Input<uint8_t>({1})
      .Input<int8_t>({2, 2}, {1, -1, 2, -2})
      .Input<float>({1, 100})
      .Input<int8_t>({0, 0})
      .Input<float>({2})
      .Input<uint8_t>({10})
      .Expect<uint8_t>({1, 2}, {12, 0});
}

TEST(ConvInteger, PadsWithTheZeroPoint) {
  OpCase("ConvInteger")
      .Attr("pads", Ints{1, 0})
      .Input<uint8_t>({1, 1, 2}, {11, 12})
      .Input<int8_t>({2, 1, 2}, {1, 2, 3, 4})
      .Input<uint8_t>({10})
      .Input<int8_t>({0, 5})
      .Expect<int32_t>({1, 2, 2}, {2, 5, -1, -4});
}

TEST(QLinearConv, AddsTheBiasBeforeScaling) {
  OpCase("QLinearConv")
      .Input<uint8_t>({1, 1, 2}, {2, 4})
      .Input<float>({1})
      .Input<uint8_t>({0})
      .Input<int8_t>({2, 1, 1}, {1, -1})
      .Input<float>({1, 3})
      .Input<int8_t>({0})
      .Input<float>({2})
      .Input<uint8_t>({100})
      .Input<int32_t>({10, -2})
      .Expect<uint8_t>({1, 2, 2}, {106, 107, 94, 91});
}

TEST(MatMulNBits, ValidatesItsWeights) {
  const auto product = [](int64_t bytes) {
    return OpCase("MatMulNBits", "com.microsoft")
        .Opsets({1})
        .Attr("K", 2)
        .Attr("N", 1)
        .Attr("block_size", 16)
        .Input<float>({1, 2}, {1, 10})
        .Input(Numbers(DType::kUint8, {1, 1, bytes}, std::vector<double>(bytes, 0x7a)))
        .Input<float>({0.5});
  };
  product(8).Expect<float>({1, 1}, {-4});
  product(7).ExpectError("1 rows of 8");
  product(8).NoInput().Input<int32_t>({0, 1}).ExpectError("g_idx holds 1");
}

}  // namespace
}  // namespace ortlite::testing
