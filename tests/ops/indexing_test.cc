// Gathering, scattering and selecting elements.
#include <gtest/gtest.h>

#include <array>
#include <limits>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// From real and imaginary parts in turn.
Tensor Complex(std::initializer_list<float> parts) {
  return Tensor::Borrow(DType::kComplex64, {std::ssize(parts) / 2}, parts.begin()).Clone();
}

// Every update goes to element 0.
OpCase Accumulate(const char* reduction, const Tensor& data, const Tensor& updates) {
  return OpCase("ScatterElements")
      .Attr("reduction", reduction)
      .Input(data)
      .Input(Tensor(DType::kInt64, updates.shape()))
      .Input(updates);
}

TEST(Gather, TakesSlices) {
  OpCase("Gather")
      .Attr("axis", -1)
      .Input(Counting({2, 3}))
      .Input<int32_t>({1, 2}, {-1, 0})
      .Expect<float>({2, 1, 2}, {3, 1, 6, 4});
  OpCase("Gather").Input(Counting({2, 3})).Input<int64_t>({}, {1}).Expect<float>({4, 5, 6});
  OpCase("Gather").Input<std::string>({"a", "b"}).Input<int64_t>({1, 1}).Expect<std::string>({"b", "b"});
  OpCase("Gather").Input(Counting({2, 3})).Input(IntsTensor({})).Expect(Counting({0, 3}));
}

TEST(Gather, Errors) {
  OpCase("Gather").Input(Counting({3})).Input<int64_t>({3}).ExpectError("index 3 is out of range for axis 0 of size 3");
  OpCase("Gather").Input(Counting({3})).Input<int64_t>({kMin}).ExpectError("out of range");
  OpCase("Gather").Input(Counting({0})).Input<int64_t>({0}).ExpectError("size 0");
  OpCase("Gather").Input(Counting({3})).Input<float>({0}).ExpectError("indices");
}

TEST(GatherElements, IndicesMayCoverPartOfTheData) {
  OpCase("GatherElements")
      .Input(Counting({2, 3}))
      .Input<int64_t>({3, 2}, {1, 0, 0, -1, 1, 1})
      .Expect<float>({3, 2}, {4, 2, 1, 5, 4, 5});
  OpCase("GatherElements").Input(Counting({2, 1})).Input<int64_t>({1, 2}, {0, 0}).ExpectError("exceed");
  OpCase("GatherElements").Input(Counting({2, 1})).Input<int64_t>({0}).ExpectError("rank");
  OpCase("GatherElements").Input(Counting({2})).Input<int64_t>({-3}).ExpectError("index -3");
}

TEST(GatherND, Batches) {
  OpCase("GatherND")
      .Attr("batch_dims", 1)
      .Input(Counting({2, 2, 2}))
      .Input<int64_t>({2, 1}, {-1, 0})
      .Expect<float>({2, 2}, {3, 4, 5, 6});
  OpCase("GatherND").Input(Counting({2})).Input(Tensor(DType::kInt64, {2, 0})).Expect<float>({2, 2}, {1, 2, 1, 2});
  OpCase("GatherND").Input(Counting({2})).Input<int64_t>({0, 0}).ExpectError("2 coordinates");
  OpCase("GatherND").Input(Counting({2, 2})).Input<int64_t>({0, 2}).ExpectError("index 2 is out of range for axis 1");
  OpCase("GatherND")
      .Attr("batch_dims", 1)
      .Input(Counting({2, 2}))
      .Input<int64_t>({1, 1}, {0})
      .ExpectError("batch axis");
  OpCase("GatherND").Input(Counting({2})).Input<int64_t>({}, {0}).ExpectError("too few axes");
}

