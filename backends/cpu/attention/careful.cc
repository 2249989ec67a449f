#include "backends/cpu/attention/careful.h"

#include <cmath>
#include <limits>

namespace ortlite::cpu {

void CarefulAttention::Mend(const KernelContext& context, int64_t head, int64_t first, std::span<const float> totals,
                            std::byte* scratch) const {
  const StridedMatrix values = problem_.MatrixOf(context, AttentionProblem::kValues, head);
  const std::span weights(weights_.In(scratch), problem_.keys);
  const float* of_no_weights = nullptr;  // Zeros, but NaN for a value that is not finite.
  for (int64_t query = first; query < first + std::ssize(totals); ++query) {
    const std::span result(problem_.OutputOf(context, head, query).data, problem_.width);
    if (totals[query - first] > 0 && std::ranges::all_of(result, [](float x) { return std::isfinite(x); })) continue;
    if (Weigh(context, head, query, weights)) {
      Blend(values, weights, result.data(), scratch);
    } else if (!problem_.zeroes_nan) {
      std::ranges::fill(result, std::numeric_limits<float>::quiet_NaN());
    } else if (of_no_weights != nullptr) {
      std::copy_n(of_no_weights, problem_.width, result.data());
    } else {
      std::ranges::fill(weights, 0.0);
      Blend(values, weights, result.data(), scratch);
      of_no_weights = result.data();
    }
  }
}

// Returns false if the softmax is NaN.
bool CarefulAttention::Weigh(const KernelContext& context, int64_t head, int64_t query,
                             std::span<double> weights) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::array<StridedMatrix, Scores::kMostMasks> masks;
  for (int mask = 0; mask < problem_.mask_count(); ++mask)
    masks[mask] = problem_.MatrixOf(context, AttentionOp::kFirstMask + mask, head, query);
  const auto masked = [&](float score, int64_t key) {
    for (int mask = 0; mask < problem_.mask_count(); ++mask) score += masks[mask].data[key * masks[mask].column_stride];
    return score;
  };
  // Padding hides whole rows, and those should not cost their products.
  int64_t hidden = 0;
  while (hidden < problem_.keys && masked(0, hidden) == -kInfinity) ++hidden;
  if (hidden == problem_.keys) return false;

  const StridedMatrix row = problem_.MatrixOf(context, AttentionProblem::kQueries, head, query);
  const StridedMatrix keys = problem_.MatrixOf(context, AttentionProblem::kKeys, head);
  const double scale = problem_.ScaleOf(context, head);
  for (int64_t key = 0; key < problem_.keys; ++key) {
    double product = 0;
    for (int64_t at = 0; at < problem_.depth; ++at)
      product += double{row.data[at * row.column_stride]} * keys.data[at * keys.row_stride + key * keys.column_stride];
    weights[key] = masked(static_cast<float>(product * scale), key);
    if (!(weights[key] < kInfinity)) return false;
  }
  const double largest = std::ranges::max(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - largest);
  for (double& weight : weights) weight = static_cast<float>(weight / total);
  return total > 0;
}

void CarefulAttention::Blend(const StridedMatrix& values, std::span<const double> weights, float* result,
                             std::byte* scratch) const {
  const std::span sums(sums_.In(scratch), problem_.width);
  std::ranges::fill(sums, 0.0);
  for (int64_t key = 0; key < problem_.keys; ++key) {
    for (int64_t column = 0; column < problem_.width; ++column)
      sums[column] += weights[key] * values.data[key * values.row_stride + column * values.column_stride];
  }
  std::ranges::transform(sums, result, [](double sum) { return static_cast<float>(sum); });
}

}  // namespace ortlite::cpu
