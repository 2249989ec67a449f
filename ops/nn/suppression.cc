// NonMaxSuppression.
#include "ops/nn/suppression.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "core/system/counted_order.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "ops/counted.h"
#include "ops/registry.h"
#include "ops/tensor/cast.h"
#include "ops/tensor/order_key.h"

namespace ortlite {
namespace {

// The compiler tests a group at once, and gives each of its members a bit of the answer.
constexpr int64_t kGroup = 32;
constexpr std::array<uint32_t, kGroup> kBits = [] {
  std::array<uint32_t, kGroup> bits{};
  for (size_t i = 0; i < kGroup; ++i) bits[i] = uint32_t{1} << i;
  return bits;
}();

// Most pairs of boxes lie apart. With each side in an array of its own, the compiler tests a group of them at once.
class KeptBoxes {
 public:
  int64_t size() const { return std::ssize(boxes_); }

  void Add(const Box& box) {
    const size_t place = boxes_.size() % kGroup;
    if (place == 0) groups_.emplace_back();
    for (int axis = 0; axis < 2; ++axis) {
      groups_.back().low[axis][place] = box.low[axis];
      groups_.back().high[axis][place] = box.high[axis];
    }
    boxes_.push_back(box);
  }

  bool Suppress(const Box& box, float most_overlap) const {
    for (size_t first = 0; first < boxes_.size(); first += kGroup) {
      const Sides& sides = groups_[first / kGroup];
      uint32_t near = 0;
      for (size_t i = 0; i < kGroup; ++i) {
        const auto apart = [&](int axis) {
          return static_cast<uint32_t>(box.high[axis] <= sides.low[axis][i]) |
                 static_cast<uint32_t>(box.low[axis] >= sides.high[axis][i]);
        };
        near |= ((apart(0) | apart(1)) - 1) & kBits[i];
      }
      for (; near != 0; near &= near - 1) {
        const size_t index = first + std::countr_zero(near);
        if (index < boxes_.size() && box.Overlap(boxes_[index]) > most_overlap) return true;
      }
    }
    return false;
  }

 private:
  struct Sides {
    std::array<std::array<float, kGroup>, 2> low = {};
    std::array<std::array<float, kGroup>, 2> high = {};
  };

  std::vector<Box> boxes_;
  std::vector<Sides> groups_;
};

// Hands out the boxes of one class by falling score. Suppression mostly ends after a few of them, so they are sorted in
// bands of scores, each about four times as long as the last. A sample of the scores sets the borders.
class Candidates {
 public:
  Candidates(std::span<const float> scores, const SuppressionRule& rule)
      : scores_(scores),
        rule_(rule),
        lowest_(rule.filters ? static_cast<float>(rule.least_score) : -kInfinity),
        rank_(2 * rule.most / kGroup + 1) {
    for (size_t box = 0; box < scores.size(); box += kGroup) {
      if (const float score = scores[box]; rule.Considers(score)) sample_.push_back(score);
    }
  }

  // The boxes of the next band, or none at the end.
  std::span<const int64_t> NextBand() {
    band_.clear();
    while (band_.empty() && !ended_) {
      float low = lowest_;
      if (rank_ < std::ssize(sample_)) {
        std::nth_element(sample_.begin(), sample_.begin() + rank_, sample_.end(), std::greater());
        low = sample_[rank_];
        rank_ *= 4;
      }
      Collect(low, high_);
      ended_ = !(low > lowest_);
      high_ = std::nextafter(low, -kInfinity);
    }
    CountedOrder order;
    std::sort(band_.begin(), band_.end(), std::ref(order));
    boxes_.resize(band_.size());
    std::ranges::transform(band_, boxes_.begin(), &Entry::second);
    return boxes_;
  }

 private:
  using Entry = std::pair<uint32_t, int64_t>;  // A key that rises as the score falls, and the box.

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  void Collect(float low, float high) {
    const auto inside = [=](float score) { return static_cast<int>(score >= low) & static_cast<int>(score <= high); };
    const auto add = [&](int64_t box) {
      if (const float score = scores_[box]; rule_.Considers(score)) band_.emplace_back(~OrderKey(score), box);
    };
    int64_t first = 0;
    for (; first + kGroup <= std::ssize(scores_); first += kGroup) {
      uint32_t hits = 0;
      for (int64_t i = 0; i < kGroup; ++i) hits |= -inside(scores_[first + i]) & kBits[i];
      for (; hits != 0; hits &= hits - 1) add(first + std::countr_zero(hits));
    }
    for (; first < std::ssize(scores_); ++first) {
      if (inside(scores_[first]) != 0) add(first);
    }
  }