TEST(ScatterElements, TheLastUpdateWins) {
  OpCase("Scatter")
      .Opsets({9})
      .Input(Counting({3}))
      .Input<int32_t>({-1, 2})
      .Input<float>({8, 9})
      .Expect<float>({1, 2, 9});
  OpCase("ScatterElements").Input(Counting({2})).Input(IntsTensor({})).Input(Counting({0})).Expect(Counting({2}));
  OpCase("ScatterElements").Input(Counting({2})).Input<int64_t>({2}).Input<float>({0}).ExpectError("index 2");
  OpCase("ScatterElements").Input(Counting({2})).Input<int64_t>({0}).Input(Counting({2})).ExpectError("shape [1]");
  OpCase("ScatterElements")
      .Input(Counting({2}))
      .Input<int64_t>({0})
      .Input<double>({0})
      .ExpectError("updates is float64");
}

TEST(ScatterElements, Reductions) {
  Accumulate("add", IntsTensor({kMax - 1, kMax}), IntsTensor({1, 1})).Expect<int64_t>({kMin, kMax});
  Accumulate("mul", IntsTensor({-2}), IntsTensor({3, 4})).Expect<int64_t>({-24});
  Accumulate("max", IntsTensor({-2}), IntsTensor({1, -5})).Expect<int64_t>({1});
  Accumulate("min", Counting({2}), Tensor::From<float>({2}, {kNan, 0})).Expect<float>({kNan, 2});
  Accumulate("add", Tensor::From<bool>({1}, {true}), Tensor::From<bool>({1}, {true})).Expect<bool>({true});
  Accumulate("mul", Complex({1, 2}), Complex({3, 4})).Expect(Complex({-5, 10}));
  Accumulate("max", Complex({1, 2}), Complex({3, 4})).ExpectError("not defined for complex64");
}

TEST(ScatterND, Slices) {
  OpCase("ScatterND")
      .Attr("reduction", "add")
      .Input(Counting({2, 2}))
      .Input<int64_t>({2, 1}, {-1, 1})
      .Input(Counting({2, 2}))
      .Expect<float>({2, 2}, {1, 2, 7, 10});
  OpCase("ScatterND").Input(Counting({2, 2})).Input<int64_t>({1}).Input(Counting({3})).ExpectError("shape [2]");
}

TEST(TensorScatter, Modes) {
  const auto write = [](const char* mode, int64_t first, int64_t second) {
    return OpCase("TensorScatter")
        .Attr("mode", mode)
        .Input(Tensor(DType::kFloat32, {2, 3, 1}))
        .Input(Counting({2, 2, 1}))
        .Input<int64_t>({first, second});
  };
  write("linear", 0, 1).Expect<float>({2, 3, 1}, {1, 2, 0, 0, 3, 4});
  write("circular", 2, kMax).Expect<float>({2, 3, 1}, {2, 0, 1, 0, 3, 4});
  write("linear", 0, 2).ExpectError("write index 2");
  write("linear", -1, 0).ExpectError("write index -1");
  OpCase("TensorScatter").Input(Counting({1, 1, 1})).Input(Counting({1, 2, 1})).ExpectError("shorter");
  OpCase("TensorScatter").Input(Counting({1, 1})).Input(Counting({1, 1})).ExpectError("batch axis");
}

TEST(OneHot, IndicesOutOfRangeAreAllOff) {
  OpCase("OneHot")
      .Attr("axis", 0)
      .Input<float>({-1, 2, 0.9F, kNan})
      .Input<int32_t>({2})
      .Input<std::string>({".", "x"})
      .Expect<std::string>({2, 4}, {".", ".", "x", ".", "x", ".", ".", "."});
  OpCase("OneHot").Input<uint64_t>({~uint64_t{0}}).Input<float>({2}).Input<float>({0, 1}).Expect<float>({1, 2}, {0, 0});
  OpCase("OneHot").Input<int64_t>({0}).Input<int64_t>({-1}).Input<float>({0, 1}).ExpectError("depth -1");
  OpCase("OneHot").Input<int64_t>({0}).Input<int64_t>({1}).Input<float>({0}).ExpectError("two elements");
}

