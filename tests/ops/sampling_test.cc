// Resize, grids and boxes.
#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "tests/harness/op_case.h"

namespace ortlite::testing {
namespace {

Tensor List(const std::vector<double>& values, DType dtype = DType::kFloat32) {
  return Numbers(dtype, {std::ssize(values)}, values);
}

OpCase ToSize(const Tensor& data, int64_t size) {
  return OpCase("Resize").Input(data).NoInput().NoInput().Input<int64_t>({size});
}

OpCase ByScale(const Tensor& data, float scale) { return OpCase("Resize").Input(data).NoInput().Input<float>({scale}); }

TEST(Resize, SizesFindTiesExactly) {
  // Outputs 1 and 4 lie at 4.5 and 14.5.
  ToSize(Counting({20}), 6).Attr("nearest_mode", "round_prefer_ceil").Expect<float>({2, 6, 9, 12, 16, 19});
  ToSize(Counting({20}), 6).Expect<float>({2, 5, 9, 12, 15, 19});
}

TEST(Resize, ScalesWorkInFloat32) {
  ByScale(Counting({10}), 0.7F)
      .Attr("coordinate_transformation_mode", "asymmetric")
      .Attr("nearest_mode", "floor")
      .Expect<float>({1, 2, 3, 5, 6, 8, 9});
}

TEST(Resize, AlignsCornersToTheWholeOutputLength) {
  ByScale(Counting({4}), 0.6F)
      .Attr("mode", "linear")
      .Attr("coordinate_transformation_mode", "align_corners")
      .Expect<float>({1, 4});
}

TEST(Resize, OldVersionsAreAsymmetric) {
  OpCase("Resize").Opsets({10}).Input(Counting({4})).Input<float>({0.6F}).Expect<float>({1, 3});
  OpCase("Upsample").Opsets({9}).Input(Counting({2})).Input<float>({2.5F}).Expect<float>({1, 1, 1, 2, 2});
  OpCase("Upsample")
      .Opsets({7})
      .Attr("mode", "linear")
      .Attr("scales", std::vector<float>{2})
      .Input(Counting({2}))
      .Expect<float>({1, 1.5, 2, 2});
  OpCase("Upsample")
      .Opsets({1})
      .Attr("mode", "bilinear")
      .Attr("height_scale", 1.0)
      .Attr("width_scale", 2.0)
      .Input(Counting({1, 1, 1, 2}))
      .Expect<float>({1, 1, 1, 4}, {1, 1.5, 2, 2});
}

TEST(Resize, VersionElevenMarksUnusedInputsByEmptyTensors) {
  OpCase("Resize")
      .Opsets({11})
      .Attr("coordinate_transformation_mode", "tf_half_pixel_for_nn")
      .Input(Counting({4}))
      .Input(List({}))
      .Input(List({}))
      .Input<int64_t>({2})
      .Expect<float>({2, 4});
}

TEST(Resize, NearestMovesAnyTypeUnchanged) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  ToSize(Tensor::From<int64_t>({1}, {kOdd}), 2).Expect<int64_t>({kOdd, kOdd});
  ToSize(Tensor::From<std::string>({2}, {"a", "b"}), 4).Expect<std::string>({"a", "a", "b", "b"});
  ToSize(Tensor::From<std::string>({1}, {"a"}), 4).Attr("mode", "linear").ExpectError("strings");
}

TEST(Resize, IntegersRoundAndSaturate) {
  ToSize(List({0, 3}, DType::kUint8), 4).Attr("mode", "linear").Expect<uint8_t>({0, 1, 2, 3});
  // The cubic weights 0.2265625 and 0.7734375 inside, with overshoots at both ends.
  ToSize(List({0, 255}, DType::kUint8), 4).Attr("mode", "cubic").Expect<uint8_t>({0, 58, 197, 255});
}

TEST(Resize, InfinityStaysOutOfOutputsThatLandBesideIt) {
  ToSize(List({1, INFINITY}), 3)
      .Attr("mode", "linear")
      .Attr("coordinate_transformation_mode", "align_corners")
      .Expect(List({1, INFINITY, INFINITY}));
}

TEST(Resize, AntialiasWidensTheFilter) {
  // Weights of 1, 3, 3 and 1 eighths.
  const auto halve = [] { return ToSize(List({8, 0, 0, 56}), 2).Attr("mode", "linear").Attr("antialias", 1); };
  halve().Expect<float>({4, 28});
  halve().Attr("exclude_outside", 1).Expect<float>({24.0F / 7, 24});
}

TEST(Resize, CropExtrapolatesOutsideTheInput) {
  const auto crop = [] {
    return OpCase("Resize")
        .Attr("mode", "linear")
        .Attr("coordinate_transformation_mode", "tf_crop_and_resize")
        .Attr("extrapolation_value", -1.0)
        .Input(Counting({3}))
        .Input<float>({0.25, 1.25});
  };
  crop().NoInput().Input<int64_t>({3}).Expect<float>({1.5, 2.5, -1});
  crop().Input<float>({1}).Expect<float>({1.5, 2.5, -1});
}

TEST(Resize, KeepsTheAspectRatioOfTheListedAxes) {
  const auto fit = [](const char* policy) {
    return OpCase("Resize")
        .Attr("axes", Ints{-1, 1})
        .Attr("keep_aspect_ratio_policy", policy)
        .Input(Counting({2, 2, 3}))
        .NoInput()
        .NoInput()
        .Input<int64_t>({6, 3})
        .Run()[0]
        .tensor()
        .shape();
  };
  EXPECT_EQ(fit("not_larger"), (Shape{2, 3, 5}));
  EXPECT_EQ(fit("not_smaller"), (Shape{2, 4, 6}));
}

TEST(Resize, RefusesWhatHasNoMeaning) {
  ByScale(Counting({2}), 0).ExpectError("the scale 0");
  ByScale(Counting({2}), 1e30F).ExpectError("elements long");
  ByScale(Counting({2, 2}), 2).ExpectError("1 values for 2 axes");
  ByScale(Counting({2}), 2).Input<int64_t>({4}).ExpectError("both");
  ToSize(Counting({2}), -1).ExpectError("[-1]");
  ToSize(Counting({0}), 1).ExpectError("empty axis");
  OpCase("Upsample").Opsets({9}).Input(Counting({2})).Input<float>({0.5}).ExpectError("0.5 is below 1");
}

TEST(GridSample, PadsInEveryMode) {
  // At the pixels -1.5, 0.5 and 4.
  const auto sample = [](const char* padding) {
    return OpCase("GridSample")
        .Attr("padding_mode", padding)
        .Attr("align_corners", 1)
        .Input<float>({1, 1, 3}, {10, 20, 40})
        .Input<float>({1, 3, 1}, {-2.5, -0.5, 3});
  };
  sample("zeros").Expect<float>({1, 1, 3}, {0, 15, 0});
  sample("border").Expect<float>({1, 1, 3}, {10, 15, 40});
  sample("reflection").Expect<float>({1, 1, 3}, {30, 15, 10});
}

TEST(GridSample, TruncatesAndSaturatesIntegers) {
  const auto sample = [](const char* mode) {
    return OpCase("GridSample").Attr("mode", mode).Attr("padding_mode", "border").Attr("align_corners", 1);
  };
  // At the pixels 0.25, 0.75 and 1.75, the values are -5.25, -1.75 and 3.75.
  sample("linear")
      .Input<int32_t>({1, 1, 3}, {-7, 0, 5})
      .Input<float>({1, 3, 1}, {-0.75, -0.25, 0.75})
      .Expect<int32_t>({1, 1, 3}, {-5, -1, 3});
  // At the pixels 0.5, 1.5 and 2.5, the values are -23.9, 127.5 and 278.9.
  sample("cubic")
      .Input<uint8_t>({1, 1, 5}, {0, 0, 255, 255, 255})
      .Input<float>({1, 3, 1}, {-0.75, -0.25, 0.25})
      .Expect<uint8_t>({1, 1, 3}, {0, 127, 255});
  sample("cubic")
      .Input(Numbers(DType::kUint8, {1, 1, 4, 4}, std::vector<double>(16, 201)))
      .Input(Random({1, 8, 8, 2}))
      .Expect(Numbers(DType::kUint8, {1, 1, 8, 8}, std::vector<double>(64, 201)));
}

TEST(GridSample, SurvivesCoordinatesThatAreNotFinite) {
  OpCase("GridSample")
      .Attr("padding_mode", "border")
      .Attr("mode", "nearest")
      .Input<int32_t>({1, 1, 2}, {3, 4})
      .Input<float>({1, 3, 1}, {-INFINITY, NAN, INFINITY})
      .Expect<int32_t>({1, 1, 3}, {3, 0, 4});
  OpCase("GridSample").Input(Counting({1, 1, 2, 2})).Input(Counting({1, 1, 1, 3})).ExpectError("the grid [1,1,1,3]");
}

TEST(AffineGrid, PutsASingleRowAtTheCentre) {
  const auto grid = [] {
    return OpCase("AffineGrid").Input<float>({1, 2, 3}, {2, 0, 1, 0, 1, 5}).Input<int64_t>({1, 3, 1, 2});
  };
  grid().Expect<float>({1, 1, 2, 2}, {0, 5, 2, 5});
  grid().Attr("align_corners", 1).Expect<float>({1, 1, 2, 2}, {-1, 5, 3, 5});
}

TEST(MaxRoiPool, IncludesBothCornersAndGivesZeroOutside) {
  const auto pool = [] { return OpCase("MaxRoiPool").Attr("pooled_shape", Ints{1, 2}).Input(Counting({1, 1, 3, 3})); };
  pool().Input<float>({2, 5}, {0, 0, 0, 2, 1, 0, 2, 2, 3, 2}).Expect<float>({2, 1, 1, 2}, {5, 6, 9, 0});
  pool().Input<float>({1, 5}, {1, 0, 0, 1, 1}).ExpectError("image 1 of a batch of 1");
}

TEST(RoiAlign, ShiftsByHalfAPixelFromVersionSixteen) {
  const auto align = [](float right, int64_t image) {
    return OpCase("RoiAlign")
        .Input(Counting({1, 1, 3, 3}))
        .Input<float>({1, 4}, {0, 0, right, 1})
        .Input<int64_t>({image});
  };
  align(1, 0).Opsets({10}).Expect<float>({1, 1, 1, 1}, {3});
  align(1, 0).Opsets({16}).Expect<float>({1, 1, 1, 1}, {1});
  align(1, -1).ExpectError("image -1");
  align(NAN, 0).ExpectError("rois holds nan");
  align(1e20F, 0).ExpectError("samples");
}

TEST(NonMaxSuppression, RemembersEveryBoxThatItKept) {
  // A row of boxes that touch, and then each again, shifted a little.
  constexpr int64_t kCount = 70;
  std::vector<float> boxes;
  std::vector<int64_t> want;
  for (int64_t index = 0; index < 2 * kCount; ++index) {
    const float left = static_cast<float>(index % kCount) + (index < kCount ? 0 : 0.125F);
    boxes.insert(boxes.end(), {0, left, 1, left + 1});
    if (index < kCount) want.insert(want.end(), {0, 0, index});
  }
  OpCase("NonMaxSuppression")
      .Input(Tensor::From<float>({1, 2 * kCount, 4}, boxes))
      .Input(Tensor(DType::kFloat32, {1, 1, 2 * kCount}))
      .Input<int64_t>({1000})
      .Input<float>({0.5})
      .Expect(Tensor::From<int64_t>({kCount, 3}, want));
}

TEST(NonMaxSuppression, KeepsAnOverlapEqualToTheThreshold) {
  // The second box covers half of the first. Equal scores keep their order.
  const auto suppress = [] {
    return OpCase("NonMaxSuppression")
        .Input<float>({1, 3, 4}, {0, 0, 2, 2, 0, 0, 1, 2, 5, 5, 6, 6})
        .Input<float>({1, 1, 3}, {1, 1, NAN});
  };
  suppress().Input<int64_t>({9}).Input<float>({0.5}).Expect<int64_t>({2, 3}, {0, 0, 0, 0, 0, 1});
  suppress().Input<int64_t>({9}).Input<float>({0.4F}).Expect<int64_t>({1, 3}, {0, 0, 0});
  suppress().Expect(Tensor(DType::kInt64, {0, 3}));
  suppress().Input<int64_t>({9}).Input<float>({2}).ExpectError("iou_threshold is 2");
}

}  // namespace
}  // namespace ortlite::testing