  std::span<const float> scores_;
  const SuppressionRule& rule_;
  float lowest_;            // No score below it is considered.
  float high_ = kInfinity;  // Of the next band.
  int64_t rank_;            // In the sample, of the next band's lowest score.
  bool ended_ = false;
  std::vector<float> sample_;
  std::vector<Entry> band_;
  Ints boxes_;
};

Ints SelectInClass(const float* corners, std::span<const float> scores, const SuppressionRule& rule) {
  Candidates candidates(scores, rule);
  KeptBoxes kept;
  Ints selected;
  for (auto band = candidates.NextBand(); !band.empty(); band = candidates.NextBand()) {
    for (const int64_t candidate : band) {
      CountWork(4 * kept.size());
      const Box box = Box::From(corners + candidate * 4, rule.centred);
      if (kept.Suppress(box, rule.most_overlap)) continue;
      kept.Add(box);
      selected.push_back(candidate);
      if (kept.size() == rule.most) return selected;
    }
  }
  return selected;
}

// Rows of image, class and box.
Ints SelectBoxes(const Inputs& inputs, const SuppressionRule& rule, Threads& threads) {
  const Shape& shape = inputs[1].shape();
  if (rule.most == 0 || inputs[1].size() == 0) return {};
  const auto in_float32 = [](const Tensor& tensor) {
    return tensor.dtype() == DType::kFloat32 ? tensor : CastTensor(tensor, DType::kFloat32);
  };
  const Tensor corners = in_float32(inputs[0]);
  const Tensor scores = in_float32(inputs[1]);
  std::vector<Ints> boxes = ScratchVector<Ints>(shape[0] * shape[1]);
  threads.ParallelFor(std::ssize(boxes), shape[2] + 100 * rule.most, [&](int64_t begin, int64_t end, int) {
    for (int64_t line = begin; line < end; ++line) {
      boxes[line] = SelectInClass(&corners.values<float>()[line / shape[1] * shape[2] * 4],
                                  scores.values<float>().subspan(line * shape[2], shape[2]), rule);
    }
  });
  Ints selected;
  for (int64_t line = 0; line < std::ssize(boxes); ++line) {
    for (const int64_t box : boxes[line]) selected.insert(selected.end(), {line / shape[1], line % shape[1], box});
  }
  return selected;
}

class TakeBoxesOp final : public TakingOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {Found(builder, inputs[kList], inputs[kCount])};
  }
};

class NonMaxSuppressionOp final : public DynamicOp, public Counted {
 public:
  explicit NonMaxSuppressionOp(NodeDef& node)
      : listing_(std::make_shared<ListBoxesOp>(node.GetBool("center_point_box", false))) {}

  CountedParts Parts() const override { return {listing_, std::make_shared<TakeBoxesOp>()}; }

  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& context) const override {
    const Inputs inputs = TensorInputs(values);
    const Ints selected = SelectBoxes(inputs, listing_->Rule(inputs), context.threads());
    return {Tensor::From<int64_t>({std::ssize(selected) / 3, 3}, selected)};
  }

 private:
  std::shared_ptr<const ListBoxesOp> listing_;
};

}  // namespace

SuppressionRule ListBoxesOp::Rule(const Inputs& inputs) const {
  const Shape& box_shape = inputs.Ranked(0, "boxes", 3).shape();
  const Shape& shape = inputs.Ranked(1, "scores", 3).shape();
  if (box_shape != Shape{shape[0], shape[2], 4}) {
    Invalid("boxes {} does not fit scores {}", ToString(box_shape), ToString(shape));
  }
  inputs.Typed(0, "boxes", kFloatTypes);
  inputs.Typed(1, "scores", kFloatTypes);
  const auto given = [&](int index) { return inputs.has(index) && inputs[index].size() > 0; };
  const int64_t most = given(2) ? inputs.Int(2, "max_output_boxes_per_class") : 0;
  const auto most_overlap = static_cast<float>(given(3) ? inputs.Real(3, "iou_threshold") : 0);
  if (std::isnan(most_overlap) || most_overlap < 0 || most_overlap > 1) {
    Invalid("iou_threshold is {}, but must lie in [0, 1]", most_overlap);
  }
  return {centred_, std::clamp<int64_t>(most, 0, shape[2]), most_overlap, given(4),
          given(4) ? inputs.Real(4, "score_threshold") : 0};
}

std::vector<TensorType> ListBoxesOp::Infer(const Inputs& inputs) const {
  const int64_t most = Rule(inputs).most;
  return {{DType::kInt64, {ElementCount(Shape{inputs[1].shape()[0], inputs[1].shape()[1], most}), 3}},
          {DType::kInt64, {1}}};
}

void ListBoxesOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const {
  const Ints selected = SelectBoxes(inputs, Rule(inputs), context.threads());
  const std::span<int64_t> list = outputs[0].values<int64_t>();
  std::fill(std::ranges::copy(selected, list.begin()).out, list.end(), 0);
  outputs[1].values<int64_t>()[0] = std::ssize(selected) / 3;
}

void RegisterSuppression(Registry& registry) {
  registry.Add({"NonMaxSuppression", 10, {2, 5}, {1, 1}, kFloatTypes, Parse<NonMaxSuppressionOp>});
}

}  // namespace ortlite
