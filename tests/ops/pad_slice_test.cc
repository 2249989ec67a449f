#include <gtest/gtest.h>

#include <limits>

#include "core/tensor/dtype.h"
#include "core/tensor/elements.h"
#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

OpCase Pad(const char* mode, const Tensor& data, const Ints& pads) {
  return OpCase("Pad").Attr("mode", std::string(mode)).Input(data).Input(IntsTensor(pads));
}

OpCase Slice(const Tensor& data, int64_t start, int64_t end, int64_t step) {
  return OpCase("Slice").Input(data).Input<int64_t>({start}).Input<int64_t>({end}).NoInput().Input<int64_t>({step});
}

// A list of any type, whose elements are equal just where `codes`, from 0 to 3, are. Code 0 is the default fill value.
Tensor Coded(DType dtype, const std::vector<uint8_t>& codes) {
  Tensor tensor(dtype, {std::ssize(codes)});
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (dtype == DType::kString) {
      tensor.values<std::string>()[index].assign(size_t{20} * codes[index], 'x');
    } else if (BitWidth(dtype) < 8) {
      SetPackedElement(tensor, index, codes[index]);
    } else {
      static_cast<uint8_t*>(tensor.data())[(index + 1) * BitWidth(dtype) / 8 - 1] =
          dtype == DType::kBool ? codes[index] % 2 : codes[index] * 16;
    }
  }
  return tensor;
}

TEST(Pad, AmountsMayExceedTheAxis) {
  Pad("reflect", Counting({3}), {4, 4}).Opsets({11, 19}).Expect<float>({1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3});
  Pad("wrap", Counting({3}), {4, 5}).Opsets({18, 19}).Expect<float>({3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2});
  Pad("edge", Counting({2}), {3, 1}).Expect<float>({1, 1, 1, 1, 2, 2});
  Pad("reflect", Counting({1}), {1, 2}).Expect<float>({1, 1, 1, 1});
}

TEST(Pad, AnyAxis) {
  Pad("reflect", Counting({2, 2}), {1, 0, 0, 1}).Expect<float>({3, 3}, {3, 4, 3, 1, 2, 1, 3, 4, 3});
  Pad("wrap", Counting({2, 1, 3}), {0, 0, 0, 1, 0, 0}).Expect<float>({3, 1, 3}, {1, 2, 3, 4, 5, 6, 1, 2, 3});
  Pad("constant", Counting({2, 2}), {1, 2})
      .NoInput()
      .Input<int32_t>({-1})
      .Expect<float>({2, 5}, {0, 1, 2, 0, 0, 0, 3, 4, 0, 0});
}

TEST(Pad, CropsFirst) {
  Pad("wrap", Counting({5}), {-1, 2}).Expect<float>({2, 3, 4, 5, 2, 3});
  Pad("reflect", Counting({5}), {3, -2}).Expect<float>({2, 3, 2, 1, 2, 3});
  Pad("edge", Counting({2, 3}), {-1, 0, 0, -1}).Expect<float>({1, 2}, {4, 5});
  Pad("constant", Counting({3}), {-5, 4}).Input<float>({9}).Expect<float>({9, 9});
  Pad("constant", Counting({3}), {kMin + 1, kMax}).Expect<float>({0, 0, 0});
  Pad("constant", Counting({1, 2}), {2, 0, -1, 0}).Input<float>({9}).Expect<float>({2, 2}, {9, 9, 9, 9});
}

TEST(Pad, AttributeForms) {
  OpCase("Pad")
      .Opsets({1})
      .Attr("paddings", Ints{0, 1, 0, 0})
      .Input(Counting({2, 1}))
      .Expect<float>({2, 2}, {0, 1, 0, 2});
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16}) {
    OpCase("Pad")
        .Opsets({2, 11})
        .Attr("pads", Ints{-1, 2})
        .Attr("value", 7.0)
        .Input(Counting({3}, dtype))
        .Expect(Numbers(dtype, {4}, {2, 3, 7, 7}));
  }
}

TEST(Pad, FillValues) {
  Pad("constant", IntsTensor({kMax - 1}), {1, 0}).Input<int64_t>({1, 1}, {kMax}).Expect<int64_t>({kMax, kMax - 1});
  Pad("constant", Counting({1}), {1, 0}).Input(Counting({0})).Expect<float>({0, 1});
  Pad("constant", Counting({1}), {1, 0}).Input<int64_t>({5}).Expect<float>({5, 1});
}

TEST(Pad, ScalarsAndEmptyTensors) {
  Pad("constant", Counting({}), {}).Expect(Counting({}));
  Pad("reflect", Counting({}), {}).Expect(Counting({}));
  Pad("reflect", Counting({0, 3}), {0, 1, 0, 1}).Expect(Counting({0, 5}));
  Pad("constant", Counting({0}), {1, 1}).Expect<float>({0, 0});
}

TEST(Pad, Errors) {
  Pad("edge", Counting({0}), {1, 1}).ExpectError("empty axis");
  Pad("wrap", Counting({2}), {-2, 1}).ExpectError("empty axis");
  Pad("constant", Counting({2}), {-2, -1}).ExpectError("remove more than the 2 elements");
  Pad("constant", Counting({2}), {kMax, 1}).ExpectError("overflows");
  Pad("constant", Counting({2, 2}), {1, 1}).ExpectError("pads [1,1] must hold 4");
  Pad("constant", Counting({2}), {1, 1}).Input(Counting({2})).ExpectError("one element");
  Pad("constant", Counting({2}), {1, 1}).Input<std::string>({"1"}).ExpectError("cannot pad");
  Pad("constant", Counting({2, 2}), {1, 2, 1, 1}).NoInput().Input<int64_t>({1, -1}).ExpectError("repeated");
  Pad("constant", Counting({2}), {1, 1}).Attr("pads", Ints{2, 2}).ExpectError("both");
  Pad("mirror", Counting({2}), {1, 1}).ExpectError("mirror");
}

