// Shaping, making and converting tensors.
#include <gtest/gtest.h>

#include <limits>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

OpCase Reshape(const Shape& from, const Shape& to) {
  return OpCase("Reshape").Input(Counting(from)).Input(IntsTensor(to));
}

OpCase Cast(DType to) { return OpCase("Cast").Attr("to", to).Tolerance(0); }

template <typename T>
OpCase Range(T start, T limit, T delta) {
  return OpCase("Range").Input<T>({}, {start}).template Input<T>({}, {limit}).template Input<T>({}, {delta});
}

// The bytes of a result that may hold NaN.
std::vector<uint8_t> Bytes(const OpCase& op) {
  const Tensor result = op.Run()[0].tensor();
  const auto* bytes = static_cast<const uint8_t*>(result.data());
  return {bytes, bytes + result.byte_size()};
}

TEST(Reshape, ZeroAndMinusOne) {
  Reshape({2, 3, 2}, {0, -1}).Expect(Counting({2, 6}));
  Reshape({0, 3, 2}, {0, -1}).Expect(Counting({0, 6}));
  Reshape({0, 3}, {-1, 5}).Expect(Counting({0, 5}));
  Reshape({0, 3}, {3, 0}).Attr("allowzero", 1).Expect(Counting({3, 0}));
  Reshape({1}, {}).Expect(Counting({}));
  OpCase("Reshape").Opsets({1}).Attr("shape", Ints{3, 2}).Input(Counting({6})).Expect(Counting({3, 2}));
}

TEST(Reshape, Errors) {
  Reshape({6}, {4, -1}).ExpectError("cannot reshape [6] to [4,-1]");
  Reshape({6}, {-1, -1}).ExpectError("only one");
  Reshape({6}, {-2, -3}).ExpectError("negative");
  Reshape({6}, {6, 0}).ExpectError("no size to copy");
  Reshape({0}, {0, -1}).Attr("allowzero", 1).ExpectError("any size");
  Reshape({6}, {kMax, 2}).ExpectError("overflows");
}

TEST(Flatten, AxisMayBeTheRank) {
  OpCase("Flatten").Attr("axis", 2).Input(Counting({2, 3})).Expect(Counting({6, 1}));
  OpCase("Flatten").Attr("axis", -2).Input(Counting({2, 3})).Expect(Counting({1, 6}));
  OpCase("Flatten").Attr("axis", 3).Input(Counting({2, 3})).ExpectError("out of range");
}

TEST(Squeeze, Axes) {
  const Tensor data = Counting({1, 2, 1});
  OpCase("Squeeze").Opsets({1, 13}).Input(data).Expect(Counting({2}));
  OpCase("Squeeze").Opsets({11}).Attr("axes", Ints{-1}).Input(data).Expect(Counting({1, 2}));
  OpCase("Squeeze").Input(data).Input(IntsTensor({})).Expect(data);
  OpCase("Squeeze").Input(data).Input<int64_t>({1}).ExpectError("axis 1 of [1,2,1]");
}

TEST(Unsqueeze, AxesCountInTheOutput) {
  OpCase("Unsqueeze").Opsets({11}).Attr("axes", Ints{-1, 0}).Input(Counting({2})).Expect(Counting({1, 2, 1}));
  OpCase("Unsqueeze").Input(Counting({2})).Input<int64_t>({0, -3}).ExpectError("repeated");
}

TEST(Expand, BroadcastsBothWays) {
  OpCase("Expand").Input(Counting({2, 1})).Input<int64_t>({1, 1, 2}).Expect<float>({1, 2, 2}, {1, 1, 2, 2});
  OpCase("Expand").Input(Counting({1})).Input<int64_t>({0}).Expect(Counting({0}));
  OpCase("Expand").Input(Counting({1})).Input<int64_t>({-1}).ExpectError("negative");
  OpCase("Expand").Input(Counting({2})).Input<int64_t>({3}).ExpectError("broadcast");
}

