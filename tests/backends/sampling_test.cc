// The CPU kernels that sample at positions that come from data.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "tests/backends/noise.h"
#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

TEST(CpuGridSample, EveryModeAndLayout) {
  ForEachSeed(120, [](Dice& dice) {
    const int64_t axes = dice.Pick({1, 2, 2, 3});
    Shape shape = {dice.Between(1, 2), dice.Pick({1, 3, 5, 16, 70})};
    Shape points = {shape[0]};
    for (int64_t axis = 0; axis < axes; ++axis) {
      shape.push_back(dice.Between(1, 7));
      points.push_back(dice.Between(1, 5));
    }
    points.push_back(axes);
    const std::string mode = dice.Pick({"nearest", "linear", "cubic"});
    // Cubic weights have both signs, so an infinity may meet itself.
    const Tensor data = mode == "cubic" ? dice.Floats(shape) : Spoiled(dice.Floats(shape), dice);
    GraphCase graph;
    const ValueId x = Shuffled(graph, data, dice);
    ValueId grid = Shuffled(graph, Spoiled(dice.Floats(points, 1.6F), dice), dice);
    if (dice.OneIn(4)) grid = graph.Add("Cast", {grid}, {{"to", DType::kFloat64}});
    ValueId y = graph.Add("GridSample", {x, grid},
                          {{"mode", mode},
                           {"padding_mode", dice.Pick({"zeros", "border", "reflection"})},
                           {"align_corners", dice.Between(0, 1)}});
    if (dice.OneIn(3)) y = graph.Add("Concat", {y, y}, {{"axis", dice.Between(0, axes + 1)}});
    graph.Output(y);
    ExpectKernel(graph, "grid_sample");
    ExpectNear(graph, mode == "nearest" ? 0 : 1e-5);
  });
}

TEST(CpuGridSample, ManyPoints) {
  ForEachSeed(80, [](Dice& dice) {
    const Shape shape = {2, dice.Pick({1, 3, 8, 37}), dice.Pick({1, 5, 33}), dice.Pick({1, 9, 40})};
    Tensor grid = Spoiled(dice.Floats({2, dice.Between(1, 9), dice.Between(1, 30), 2}, 1.3F), dice);
    // Exactly on elements and on the edges, where a neighbour has no weight.
    for (float& coordinate : grid.values<float>()) coordinate = dice.OneIn(4) ? std::round(coordinate) : coordinate;
    const std::string mode = dice.Pick({"nearest", "linear", "linear", "cubic"});
    GraphCase graph;
    const ValueId x = Shuffled(graph, mode == "cubic" ? dice.Floats(shape) : Spoiled(dice.Floats(shape), dice), dice);
    ExpectNear(graph.Output(graph.Add(
        "GridSample", {x, graph.Input(grid)},
        {{"mode", mode}, {"padding_mode", dice.Pick({"zeros", "border"})}, {"align_corners", dice.Between(0, 1)}})));
  });
}

// A photo, planar or with its channels last, and a Resize of its height and width.
GraphCase ResizedPhoto(const std::function<Tensor(const Shape&)>& photo, const std::string& mode, Dice& dice) {
  const bool last = dice.OneIn(2);
  const int64_t channels = dice.Pick({1, 2, 3, 4, 9});
  const Ints sides = {dice.Pick({1, 6, 12, 25}), dice.Pick({5, 36, 96, 203})};
  Ints sizes;
  for (const int64_t side : sides)
    sizes.push_back(std::max<int64_t>(dice.Pick({side, 2 * side, side / 2, side * 3 / 2, side / 6, side + 5}), 1));
  GraphCase graph;
  const ValueId x =
      graph.Input(photo(last ? Shape{2, sides[0], sides[1], channels} : Shape{2, channels, sides[0], sides[1]}));
  graph.Output(graph.Add("Resize", {x, kNoValue, kNoValue, graph.IntList(sizes)},
                         {{"mode", mode},
                          {"axes", last ? Ints{1, 2} : Ints{2, 3}},
                          {"coordinate_transformation_mode", dice.Pick({"half_pixel", "asymmetric", "align_corners"})},
                          {"antialias", mode != "nearest" && dice.OneIn(3) ? 1 : 0}}));
  ExpectKernel(graph, "resize");
  return graph;
}

TEST(CpuResize, Photos) {
  ForEachSeed(80, [](Dice& dice) {
    const std::string mode = dice.Pick({"nearest", "linear", "cubic"});
    const auto photo = [&](const Shape& shape) {
      return mode == "cubic" ? dice.Floats(shape) : Spoiled(dice.Floats(shape), dice);
    };
    const GraphCase graph = ResizedPhoto(photo, mode, dice);
    ExpectNear(graph, mode == "nearest" ? 0 : 1e-5);
    if (dice.OneIn(8)) graph.ExpectSameOnAnyThreads();
  });
}

TEST(CpuResize, BytesRoundAsInDouble) {
  ForEachSeed(100, [](Dice& dice) {
    const auto photo = [&](const Shape& shape) { return Noise(dice.Pick({DType::kUint8, DType::kInt8}), shape, dice); };
    ExpectNear(ResizedPhoto(photo, dice.Pick({"linear", "cubic"}), dice));
  });
}

