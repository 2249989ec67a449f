// The best classes of a classifier's scores.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

struct RankedClass {
  int64_t index = 0;
  int64_t position = 0;  // Of its score in the tensor.
  double probability = 0;
  std::optional<std::string> label;
};

// For each row of scores, its best classes in order.
using Ranking = std::vector<std::vector<RankedClass>>;

// Classes lie along the last axis that is longer than 1. Ranks each of `results` that has classes, or, where there
// are labels, as many as those; throws if there is none. Scores that are no probabilities get those of a softmax.
// The keys of maps are their labels, unless they are integers and there are `labels`.
std::map<std::string, Ranking> RankResults(const std::vector<NamedValue>& results, int64_t count,
                                           const std::vector<std::string>& labels);

}  // namespace ortlite::cli