TEST(Tile, Repeats) {
  const Tensor data = Counting({2, 1});
  OpCase("Tile").Input(data).Input<int64_t>({2, 2}).Expect<float>({4, 2}, {1, 1, 2, 2, 1, 1, 2, 2});
  OpCase("Tile").Input(data).Input<int64_t>({0, 3}).Expect(Counting({0, 3}));
  OpCase("Tile").Input(data).Input<int64_t>({1, 1}).Expect(data);
  OpCase("Tile").Opsets({1}).Input(data).Input<float>({2}).Input<float>({0}).Expect<float>({4, 1}, {1, 2, 1, 2});
  OpCase("Tile").Input(data).Input<int64_t>({2}).ExpectError("each axis");
  OpCase("Tile").Input(data).Input<int64_t>({1, -1}).ExpectError("negative");
}

TEST(Transpose, Permutations) {
  OpCase("Transpose").Input(Counting({2, 3})).Expect<float>({3, 2}, {1, 4, 2, 5, 3, 6});
  OpCase("Transpose").Input(Counting({2, 3}, DType::kInt4)).Expect(Numbers(DType::kInt4, {3, 2}, {1, 4, 2, 5, 3, 6}));
  OpCase("Transpose").Attr("perm", Ints{0, 0}).Input(Counting({2, 3})).ExpectError("repeated");
  OpCase("Transpose").Attr("perm", Ints{0}).Input(Counting({2, 3})).ExpectError("all 2 axes");
}

TEST(DepthToSpace, ModesAndInverse) {
  const Tensor deep = Counting({1, 8, 1, 1});
  const Tensor wide = Numbers(DType::kFloat32, {1, 2, 2, 2}, {1, 3, 5, 7, 2, 4, 6, 8});
  OpCase("DepthToSpace").Opsets({1, 13}).Attr("blocksize", 2).Input(deep).Expect(wide);
  OpCase("DepthToSpace").Attr("blocksize", 2).Attr("mode", "CRD").Input(deep).Expect(Counting({1, 2, 2, 2}));
  OpCase("SpaceToDepth").Attr("blocksize", 2).Input(wide).Expect(deep);
  OpCase("DepthToSpace").Attr("blocksize", 3).Input(deep).ExpectError("8 channels");
  OpCase("SpaceToDepth").Attr("blocksize", 3).Input(wide).ExpectError("multiples");
  OpCase("SpaceToDepth").Attr("blocksize", 0).Input(wide).ExpectError("positive");
}

TEST(Concat, EmptyInputsAndOldDefault) {
  OpCase("Concat")
      .Opsets({1})
      .Input(Counting({2, 1}))
      .Input(Counting({2, 2}))
      .Expect<float>({2, 3}, {1, 1, 2, 2, 3, 4});
  OpCase("Concat").Attr("axis", -2).Input(Counting({0})).Input(Counting({2, 2})).Expect(Counting({2, 2}));
  OpCase("Concat").Attr("axis", 1).Input(Counting({0, 2})).Input(Counting({0, 3})).Expect(Counting({0, 5}));
  OpCase("Concat").Attr("axis", 0).Input<std::string>({"a"}).Input<std::string>({"b"}).Expect<std::string>({"a", "b"});
}

TEST(Concat, Errors) {
  OpCase("Concat").Attr("axis", 0).Input(Counting({1, 2})).Input(Counting({1, 3})).ExpectError("[1,3]");
  OpCase("Concat").Attr("axis", 0).Input(Counting({1})).Input<int64_t>({1}).ExpectError("same type");
  OpCase("Concat").Input(Counting({1})).ExpectError("axis");
}

TEST(Constant, AttributeForms) {
  OpCase("Constant").Attr("value_int", kMax).Expect<int64_t>({}, {kMax});
  OpCase("Constant").Attr("value_floats", std::vector<float>{1, 2}).Expect<float>({1, 2});
  OpCase("Constant").Attr("value_strings", std::vector<std::string>{"a", ""}).Expect<std::string>({"a", ""});
  OpCase("Constant").Attr("value_int", 1).Attr("value_float", 1.0).ExpectError("but 2 do");
}

