// The one form of the three tree ensemble operators.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/graph/op.h"

namespace ortlite {

// Each tree leads a row of features to a leaf, whose votes go to the row's targets. Splits may share children, as
// converters make them do for sets of categories, so nothing may take time by the number of paths.
struct Forest {
  // Both are numbered as in TreeEnsemble's attributes.
  enum class Test : uint8_t { kLessOrEqual, kLess, kGreaterOrEqual, kGreater, kEqual, kNotEqual, kMember };
  enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

  // The index of a split, or the complement of a leaf's.
  using Link = int32_t;
  static bool IsLeaf(Link link) { return link < 0; }

  struct Split {
    double threshold = 0;
    int32_t feature = 0;
    Link if_true = 0;
    Link if_false = 0;
    int32_t set = 0;  // For kMember.
    Test test = Test::kLessOrEqual;
    bool missing_is_true = false;  // NaN passes kNotEqual in any case.
  };

  struct Vote {
    int32_t target = 0;
    double weight = 0;  // Never -0.
  };

  int64_t leaf_count() const { return std::ssize(first_votes) - 1; }
  std::span<const Vote> VotesOf(int64_t leaf) const {
    return std::span(votes).subspan(first_votes[leaf], first_votes[leaf + 1] - first_votes[leaf]);
  }

  // A target's score is Finish of what Combine makes of Start and its votes, in the order of the trees. That is the
  // order and the precision of onnxruntime on one thread, so a forest's frequent ties fall the same way.
  // A sum starts at -0, and so stays -0 only without votes.
  template <typename Score>
  Score Start() const {
    return adds() ? Score{-0.0} : std::numeric_limits<Score>::quiet_NaN();
  }
  template <typename Score>
  Score Combine(Score total, Score weight) const {
    if (adds()) return total + weight;
    return std::isnan(total) || (aggregate == Aggregate::kMin ? weight < total : weight > total) ? weight : total;
  }
  template <typename Score>
  Score Finish(Score total, int64_t target) const {
    if (aggregate == Aggregate::kAverage && !roots.empty()) total /= static_cast<Score>(roots.size());
    return (!adds() && std::isnan(total) ? 0 : total) + static_cast<Score>(base[target]);
  }

  bool adds() const { return aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage; }
  int64_t targets() const { return std::ssize(base); }

  std::vector<Link> roots;
  std::vector<Split> splits;  // Each after its children.
  std::vector<std::vector<double>> sets;
  std::vector<int32_t> first_votes = {0};  // By leaf, and then the end.
  std::vector<Vote> votes;
  std::vector<double> base;  // By target.
  Aggregate aggregate = Aggregate::kSum;
  int64_t features = 0;  // How many a row must have at least.
  int64_t steps = 0;     // The depths of all trees together.
  bool has_float64_weights = false;
};

// Features [N,C] or [C] to scores [N, targets], which are float64 if the features or the weights are, else float32.
// Comparisons are exact, whatever the types of features and thresholds.
class ForestOp final : public TensorOp {
 public:
  explicit ForestOp(Forest forest) : forest_(std::make_shared<const Forest>(std::move(forest))) {}

  const std::shared_ptr<const Forest>& forest() const { return forest_; }

  bool IsSharp() const override { return true; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  std::shared_ptr<const Forest> forest_;
};

}  // namespace ortlite
