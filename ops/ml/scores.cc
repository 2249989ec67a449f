#include "ops/ml/scores.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "core/tensor/convert.h"
#include "ops/ml/lists.h"

namespace ortlite {
namespace {

// Calls `visit` with the elements of a tensor of float32 or float64.
template <typename Visit>
void WithScores(const Tensor& scores, const Visit& visit) {
  scores.dtype() == DType::kFloat64 ? visit(scores.values<double>().data()) : visit(scores.values<float>().data());
}

class HighestScoreOp final : public TensorOp {
 public:
  HighestScoreOp(Tensor labels, bool marks_unvoted) : labels_(std::move(labels)), marks_unvoted_(marks_unvoted) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Shape& shape = inputs[0].shape();
    if (shape[1] != labels_.size()) Invalid("there are {} class labels for {} scores", labels_.size(), shape[1]);
    return {{labels_.dtype(), {shape[0]}}, {DType::kFloat32, shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    float* results = outputs[1].values<float>().data();
    const float* intercepts = inputs.has(1) ? inputs[1].values<float>().data() : nullptr;
    WithScores(inputs[0], [&]<typename Score>(const Score* scores) {
      const int64_t classes = labels_.size();
      WriteLabels(labels_, outputs[0], [&](int64_t row) {
        return Highest(scores + row * classes, intercepts, classes, results + row * classes);
      });
    });
  }

 private:
  template <typename Score>
  int64_t Highest(const Score* scores, const float* intercepts, int64_t classes, float* results) const {
    const bool marks_unvoted = marks_unvoted_;
    const auto take = [&](int64_t index) {
      const Score score = intercepts != nullptr ? scores[index] + intercepts[index] : scores[index];
      results[index] = static_cast<float>(score + 0);  // That makes 0 of -0.
      using Bits = std::conditional_t<sizeof(Score) == sizeof(uint32_t), uint32_t, uint64_t>;
      const bool is_unvoted = marks_unvoted && std::bit_cast<Bits>(score) == std::bit_cast<Bits>(Score{-0.0});
      return is_unvoted ? -std::numeric_limits<Score>::infinity() : score;
    };
    int64_t best = 0;
    Score highest = take(0);
    for (int64_t index = 1; index < classes; ++index) {
      const Score score = take(index);
      best += (index - best) & -static_cast<int64_t>(score > highest);  // A branch would be a guess.
      highest = std::max(highest, score);
    }
    return best;
  }

  Tensor labels_;
  bool marks_unvoted_;
};

class ThresholdOp final : public TensorOp {
 public:
  using Pair = Classification::Pair;

  ThresholdOp(Tensor labels, double threshold, Pair pair)
      : labels_(std::move(labels)), threshold_(threshold), pair_(pair) {}

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t rows = inputs[0].shape()[0];
    return {{labels_.dtype(), {rows}}, {DType::kFloat32, {rows, 2}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    float* pairs = outputs[1].values<float>().data();
    const float intercept = inputs.has(1) ? inputs[1].values<float>()[0] : 0;
    WithScores(inputs[0], [&]<typename Score>(const Score* scores) {
      const Score sum = pair_ == Pair::kComplement ? 1 : 0;
      for (int64_t row = 0; row < inputs[0].size(); ++row) {
        const Score score = scores[row] + intercept;
        const Score first = pair_ == Pair::kZeroSecond ? score : pair_ == Pair::kZeroFirst ? 0 : sum - score;
        pairs[2 * row] = static_cast<float>(first);
        pairs[2 * row + 1] = pair_ == Pair::kZeroSecond ? 0 : static_cast<float>(score);
      }
      WriteLabels(labels_, outputs[0], [&](int64_t row) { return scores[row] + intercept > threshold_ ? 1 : 0; });
    });
  }

 private:
  Tensor labels_;
  double threshold_;
  Pair pair_;
};

// The inverse of the normal distribution, by Winitzki's approximation of erf. That is off by up to 0.2%, but is what
// onnxruntime and ONNX's reference give.
double Probit(double probability) {
  constexpr double kA = 0.147;
  const double x = 2 * probability - 1;
  const double logarithm = std::log((1 - x) * (1 + x));
  const double middle = 2 / (std::numbers::pi * kA) + logarithm / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - logarithm / kA) - middle)), x);
}