TEST(ConstantOfShape, Fills) {
  OpCase("ConstantOfShape").Input(IntsTensor({})).Expect<float>({}, {0});
  OpCase("ConstantOfShape")
      .Attr("value", Numbers(DType::kInt4, {1}, {-3}))
      .Input<int64_t>({3})
      .Expect(Numbers(DType::kInt4, {3}, {-3, -3, -3}));
  OpCase("ConstantOfShape").Input<int64_t>({-1}).ExpectError("negative");
  OpCase("ConstantOfShape").Attr("value", Counting({2})).Input<int64_t>({1}).ExpectError("one element");
}

TEST(Shape, ClampsItsRange) {
  const Tensor data = Counting({2, 3, 4});
  OpCase("Shape").Attr("start", kMin).Attr("end", -1).Input(data).Expect<int64_t>({2, 3});
  OpCase("Shape").Attr("start", 2).Attr("end", 1).Input(data).Expect(IntsTensor({}));
  OpCase("Size").Input(data).Expect<int64_t>({}, {24});
}

TEST(Range, IntegersAreExact) {
  Range<int64_t>(kMax - 2, kMax, 1).Expect<int64_t>({kMax - 2, kMax - 1});
  Range<int64_t>(kMin, kMax, kMax).Expect<int64_t>({kMin, -1, kMax - 1});
  Range<int64_t>(kMax, kMin, kMin).Expect<int64_t>({kMax, -1});
  Range<int16_t>(5, -2, -3).Expect<int16_t>({5, 2, -1});
  Range<int64_t>(kMin, kMax, 1).ExpectError("cannot be counted");
  Range<int32_t>(0, 1, 0).ExpectError("delta is 0");
}

TEST(Range, Floats) {
  Range<float>(1, 2.25, 0.5).Expect<float>({1, 1.5, 2});
  Range<float>(1, -kInfinity, 1).Expect(Counting({0}));
  Range<float>(0, kInfinity, 1).ExpectError("cannot be counted");
}

TEST(EyeLike, Diagonals) {
  OpCase("EyeLike")
      .Attr("k", -1)
      .Attr("dtype", DType::kBool)
      .Input(Counting({3, 2}))
      .Expect<bool>({3, 2}, {false, false, true, false, false, true});
  OpCase("EyeLike").Attr("k", kMin).Input(Counting({1, 2})).Expect<float>({1, 2}, {0, 0});
  OpCase("EyeLike").Input(Counting({2})).ExpectError("rank 2");
}

TEST(Cast, Numbers) {
  Cast(DType::kInt32).Input<float>({-1.9F, 1.9F, 1e20F}).Expect<int32_t>({-1, 1, 2147483647});
  Cast(DType::kUint8).Input<float>({-1, 257}).Expect<uint8_t>({255, 1});
  Cast(DType::kInt8).Input<int16_t>({200}).Expect<int8_t>({-56});
  Cast(DType::kUint64).Input<int64_t>({kMax, -1}).Expect<uint64_t>({kMax, ~uint64_t{0}});
  Cast(DType::kFloat64).Input<uint64_t>({~uint64_t{0}}).Expect<double>({0x1p64});
  Cast(DType::kBool).Input<double>({-0.0, 1e-300, 0.5}).Expect<bool>({false, true, true});
  Cast(DType::kBool).Input<int64_t>({0, int64_t{1} << 40}).Expect<bool>({false, true});
  Cast(DType::kFloat16).Input<float>({2049, 1e5}).Expect(Numbers(DType::kFloat16, {2}, {2048, kInfinity}));
  Cast(DType::kFloat32).Input(Counting({2})).Expect(Counting({2}));
  Cast(DType::kComplex64).Input(Counting({2})).ExpectError("cannot cast float32 to complex64");
  OpCase("Cast").Opsets({1}).Attr("to", "INT64").Input(Counting({2})).Expect<int64_t>({1, 2});
}

