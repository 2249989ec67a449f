#include "runtime/passes/weight_kinds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/backend/weight.h"
#include "core/tensor/convert.h"
#include "core/tensor/dtype.h"

namespace ortlite {
namespace {

constexpr int64_t kSampledChannels = 4;
constexpr int64_t kSampledWeights = 64;  // Of each.

struct KindKey {
  int output_axis;

  bool operator==(const KindKey&) const = default;
};

// Reads some weights of one output channel.
class Sampler {
 public:
  Sampler(const Tensor& weights, int output_axis) : weights_(weights), held_(WeightOf(weights)) {
    const int axis = held_ != nullptr ? held_->channel_axis().value_or(output_axis) : output_axis;
    channels_ = weights.shape()[axis];
    inner_ = ElementCount(weights.shape(), axis + 1, weights.rank());
    depth_ = weights.size() / channels_;
  }

  int64_t channels() const { return channels_; }

  std::span<const float> Sample(int64_t channel) {
    const int64_t count = std::min(depth_, kSampledWeights);
    for (int64_t index = 0; index < count; ++index) {
      // Even steps could keep meeting the same tap, and those of the golden ratio never do.
      const double place = static_cast<uint32_t>(index * 2654435769) * 0x1p-32;
      sample_[index] = At(channel, count == depth_ ? index : static_cast<int64_t>(place * static_cast<double>(depth_)));
    }
    return std::span(sample_).first(count);
  }

 private:
  float At(int64_t channel, int64_t row) const {
    const int64_t position = (row / inner_ * channels_ + channel) * inner_ + row % inner_;
    if (held_ != nullptr) return held_->At(position);
    float weight = 0;
    Widen<float>(weights_, position, {&weight, 1});
    return weight;
  }

  const Tensor& weights_;
  std::shared_ptr<const Weight> held_;
  int64_t channels_;
  int64_t inner_;  // Elements from one channel to the next.
  int64_t depth_;
  std::array<float, kSampledWeights> sample_{};
};

bool AreMultiples(std::span<const float> weights, double step, double tolerance) {
  return std::ranges::all_of(weights, [&](float weight) {
    const double steps = weight / step;
    return std::abs(steps - std::rint(steps)) <= tolerance * std::abs(steps);
  });
}

bool AreCoarse(std::span<const float> weights) {
  float largest = 0;
  float least = std::numeric_limits<float>::infinity();
  for (const float weight : weights) {
    largest = std::max(largest, std::abs(weight));
    if (weight != 0) least = std::min(least, std::abs(weight));
  }
  if (largest == 0) return true;
  if (!std::isfinite(largest)) return false;
  // Whole numbers below 2^11, times a power of two. Weights that were merely rounded to 16 bits span far more.
  constexpr int kMostBits = 11;
  if (AreMultiples(weights, std::ldexp(1.0, std::ilogb(largest) + 1 - kMostBits), 0)) return true;
  // Any other step has been rounded, as 1/9 has. The least weight need not be a single step.
  constexpr int kMostSteps = 16;
  for (int steps = 1; static_cast<float>(steps) * largest <= kMostSteps * least; ++steps) {
    if (AreMultiples(weights, double{least} / steps, 2 * std::numeric_limits<float>::epsilon())) return true;
  }
  return false;
}

}  // namespace

WeightKind KindOfWeights(const Tensor& weights, int output_axis) {
  if (!kFloatTypes.Has(weights.dtype()) || weights.size() == 0 || weights.rank() <= output_axis)
    return WeightKind::kOrdinary;
  Sampler sampler(weights, output_axis);
  const int64_t channels = std::min(sampler.channels(), kSampledChannels);
  bool coarse = true;
  int64_t all = 0;
  int64_t positive = 0;
  int64_t negative = 0;
  for (int64_t index = 0; index < channels; ++index) {
    const std::span<const float> sample = sampler.Sample(index * sampler.channels() / channels);
    coarse = coarse && AreCoarse(sample);
    all += std::ssize(sample);
    positive += std::ranges::count_if(sample, [](float weight) { return weight > 0; });
    negative += std::ranges::count_if(sample, [](float weight) { return weight < 0; });
    // Plans are made for each new shape, and one channel settles most layers.
    if (!coarse && positive > 0 && negative > 0 && positive + negative == all) return WeightKind::kOrdinary;
  }
  if (coarse) return WeightKind::kCoarse;
  const bool sparse = 3 * (positive + negative) <= 2 * all;
  return sparse || positive == 0 || negative == 0 ? WeightKind::kSelective : WeightKind::kOrdinary;
}

WeightKind KindOfWeights(const Tensor& weights, int output_axis, WeightCache& cache) {
  const std::shared_ptr<const Weight> weight = WeightOf(weights);
  if (weight == nullptr) return KindOfWeights(weights, output_axis);
  const auto sample = [&] { return std::make_shared<WeightKind>(KindOfWeights(weights, output_axis)); };
  return *std::static_pointer_cast<WeightKind>(weight->Form(cache, FormKey(KindKey{output_axis}), sample));
}

}  // namespace ortlite
