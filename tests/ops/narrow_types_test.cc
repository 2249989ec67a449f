// Elements of fewer than 8 bits, and Pack and Unpack.
#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

OpCase Cast(DType to) { return OpCase("Cast").Attr("to", to).Tolerance(0); }

TEST(Cast, ToTinyIntegersRoundsToEvenAndWraps) {
  const std::vector<double> numbers = {2.7, -2.7, 0.5, 1.5, 2.5, -7.9, 7.6};
  for (const DType from : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    Cast(DType::kInt4).Input(Numbers(from, {7}, numbers)).Expect(Numbers(DType::kInt4, {7}, {3, -3, 0, 2, 2, -8, -8}));
    Cast(DType::kUint2).Input(Numbers(from, {7}, numbers)).Expect(Numbers(DType::kUint2, {7}, {3, 1, 0, 2, 2, 0, 0}));
  }
  Cast(DType::kInt2)
      .Input(Numbers(DType::kFloat8E4M3FN, {2}, {0.75, -1.5}))
      .Expect(Numbers(DType::kInt2, {2}, {1, -2}));
  Cast(DType::kUint4).Input<std::string>({"14.5", "0.6"}).Expect(Numbers(DType::kUint4, {2}, {14, 1}));
}

TEST(Float6, RoundsToEvenAndSaturates) {
  const auto through = [](DType dtype) {
    const OpCase cast = Cast(dtype).Attr("saturate", 0).Input<float>({0.0625, 0.1875, 1.0625, -5.25, 26, -kInfinity});
    return Widen<double>(cast.Run()[0].tensor());
  };
  EXPECT_EQ(through(DType::kFloat6E2M3), (std::vector<double>{0, 0.25, 1, -5, 7.5, -7.5}));
  EXPECT_EQ(through(DType::kFloat6E3M2), (std::vector<double>{0.0625, 0.1875, 1, -5, 24, -28}));
}

TEST(Float6, PacksFourElementsIntoThreeBytes) {
  // The codes are 0x01, 0x3f, 0x08, 0x2a and 0x1f.
  const Tensor tensor = Numbers(DType::kFloat6E2M3, {5}, {0.125, -7.5, 1, -1.25, 7.5});
  const auto* bytes = static_cast<const uint8_t*>(tensor.data());
  EXPECT_EQ(std::vector<uint8_t>(bytes, bytes + tensor.byte_size()), (std::vector<uint8_t>{0xc1, 0x8f, 0xa8, 0x1f}));
}

TEST(Float6, MovesAndQuantizes) {
  const DType dtype = DType::kFloat6E3M2;
  OpCase("Transpose").Input(Counting({2, 3}, dtype)).Expect(Numbers(dtype, {3, 2}, {1, 4, 2, 5, 3, 6}));
  Cast(dtype).Input(Random({3, 1777})).ExpectSameAsReference();
  OpCase("QuantizeLinear")
      .Attr("output_dtype", dtype)
      .Input<float>({1, -9, 1e9})
      .Input<float>({2})
      .Expect(Numbers(dtype, {3}, {0.5, -4, 28}));
  OpCase("DequantizeLinear").Input(Numbers(dtype, {3}, {0.5, -4, 28})).Input<float>({2}).Expect<float>({1, -8, 56});
}

TEST(Pack, WritesCodesLowestBitFirst) {
  OpCase("Pack").Attr("bits", 3).Input<uint8_t>({0, 1, 2, 3, 4, 5, 6, 7}).Expect<uint8_t>({136, 198, 250});
  OpCase("Pack")
      .Attr("bits", 5)
      .Attr("axis", 0)
      .Attr("output_type", DType::kUint32)
      .Input<uint8_t>({3, 2}, {1, 31, 2, 0, 3, 16})
      .Expect<uint32_t>({1, 2}, {3137, 16415});
  OpCase("Pack").Attr("radix", 3).Attr("group_size", 5).Input<uint8_t>({0, 1, 2, 0, 1, 1, 2}).Expect<uint8_t>({102, 7});
}

TEST(Unpack, UndoesPack) {
  const Tensor codes = Random({2, 41, 3}, 0, DType::kUint8);
  for (const DType word : {DType::kUint8, DType::kUint32}) {
    for (const int group_size : {1, 3, 18}) {  // 11 ^ 18 takes 63 bits.
      const auto with = [&](const char* op_type) {
        return OpCase(op_type).Attr("radix", 11).Attr("group_size", group_size).Attr("axis", 1);
      };
      const Value words = with("Pack").Attr("output_type", word).Input(codes).Run()[0];
      with("Unpack").Input(words).Input<int64_t>({}, {41}).Expect(codes);
    }
  }
}

TEST(Pack, AndUnpackRefuseWhatTheyCannotHold) {
  OpCase("Pack").Attr("bits", 2).Input<uint8_t>({4}).ExpectError("the code 4 is not below 4");
  OpCase("Pack").Attr("bits", 2).Attr("radix", 4).Input<uint8_t>({0}).ExpectError("either");
  OpCase("Pack").Attr("radix", 2).Attr("group_size", 63).Input<uint8_t>({0}).ExpectError("63 bits");
  const auto ternary = [] { return OpCase("Unpack").Attr("radix", 3).Attr("group_size", 5).Input<uint8_t>({243}); };
  ternary().Input<int64_t>({}, {5}).ExpectError("not below 243");
  ternary().Input<int64_t>({}, {6}).ExpectError("6 codes take 2 words");
}

}  // namespace
}  // namespace ortlite::testing
