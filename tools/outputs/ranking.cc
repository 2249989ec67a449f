#include "tools/outputs/ranking.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/error.h"
#include "core/tensor/convert.h"
#include "core/tensor/shape.h"
#include "tools/support/maps.h"
#include "tools/support/numbers.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

int64_t ClassCount(const Value& value) {
  if (HoldsMaps(value.kind())) return kRealTypes.Has(value.dtype()) ? value.map_keys().size() : 0;
  if (value.kind() != ValueKind::kTensor || !kRealTypes.Has(value.dtype()) || value.tensor().size() == 0) return 0;
  const Shape& shape = value.tensor().shape();
  const auto axis = std::find_if(shape.rbegin(), shape.rend(), [](int64_t size) { return size > 1; });
  return axis == shape.rend() ? 0 : *axis;
}

// As a classifier gives it beside its probabilities. Such integers are no scores.
bool IsLabelOfEachRow(const Value& value, const std::vector<NamedValue>& results) {
  if (value.kind() != ValueKind::kTensor || value.dtype() != DType::kInt64) return false;
  return std::ranges::any_of(results, [&](const NamedValue& other) {
    const int64_t classes = kFloatTypes.Has(other.value.dtype()) ? ClassCount(other.value) : 0;
    return classes > 0 && ElementTensors(other.value)[0].size() == classes * value.tensor().size();
  });
}

// Returns whether a softmax was needed.
bool MakeProbabilities(std::vector<double>& scores) {
  constexpr double kSumTolerance = 0.01;
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < kSumTolerance) return false;
  // The difference of two infinities would be NaN.
  for (double& score : scores) score = score == most ? 1 : std::exp(score - most);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return true;
}

Ranking Rank(const std::string& name, const Value& value, int64_t count, const std::vector<std::string>& labels) {
  const int64_t classes = ClassCount(value);
  const Tensor tensor = ElementTensors(value)[0];
  Ranking ranking;
  std::vector<double> scores(classes);
  std::vector<int64_t> order(classes);
  for (int64_t first = 0; first < tensor.size(); first += classes) {
    Widen<double>(tensor, first, scores);
    if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) {
      Invalid("output {} holds NaN, so it has no best class. `ortlite compare` finds where that arises", Quoted(name));
    }
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + std::min(count, classes);
    std::partial_sort(order.begin(), end, order.end(),
                      [&](int64_t a, int64_t b) { return std::pair(-scores[a], a) < std::pair(-scores[b], b); });
    if (MakeProbabilities(scores))
      Note(fmt::format("output {}: the percentages are a softmax of its scores", Quoted(name)));
    std::vector<RankedClass>& row = ranking.emplace_back();
    for (auto best = order.begin(); best != end; ++best) {
      row.push_back(
          {*best, first + *best, scores[*best], labels.empty() ? std::nullopt : std::optional(labels[*best])});
    }
  }
  return ranking;
}

}  // namespace

std::map<std::string, Ranking> RankResults(const std::vector<NamedValue>& results, int64_t count,
                                           const std::vector<std::string>& labels) {
  std::map<std::string, Ranking> rankings;
  std::vector<std::string> others;
  for (const auto& [name, value] : results) {
    const int64_t classes = ClassCount(value);
    if (classes == 0 || IsLabelOfEachRow(value, results)) continue;
    // Keys that are text name their classes already, and need not be in the order of the labels.
    if (HoldsMaps(value.kind()) && (labels.empty() || value.map_keys().dtype() == DType::kString)) {
      rankings[name] = Rank(name, value, count, KeyTexts(value.map_keys()));
    } else if (labels.empty() || classes == std::ssize(labels)) {
      rankings[name] = Rank(name, value, count, labels);
    } else {
      others.push_back(fmt::format("output {} has {} classes", Quoted(name), classes));
    }
  }
  if (!rankings.empty()) return rankings;
  if (others.empty()) Invalid("--top needs an output with a score for each class, and the model gave none");
  Invalid("there are {} labels, but {}. The file needs one line for each class, in order, and no other lines",
          labels.size(), Join(others, " and "));
}

}  // namespace ortlite::cli