TEST(PadAndSlice, EveryElementType) {
  for (int code = 1; code < kDTypeCount; ++code) {
    const DType dtype = DTypeFromCode(code);
    SCOPED_TRACE(Name(dtype));
    const Tensor data = Coded(dtype, {1, 2, 3});
    Pad("constant", data, {1, 1}).Expect(Coded(dtype, {0, 1, 2, 3, 0}));
    Pad("constant", data, {-1, 3}).Input(Coded(dtype, {1})).Expect(Coded(dtype, {2, 3, 1, 1, 1}));
    Pad("reflect", data, {1, 3}).Expect(Coded(dtype, {2, 1, 2, 3, 2, 1, 2}));
    Pad("edge", data, {1, 1}).Expect(Coded(dtype, {1, 1, 2, 3, 3}));
    Pad("wrap", data, {1, 1}).Expect(Coded(dtype, {3, 1, 2, 3, 1}));
    Slice(data, 1, 3, 1).Expect(Coded(dtype, {2, 3}));
    Slice(data, -1, kMin, -1).Expect(Coded(dtype, {3, 2, 1}));
  }
}

TEST(CenterCropPad, TheOddElementIsAtTheEnd) {
  OpCase("CenterCropPad").Input(Counting({1, 5})).Input<int64_t>({2, 2}).Expect<float>({2, 2}, {2, 3, 0, 0});
  OpCase("CenterCropPad")
      .Attr("axes", Ints{-1})
      .Input(Counting({1, 1}))
      .Input<int32_t>({4})
      .Expect<float>({1, 4}, {0, 1, 0, 0});
  OpCase("CenterCropPad").Input(Counting({2, 2})).Input<int64_t>({2}).ExpectError("2 axes");
  OpCase("CenterCropPad").Input(Counting({2})).Input<int64_t>({kMin}).ExpectError("negative");
}

TEST(Slice, ClampsWithoutOverflow) {
  const Tensor data = Counting({4});
  Slice(data, -1, kMin, -1).Opsets({10, 13}).Expect<float>({4, 3, 2, 1});
  Slice(data, kMax, kMin + 1, -2).Expect<float>({4, 2});
  Slice(data, -10, kMin, -1).Expect<float>({1});
  Slice(data, -1, kMax, -1).Expect(Counting({0}));
  Slice(data, kMin, kMax, kMax).Expect<float>({1});
  Slice(data, kMax, kMin, kMin).Expect<float>({4});
  Slice(data, 3, 1, 1).Expect(Counting({0}));
  Slice(Counting({0}), -1, kMin, -1).Expect(Counting({0}));
  Slice(Counting({10}), 9, 0, -3).Expect<float>({10, 7, 4});
}

TEST(Slice, SeveralAxesAndMixedIndexTypes) {
  OpCase("Slice")
      .Input(Counting({3, 4}))
      .Input<int32_t>({3, 1})
      .Input<int64_t>({0, 9})
      .Input<int32_t>({-1, 0})
      .Input<int64_t>({-2, 1})
      .Expect<float>({2, 2}, {8, 6, 12, 10});
}

TEST(Slice, AttributeForm) {
  OpCase("Slice")
      .Opsets({1, 9})
      .Attr("starts", Ints{1})
      .Attr("ends", Ints{-1})
      .Attr("axes", Ints{1})
      .Input(Counting({2, 3}))
      .Expect<float>({2, 1}, {2, 5});
}

TEST(Slice, Errors) {
  Slice(Counting({4}), 0, 4, 0).ExpectError("step of axis 0");
  Slice(Counting({}), 0, 1, 1).ExpectError("out of range");
  OpCase("Slice").Input(Counting({4})).Input<int64_t>({0}).Input<int64_t>({1, 1}).ExpectError("one length");
  OpCase("Slice").Input(Counting({4})).Input<int64_t>({0}).ExpectError("ends");
}

TEST(Split, Sizes) {
  const auto list = [](const std::vector<double>& values) {
    return Numbers(DType::kFloat32, {std::ssize(values)}, values);
  };
  const Tensor data = Counting({5});
  OpCase("Split").Attr("num_outputs", 4).Input(data).ExpectAll({list({1, 2}), list({3, 4}), list({5}), list({})});
  OpCase("Split").Opsets({1}).Input(data).Input<float>({1, 4}).ExpectAll({list({1}), list({2, 3, 4, 5})});
  OpCase("Split").Opsets({2, 11}).Attr("split", Ints{0, 5}).Input(data).ExpectAll({list({}), data});
  OpCase("Split").Opsets({13}).Input(data).ExpectError("no 2 equal parts", 2);
  OpCase("Split").Attr("num_outputs", 3).Input(data).ExpectError("has 2 outputs", 2);
  OpCase("Split").Input(data).Input<int64_t>({2, 2}).ExpectError("adds up to 4", 2);
  OpCase("Split").Input(data).Input<int64_t>({6, -1}).ExpectError("negative", 2);
}

}  // namespace
}  // namespace ortlite::testing
