#include "ops/ml/forest.h"

#include <algorithm>

#include "core/system/interruption.h"
#include "core/tensor/convert.h"
#include "ops/ml/lists.h"

namespace ortlite {
namespace {

// It holds every int64 and every float64.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

Exact ElementAt(const Tensor& tensor, int64_t position) {
  if (tensor.dtype() == DType::kInt64) return static_cast<Exact>(tensor.values<int64_t>()[position]);
  double value = 0;
  Widen<double>(tensor, position, {&value, 1});
  return value;
}

bool Passes(const Forest& forest, const Forest::Split& split, Exact value) {
  if (split.missing_is_true && std::isnan(value)) return true;
  switch (split.test) {
    case Forest::Test::kLessOrEqual:
      return value <= split.threshold;
    case Forest::Test::kLess:
      return value < split.threshold;
    case Forest::Test::kGreaterOrEqual:
      return value >= split.threshold;
    case Forest::Test::kGreater:
      return value > split.threshold;
    case Forest::Test::kEqual:
      return value == split.threshold;
    case Forest::Test::kNotEqual:
      return value != split.threshold;
    default:
      CountWork(std::ssize(forest.sets[split.set]));
      return std::ranges::any_of(forest.sets[split.set], [&](double member) { return value == member; });
  }
}

template <typename Score>
void Evaluate(const Forest& forest, const Tensor& features, std::span<Score> scores) {
  const Table table = TableOf(features.shape());
  std::ranges::fill(scores, forest.Start<Score>());
  for (int64_t row = 0; row < table.rows; ++row) {
    const std::span<Score> totals = scores.subspan(row * forest.targets(), forest.targets());
    for (Forest::Link link : forest.roots) {
      while (!Forest::IsLeaf(link)) {
        CountWork(50);
        const Forest::Split& split = forest.splits[link];
        const Exact value = ElementAt(features, row * table.columns + split.feature);
        link = Passes(forest, split, value) ? split.if_true : split.if_false;
      }
      CountWork(10 + 4 * std::ssize(forest.VotesOf(~link)));
      for (const Forest::Vote& vote : forest.VotesOf(~link))
        totals[vote.target] = forest.Combine(totals[vote.target], static_cast<Score>(vote.weight));
    }
    for (int64_t target = 0; target < forest.targets(); ++target)
      totals[target] = forest.Finish(totals[target], target);
  }
}

}  // namespace

std::vector<TensorType> ForestOp::Infer(const Inputs& inputs) const {
  const Table table = TableOf(inputs.Typed(0, "X", kFeatureTypes).shape());
  if (table.columns < forest_->features)
    Invalid("a tree reads feature {}, but the input has only {}", forest_->features - 1, table.columns);
  const bool wide = forest_->has_float64_weights || inputs[0].dtype() == DType::kFloat64;
  return {{wide ? DType::kFloat64 : DType::kFloat32, {table.rows, forest_->targets()}}};
}

void ForestOp::Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const {
  outputs[0].dtype() == DType::kFloat64 ? Evaluate(*forest_, inputs[0], outputs[0].values<double>())
                                        : Evaluate(*forest_, inputs[0], outputs[0].values<float>());
}

}  // namespace ortlite