TEST(Trilu, AnyDiagonal) {
  const Tensor data = Counting({2, 3});
  OpCase("Trilu").Input(data).Input<int64_t>({}, {1}).Expect<float>({2, 3}, {0, 2, 3, 0, 0, 6});
  OpCase("Trilu").Attr("upper", 0).Input(data).Expect<float>({2, 3}, {1, 0, 0, 4, 5, 0});
  OpCase("Trilu").Attr("upper", 0).Input(data).Input<int64_t>({}, {kMax}).Expect(data);
  OpCase("Trilu").Input(data).Input<int64_t>({}, {kMin}).Expect(data);
  OpCase("Trilu").Input(Counting({2})).ExpectError("two axes");
}

TEST(ReverseSequence, Lengths) {
  OpCase("ReverseSequence").Input(Counting({3, 2})).Input<int64_t>({2, 0}).Expect<float>({3, 2}, {3, 2, 1, 4, 5, 6});
  OpCase("ReverseSequence").Input(Counting({3, 2})).Input<int64_t>({4, 0}).ExpectError("length 4");
  OpCase("ReverseSequence").Input(Counting({3, 2})).Input<int64_t>({1}).ExpectError("shape [2]");
  OpCase("ReverseSequence").Attr("time_axis", 1).Input(Counting({1, 1})).Input<int64_t>({1}).ExpectError("1 and 1");
}

TEST(TopK, OrderAndTies) {
  OpCase("TopK")
      .Opsets({1})
      .Attr("k", 4)
      .Input<float>({-0.0F, 2, kNan, 0, 2})
      .ExpectAll({Tensor::From<float>({4}, {kNan, 2, 2, -0.0F}), IntsTensor({2, 1, 4, 0})});
  OpCase("TopK")
      .Attr("largest", 0)
      .Input<int64_t>({kMax, kMin + 1, kMin})
      .Input<int64_t>({2})
      .ExpectAll({IntsTensor({kMin, kMin + 1}), IntsTensor({2, 1})});
  OpCase("TopK")
      .Attr("axis", 0)
      .Input<float>({2, 2}, {-1, -4, -3, -2})
      .Input<int64_t>({1})
      .ExpectAll({Tensor::From<float>({1, 2}, {-1, -2}), Tensor::From<int64_t>({1, 2}, {0, 1})});
  OpCase("TopK").Input(Counting({2})).Input<int64_t>({0}).ExpectAll({Counting({0}), IntsTensor({})});
  OpCase("TopK").Input(Counting({2})).Input<int64_t>({3}).ExpectError("k is 3", 2);
}

TEST(Unique, SortedOrInOrderOfAppearance) {
  OpCase("Unique")
      .Input<std::string>({"b", "a", "b"})
      .ExpectAll(
          {Tensor::From<std::string>({2}, {"a", "b"}), IntsTensor({1, 0}), IntsTensor({1, 0, 1}), IntsTensor({1, 2})});
  OpCase("Unique")
      .Attr("sorted", 0)
      .Attr("axis", 1)
      .Input<int8_t>({2, 3}, {1, 1, 1, 5, -1, 5})
      .ExpectAll(
          {Tensor::From<int8_t>({2, 2}, {1, 1, 5, -1}), IntsTensor({0, 1}), IntsTensor({0, 1, 0}), IntsTensor({2, 1})});
  OpCase("Unique").Input<float>({kNan, -1, kNan}).Expect<float>({-1, kNan});
  OpCase("Unique").Input(Complex({1, 2, 1, 1, 1, 2})).Expect(Complex({1, 1, 1, 2}));
  OpCase("Unique").Input(Counting({0, 2})).Expect(Counting({0}));
}

