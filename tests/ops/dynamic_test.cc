// The operators whose shapes depend on data have no fast kernels, so their own methods are held to naive ones.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/tensor/convert.h"
#include "core/tensor/shape.h"
#include "ops/nn/box.h"
#include "tests/harness/dice.h"

namespace ortlite::testing {
namespace {

TEST(NonZero, LongRunsAndGaps) {
  ForEachSeed(30, [](Dice& dice) {
    const Shape shape = {dice.Between(1, 3), dice.Pick({1, 7, 40}), dice.Pick({1, 33, 100})};
    const int64_t rarity = dice.Pick({1, 2, 90});
    std::vector<double> values(ElementCount(shape), -0.0);
    Ints positions;
    for (int64_t position = 0; position < std::ssize(values); ++position) {
      if (dice.OneIn(rarity)) values[positions.emplace_back(position)] = 1;
    }
    Ints coordinates;
    for (int axis = 0; axis < 3; ++axis) {
      for (const int64_t position : positions)
        coordinates.push_back(position / ElementCount(shape, axis + 1, 3) % shape[axis]);
    }
    OpCase("NonZero")
        .Input(Numbers(dice.Pick({DType::kBool, DType::kFloat16, DType::kFloat32, DType::kInt64}), shape, values))
        .Expect(Tensor::From<int64_t>({3, std::ssize(positions)}, coordinates));
  });
}

TEST(Unique, AsASortedMap) {
  ForEachSeed(12, [](Dice& dice) {
    const int64_t spread = dice.Pick({2, 100, 100'000});
    const int64_t step = dice.Pick<int64_t>({1, int64_t{1} << 40});
    Ints values(dice.Pick({1, 70, 3000}));
    std::map<int64_t, Ints> places;
    for (int64_t position = 0; position < std::ssize(values); ++position)
      places[values[position] = dice.Between(-spread, spread) * step].push_back(position);
    Ints distinct;
    Ints firsts;
    Ints inverse(values.size());
    Ints counts;
    for (const auto& [value, positions] : places) {
      for (const int64_t position : positions) inverse[position] = std::ssize(distinct);
      distinct.push_back(value);
      firsts.push_back(positions[0]);
      counts.push_back(std::ssize(positions));
    }
    OpCase("Unique")
        .Input(IntsTensor(values))
        .ExpectAll({IntsTensor(distinct), IntsTensor(firsts), IntsTensor(inverse), IntsTensor(counts)});
  });
}

TEST(NonMaxSuppression, AsWithAllBoxesSorted) {
  ForEachSeed(40, [](Dice& dice) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const int64_t count = dice.Pick({5, 130, 700});
    const int64_t most = dice.Pick({1, 10, 1000});
    const float least = dice.Pick({-kInfinity, -0.5F, 0.0F, 0.9F});
    const float overlap = dice.Pick({0.0F, 0.3F});
    const Tensor corners = dice.Floats({1, count, 4});
    Tensor scores = dice.Floats({1, 3, count});
    const float levels = dice.Pick({2.0F, 1e6F});
    for (float& score : scores.values<float>()) {
      score = dice.OneIn(40) ? dice.Pick({kInfinity, -kInfinity, std::nanf("")}) : std::round(score * levels) / levels;
    }
    const auto box = [&](int64_t index) { return Box::From(&corners.values<float>()[4 * index], false); };
    Ints rows;
    for (int64_t kind = 0; kind < 3; ++kind) {
      const float* score = &scores.values<float>()[kind * count];
      Ints order;
      for (int64_t index = 0; index < count; ++index) {
        if (least == -kInfinity ? !std::isnan(score[index]) : score[index] > least) order.push_back(index);
      }
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return score[a] > score[b]; });
      Ints kept;
      for (const int64_t index : order) {
        const auto hides = [&](int64_t other) { return box(index).Overlap(box(other)) > overlap; };
        if (std::ssize(kept) < most && std::ranges::none_of(kept, hides))
          rows.insert(rows.end(), {0, kind, kept.emplace_back(index)});
      }
    }
    OpCase node("NonMaxSuppression");
    node.Input(corners).Input(scores).Input<int64_t>({most}).Input<float>({overlap});
    if (least != -kInfinity) node.Input<float>({least});
    node.Expect(Tensor::From<int64_t>({std::ssize(rows) / 3, 3}, rows));
  });
}

}  // namespace
}  // namespace ortlite::testing
