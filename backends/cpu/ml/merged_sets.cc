#include "backends/cpu/ml/merged_sets.h"

#include <algorithm>
#include <string>
#include <unordered_map>

namespace ortlite::cpu {
namespace {

using Link = Forest::Link;

// Gives subtrees that are copies of each other the same number.
class SubtreeNumbers {
 public:
  explicit SubtreeNumbers(const Forest& forest) {
    std::unordered_map<std::string, int32_t> known;
    std::string form;
    const auto append = [&](auto... fields) {
      (form.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
    };
    const auto number = [&] { return known.try_emplace(form, static_cast<int32_t>(known.size())).first->second; };
    for (int64_t leaf = 0; leaf < forest.leaf_count(); ++leaf) {
      form = "l";
      for (const Forest::Vote& vote : forest.VotesOf(leaf)) append(vote.target, vote.weight);
      leaves_.push_back(number());
    }
    for (const Forest::Split& split : forest.splits) {
      form = "s";
      append(split.test, split.feature, split.threshold, split.set, split.missing_is_true);
      append(Of(split.if_true), Of(split.if_false));
      splits_.push_back(number());
    }
  }

  int32_t Of(Link link) const { return Forest::IsLeaf(link) ? leaves_[~link] : splits_[link]; }

 private:
  std::vector<int32_t> leaves_;
  std::vector<int32_t> splits_;
};

}  // namespace

std::optional<Forest> WithMergedSets(const Forest& forest) {
  const auto may_go_on = [&](const Forest::Split& split) {
    if (split.test != Forest::Test::kEqual || Forest::IsLeaf(split.if_false)) return false;
    const Forest::Split& next = forest.splits[split.if_false];
    return next.test == Forest::Test::kEqual && next.feature == split.feature;
  };
  if (std::ranges::none_of(forest.splits, may_go_on)) return std::nullopt;

  // A link of a chain has one parent, and so goes into one set.
  std::vector<int32_t> parents(forest.splits.size(), 0);
  const auto count = [&](Link link) {
    if (!Forest::IsLeaf(link)) ++parents[link];
  };
  std::ranges::for_each(forest.roots, count);
  for (const Forest::Split& split : forest.splits) {
    count(split.if_true);
    count(split.if_false);
  }
  const SubtreeNumbers numbers(forest);
  const auto goes_on = [&](const Forest::Split& split) {
    return may_go_on(split) && parents[split.if_false] == 1 &&
           numbers.Of(split.if_true) == numbers.Of(forest.splits[split.if_false].if_true);
  };
  Forest merged = forest;
  std::vector<bool> absorbed(forest.splits.size());
  for (size_t index = forest.splits.size(); index-- > 0;) {
    const Forest::Split* last = &forest.splits[index];
    if (absorbed[index] || !goes_on(*last)) continue;
    Forest::Split& head = merged.splits[index];
    head.test = Forest::Test::kMember;
    head.set = static_cast<int32_t>(merged.sets.size());
    std::vector<double>& members = merged.sets.emplace_back(1, last->threshold);
    while (goes_on(*last)) {
      absorbed[last->if_false] = true;
      last = &forest.splits[last->if_false];
      members.push_back(last->threshold);
      head.missing_is_true = head.missing_is_true || last->missing_is_true;
    }
    head.if_false = last->if_false;
  }
  return merged;
}

}  // namespace ortlite::cpu