TEST(Cast, ManyChunks) {
  const Shape shape = {20001};
  Cast(DType::kFloat64).Input(Counting(shape, DType::kInt32)).Expect(Counting(shape, DType::kFloat64));
  Cast(DType::kInt64).Input(Counting(shape)).Expect(Counting(shape, DType::kInt64));
  Cast(DType::kUint4).Input(Random(shape, 1, DType::kInt32)).ExpectSameAsReference();
}

TEST(Cast, Strings) {
  Cast(DType::kString).Input<float>({0.1F, 1e7, -kInfinity}).Expect<std::string>({"0.1", "10000000", "-INF"});
  Cast(DType::kString).Input<int64_t>({kMin}).Expect<std::string>({"-9223372036854775808"});
  Cast(DType::kFloat32)
      .Input<std::string>({"+1E2", " 0.5 ", "+inF", "-1e999", "1.5e999", "1e-999"})
      .Expect<float>({100, 0.5, kInfinity, -kInfinity, kInfinity, 0});
  Cast(DType::kInt64).Input<std::string>({"9223372036854775806", "100.5"}).Expect<int64_t>({kMax - 1, 100});
  Cast(DType::kUint64).Input<std::string>({"18446744073709551614"}).Expect<uint64_t>({~uint64_t{1}});
  Cast(DType::kFloat32).Input<std::string>({"1x"}).ExpectError("\"1x\" is not a number");
  Cast(DType::kInt32).Input<std::string>({""}).ExpectError("is not a number");
}

TEST(Cast, EightBitFloats) {
  using Codes = std::vector<uint8_t>;
  EXPECT_EQ(Bytes(Cast(DType::kFloat8E4M3FN).Input<float>({1, 1e3})), (Codes{0x38, 0x7e}));
  EXPECT_EQ(Bytes(Cast(DType::kFloat8E4M3FN).Attr("saturate", 0).Input<float>({1, 1e3})), (Codes{0x38, 0x7f}));
  const auto exponents = [](const char* mode) {
    return Bytes(Cast(DType::kFloat8E8M0).Attr("round_mode", mode).Input<float>({1, 1.25, 1.5, kInfinity}));
  };
  EXPECT_EQ(exponents("up"), (Codes{127, 128, 128, 254}));
  EXPECT_EQ(exponents("down"), (Codes{127, 127, 127, 254}));
  EXPECT_EQ(exponents("nearest"), (Codes{127, 127, 128, 254}));
}

TEST(CastLike, TakesTheTypeOfItsSecondInput) {
  OpCase("CastLike")
      .Input<float>({2049})
      .Input(Counting({0}, DType::kFloat16))
      .Expect(Numbers(DType::kFloat16, {1}, {2048}));
}

TEST(BitCast, KeepsTheBits) {
  OpCase("BitCast").Attr("to", DType::kUint16).Input(Counting({1}, DType::kFloat16)).Expect<uint16_t>({0x3c00});
  OpCase("BitCast")
      .Attr("to", DType::kInt4)
      .Input(Numbers(DType::kUint4, {3}, {15, 1, 8}))
      .Expect(Numbers(DType::kInt4, {3}, {-1, 1, -8}));
  OpCase("BitCast").Attr("to", DType::kBool).Input<uint8_t>({0, 2}).Expect<bool>({false, true});
  OpCase("BitCast").Attr("to", DType::kInt64).Input(Counting({2})).ExpectError("float32 cannot be read as int64");
}

TEST(SpaceToDepth, OrdersTheDepthInEitherMode) {
  const auto stack = [] { return OpCase("SpaceToDepth").Attr("blocksize", 2).Input(Counting({1, 2, 2, 2})); };
  stack().Expect<float>({1, 8, 1, 1}, {1, 5, 2, 6, 3, 7, 4, 8});
  stack().Attr("mode", "CRD").Expect(Counting({1, 8, 1, 1}));
}

}  // namespace
}  // namespace ortlite::testing