// A softmax of the scores that are not zero. The others stay zero.
void SoftmaxOfNonzero(std::span<double> scores) {
  constexpr double kNegligible = 1e-7;
  const auto is_zero = [](double score) { return std::abs(score) <= kNegligible; };
  double highest = -std::numeric_limits<double>::infinity();
  for (const double score : scores) highest = is_zero(score) ? highest : std::max(highest, score);
  double sum = 0;
  for (double& score : scores) sum += score = is_zero(score) ? 0 : std::exp(score - highest);
  for (double& score : scores) score /= sum;
}

// The transforms that no operator of the default domain is.
class RareTransformOp final : public TensorOp {
 public:
  explicit RareTransformOp(PostTransform transform) : transform_(transform) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override { return {TypeOf(inputs[0])}; }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    std::vector<double> scores = Widen<double>(inputs[0]);
    if (transform_ == PostTransform::kProbit) {
      std::ranges::transform(scores, scores.begin(), Probit);
    } else {
      const int64_t width = inputs[0].shape()[1];
      for (int64_t first = 0; first < std::ssize(scores); first += width)
        SoftmaxOfNonzero(std::span(scores).subspan(first, width));
    }
    Narrow(scores, outputs[0]);
  }

 private:
  PostTransform transform_;
};

bool IsSoftmax(PostTransform transform) {
  return transform == PostTransform::kSoftmax || transform == PostTransform::kSoftmaxZero;
}

}  // namespace

PostTransform ReadPostTransform(const NodeDef& node) {
  return node.GetChoice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"},
                        PostTransform::kNone);
}

Wire Transformed(Builder& builder, const Wire& scores, PostTransform transform) {
  static const OpPointer softmax_zero = std::make_shared<RareTransformOp>(PostTransform::kSoftmaxZero);
  static const OpPointer probit = std::make_shared<RareTransformOp>(PostTransform::kProbit);
  // The softmax of one score would be 1 whatever the input.
  if (transform == PostTransform::kNone || (IsSoftmax(transform) && scores.shape()[1] == 1)) return scores;
  if (transform == PostTransform::kSoftmax) return builder.Add("Softmax", {scores});
  if (transform == PostTransform::kLogistic) return builder.Add("Sigmoid", {scores});
  return builder.AddOp(transform == PostTransform::kProbit ? probit : softmax_zero, {scores})[0];
}

Wire FloatTable(Builder& builder, const Wire& features) {
  const Table table = TableOf(features.shape());
  return builder.Cast(features.rank() == 1 ? builder.Reshape(features, {1, table.columns}) : features, DType::kFloat32);
}

Classification Classification::ByHighest(Tensor labels, PostTransform transform, bool marks_unvoted) {
  return {std::make_shared<HighestScoreOp>(std::move(labels), marks_unvoted), transform};
}

Classification Classification::ByThreshold(Tensor labels, double threshold, Pair pair, PostTransform transform) {
  if (pair == Pair::kComplement || pair == Pair::kOpposite) {
    // Each transform gets the pair whose results mirror each other. A softmax saw only one score.
    if (transform == PostTransform::kLogistic) pair = Pair::kOpposite;
    if (transform == PostTransform::kProbit) pair = Pair::kComplement;
    if (IsSoftmax(transform)) transform = PostTransform::kNone;
  }
  return {std::make_shared<ThresholdOp>(std::move(labels), threshold, pair), transform};
}

std::vector<Wire> Classification::Expand(Builder& builder, const Wire& scores, const Wire& intercepts) const {
  const std::vector<Wire> results = builder.AddOp(op_, {scores, intercepts});
  return {results[0], Transformed(builder, results[1], transform_)};
}

}  // namespace ortlite