TEST(CpuResize, NearestOfAnySize) {
  ForEachSeed(40, [](Dice& dice) {
    const auto photo = [&](const Shape& shape) { return Noise(dice.Pick(kTypesOfEachSize), shape, dice); };
    ExpectNear(ResizedPhoto(photo, "nearest", dice));
  });
}

// Regions may be reversed, and lie partly or wholly outside the image.
TEST(CpuRoiAlign, AnyRegions) {
  ForEachSeed(80, [](Dice& dice) {
    const Shape shape = {2, dice.Pick({1, 5, 16, 70}), dice.Pick({1, 2, 13}), dice.Pick({1, 9, 20})};
    const int64_t regions = dice.Between(1, 6);
    Tensor corners = dice.Floats({regions, 4}, 14, 8);
    if (dice.OneIn(3)) std::ranges::copy(std::array{0.0F, 0.0F, 8.0F, 8.0F}, corners.values<float>().begin());
    Tensor images(DType::kInt64, {regions});
    for (int64_t& image : images.values<int64_t>()) image = dice.Between(0, 1);
    GraphCase graph;
    const std::vector<ValueId> inputs = {
        Shuffled(graph, Spoiled(dice.Floats(shape), dice), dice), graph.Parameter(corners),
        graph.Add("Cast", {graph.Input(images)}, {{"to", dice.Pick({DType::kInt32, DType::kInt64})}})};
    graph.Output(graph.Add("RoiAlign", inputs,
                           {{"output_height", dice.Between(1, 4)},
                            {"output_width", dice.Between(1, 4)},
                            {"sampling_ratio", dice.Pick({0, 0, 1, 2, 7})},
                            {"spatial_scale", dice.Pick({1.0, 0.25})},
                            {"coordinate_transformation_mode", dice.Pick({"half_pixel", "output_half_pixel"})}}));
    ExpectKernel(graph, "roi_align");
    ExpectNear(graph);
  });
}

TEST(CpuRoiAlign, AnInfinityOfNoWeightDoesNoHarm) {
  GraphCase graph;
  const std::vector<ValueId> inputs = {graph.Input(Tensor::From<float>({1, 1, 1, 2}, {3, kInfinity})),
                                       graph.Input(Tensor::From<float>({1, 4}, {0, 0, 1, 1})), graph.IntList({0})};
  graph.Output(graph.Add("RoiAlign", inputs)).Expect({Tensor::From<float>({1, 1, 1, 1}, {3})});
}

TEST(CpuDeformConv, AMaskOfZeroHidesAnInfinity) {
  GraphCase graph;
  const std::vector<ValueId> inputs = {graph.Input(Tensor::From<float>({1, 1, 1, 2}, {3, kInfinity})),
                                       graph.Parameter(Tensor::From<float>({1, 1, 1, 2}, {2, 5})),
                                       graph.Input(Tensor::From<float>({1, 4, 1, 1}, {0, 0, 0, 0})), kNoValue,
                                       graph.Input(Tensor::From<float>({1, 2, 1, 1}, {1, 0}))};
  graph.Output(graph.Add("DeformConv", inputs)).Expect({Tensor::From<float>({1, 1, 1, 1}, {6})});
}

TEST(CpuDeformConv, RandomLayers) {
  ForEachSeed(50, [](Dice& dice) {
    const int64_t offset_groups = dice.Between(1, 2);
    const Shape shape = {dice.Between(1, 2), offset_groups * dice.Pick({1, 5, 16}), dice.Between(5, 9),
                         dice.Between(5, 9)};
    const Shape kernel = {dice.Pick({1, 7, 70}), shape[1], dice.Between(1, 3), dice.Between(1, 3)};
    const Attributes window = {{"strides", Ints{dice.Between(1, 2), dice.Between(1, 2)}},
                               {"dilations", Ints{dice.Between(1, 2), dice.Between(1, 2)}},
                               {"pads", Ints{1, 0, dice.Between(0, 2), 1}}};
    const Tensor data = dice.Floats(shape);
    const Tensor weights = dice.Floats(kernel, 0.2F);
    GraphCase plain;
    Shape samples =
        plain.Output(plain.Add("Conv", {plain.Input(data), plain.Input(weights)}, window)).Run({})[0].tensor().shape();
    samples[1] = offset_groups * kernel[2] * kernel[3];
    Shape offsets = samples;
    offsets[1] *= 2;
    GraphCase graph;
    const std::vector<ValueId> inputs = {
        Shuffled(graph, data, dice), graph.Constant(weights),
        Shuffled(graph, Spoiled(dice.Floats(offsets, dice.Pick({0.0F, 3.0F})), dice), dice),
        dice.OneIn(2) ? kNoValue : graph.Parameter(dice.Floats({kernel[0]})),
        dice.OneIn(2) ? kNoValue : Shuffled(graph, dice.Floats(samples), dice)};
    Attributes attributes = window;
    attributes.emplace_back("offset_group", offset_groups);
    graph.Output(graph.Add("DeformConv", inputs, attributes));
    ExpectKernel(graph, "deform_conv");
    ExpectNear(graph);
  });
}

}  // namespace
}  // namespace ortlite::testing
