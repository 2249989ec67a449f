#include "ops/search/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/system/scratch.h"
#include "ops/search/scanning.h"

namespace ortlite::search {

// Two draws are the digits of a number whose base is the engine's range, the lower digit first.
double UniformNumbers::Next() {
  constexpr uint64_t kBase = std::minstd_rand0::max() - std::minstd_rand0::min() + 1;
  const uint64_t low = engine_() - std::minstd_rand0::min();
  const uint64_t high = engine_() - std::minstd_rand0::min();
  return static_cast<double>(high * kBase + low) / static_cast<double>(kBase * kBase);
}

Token Sampler::Draw(std::span<float> scores, double chance) {
  if (weights_.empty()) {
    weights_ = ScratchVector<double>(std::ssize(scores));
    order_ = ScratchVector<Token>(std::ssize(scores));
  }
  if (options_->top_p < 1) KeepNucleus(scores);
  const double wanted = chance * Weigh(scores);
  double sum = 0;
  size_t drawn = 0;  // Never one without weight, however `wanted` was rounded.
  for (size_t token = 0; token < scores.size() && sum <= wanted; ++token) {
    if (weights_[token] > 0) drawn = token;
    sum += weights_[token];
  }
  return static_cast<Token>(drawn);
}

// Returns the sum of the weights.
double Sampler::Weigh(std::span<const float> scores) {
  constexpr double kUnderflow = -750;  // From there on exp gives 0, but slowly.
  const double best = scores[BestToken(scores)];
  if (!std::isfinite(best)) Invalid("the highest score is {}, so the tokens have no probabilities", best);
  double total = 0;
  for (size_t token = 0; token < scores.size(); ++token) {
    const double exponent = scores[token] - best;
    total += weights_[token] = exponent < kUnderflow ? 0 : std::exp(exponent);
  }
  return total;
}

// A token is in the nucleus if the likelier ones together have less than top_p. Halving finds the last such token
// without a sort.
void Sampler::KeepNucleus(std::span<float> scores) {
  const double total = Weigh(scores);
  const double limit = options_->top_p * total;
  const auto likelier = [&](Token a, Token b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; };
  const auto add_weight = [&](double sum, Token token) { return sum + weights_[token]; };
  // The tokens below this, mostly nearly all, do not reach 1 - top_p even together.
  const double least = std::min((total - limit) / static_cast<double>(scores.size()), 1.0);
  std::iota(order_.begin(), order_.end(), 0);
  auto outside = std::partition(order_.begin(), order_.end(), [&](Token token) { return weights_[token] >= least; });
  auto inside = order_.begin();
  for (double ahead = 0; outside - inside > 1;) {
    const auto middle = inside + (outside - inside) / 2;
    std::nth_element(inside, middle, outside, likelier);
    const double ahead_of_middle = std::accumulate(inside, middle, ahead, add_weight);
    if (ahead_of_middle < limit || (options_->custom && ahead_of_middle == limit)) {
      inside = middle;
      ahead = ahead_of_middle;
    } else {
      outside = middle;
    }
  }
  const auto promised =
      order_.begin() + (options_->custom ? 1 : std::min<int64_t>(options_->least_kept, std::ssize(order_)));
  if (outside < promised) {
    std::nth_element(outside, promised, order_.end(), likelier);
    outside = promised;
  }
  for (const Token token : std::span(outside, order_.end())) scores[token] = options_->filter_value;
}

}  // namespace ortlite::search