TEST(NonZero, AllKindsOfElements) {
  OpCase("NonZero").Input<float>({2, 2}, {-0.0F, kNan, 1, 0}).Expect<int64_t>({2, 2}, {0, 1, 1, 0});
  OpCase("NonZero").Input<std::string>({"", "0"}).Expect<int64_t>({1, 1}, {1});
  OpCase("NonZero").Input(Complex({0, 0, 0, 1})).Expect<int64_t>({1, 1}, {1});
  OpCase("NonZero").Input(Counting({})).Expect(Tensor(DType::kInt64, {0, 1}));
  OpCase("NonZero").Input(Counting({0, 3})).Expect(Tensor(DType::kInt64, {2, 0}));
}

TEST(NonZero, OnlyTheSignOfAFloatDoesNotCount) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    OpCase("NonZero").Input(Numbers(dtype, {3}, {-0.0, 1e-7, 0})).Expect<int64_t>({1, 1}, {1});
  }
  OpCase("NonZero").Input<int8_t>({0, -128}).Expect<int64_t>({1, 1}, {1});
  OpCase("NonZero").Input<int64_t>({INT64_MIN, 0}).Expect<int64_t>({1, 1}, {0});
}

TEST(NonZero, AndCompressAgreeOverManyBatches) {
  const Tensor mask = Random({3, 7, 211}, 0, DType::kBool);
  std::array<Ints, 3> coordinates;
  std::array<std::vector<double>, 2> rows;
  for (int64_t at = 0; at < mask.size(); ++at) {
    if (!mask.values<bool>()[at]) continue;
    coordinates[0].push_back(at / 211 / 7);
    coordinates[1].push_back(at / 211 % 7);
    coordinates[2].push_back(at % 211);
    for (const int64_t row : {0, 1}) rows[row].push_back(static_cast<double>(row * mask.size() + at + 1));
  }
  const int64_t count = std::ssize(rows[0]);
  for (const int axis : {1, 2})
    coordinates[0].insert(coordinates[0].end(), coordinates[axis].begin(), coordinates[axis].end());
  rows[0].insert(rows[0].end(), rows[1].begin(), rows[1].end());
  OpCase("NonZero").Input(mask).Expect(Tensor::From<int64_t>({3, count}, coordinates[0]));
  OpCase("Compress")
      .Attr("axis", 1)
      .Input(Counting({2, mask.size()}))
      .Input(mask.Reshaped({mask.size()}))
      .Expect(Numbers(DType::kFloat32, {2, count}, rows[0]));
}

TEST(Compress, TheConditionMayHaveAnotherLength) {
  OpCase("Compress").Attr("axis", -1).Input(Counting({2, 3})).Input<bool>({false, true}).Expect<float>({2, 1}, {2, 5});
  OpCase("Compress").Input(Counting({1, 1})).Input<bool>({true, false}).Expect<float>({1});
  OpCase("Compress").Input(Counting({1, 1})).Input<bool>({true, true}).ExpectError("index 1");
}

TEST(Scatter, MeanCountsTheDataAndNeverOverflows) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const auto mean = [](const Tensor& data, const Tensor& updates) {
    return OpCase("ScatterElements").Attr("reduction", "mean").Input(data).Input<int64_t>({0, 0, -2}).Input(updates);
  };
  mean(Tensor::From<int64_t>({3}, {kMost, -1, 5}), Tensor::From<int64_t>({3}, {kMost, kMost - 1, -2}))
      .Expect<int64_t>({kMost - 1, -2, 5});
  mean(Tensor::From<double>({3}, {1e308, 1, 5}), Tensor::From<double>({3}, {1e308, 1e308, 2}))
      .Expect<double>({1e308, 1.5, 5});
  mean(Tensor(DType::kBool, {3}), Tensor(DType::kBool, {3})).ExpectError("not defined for bool");
  OpCase("ScatterND")
      .Attr("reduction", "mean")
      .Input(Counting({2, 2}, DType::kUint8))
      .Input<int32_t>({1, 1}, {1})
      .Input<uint8_t>({1, 2}, {255, 255})
      .Expect<uint8_t>({2, 2}, {1, 2, 129, 129});
}

}  // namespace
}  // namespace ortlite::testing
