#include "backends/cpu/ml/tree_leaves.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/cpu/ml/tree_nodes.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"

namespace ortlite::cpu {
namespace {

// to[i] += from[i], which compilers turn into vector instructions.
template <int kCount, typename Score>
void AddTo(Score* to, const void* from) {
  std::array<Score, kCount> terms;
  std::memcpy(terms.data(), from, sizeof(terms));
  for (int index = 0; index < kCount; ++index) to[index] += terms[index];
}

// Totals are [rows, pitch], or else [targets, rows].
template <typename Score>
class Totals : public TreeLeaves {
 public:
  Totals(const Forest& forest, int64_t pitch, bool by_rows) : forest_(forest), pitch_(pitch), by_rows_(by_rows) {}

  int64_t bytes_per_row() const final { return pitch_ * int64_t{sizeof(Score)}; }

  void Start(int64_t rows, void* totals) const final {
    std::fill_n(static_cast<Score*>(totals), rows * pitch_, forest_.Start<Score>());
  }

  void Finish(int64_t rows, const void* totals, void* scores, int64_t first_row) const final {
    const int64_t targets = forest_.targets();
    const int64_t step = by_rows_ ? pitch_ : 1;
    for (int64_t target = 0; target < targets; ++target) {
      const Score* from = static_cast<const Score*>(totals) + (by_rows_ ? target : target * rows);
      Score* to = static_cast<Score*>(scores) + first_row * targets + target;
      for (int64_t row = 0; row < rows; ++row) to[row * targets] = forest_.Finish(from[row * step], target);
    }
  }

 protected:
  const Forest& forest_;
  int64_t pitch_;

 private:
  bool by_rows_;
};

// By tree, the one target that all its leaves vote for, at most once each. Nothing unless every tree has one.
std::optional<std::vector<int32_t>> TargetsOfTrees(const Forest& forest) {
  constexpr int32_t kAny = -1;
  if (std::ranges::adjacent_find(forest.first_votes, [](int32_t a, int32_t b) { return b - a > 1; }) !=
      forest.first_votes.end()) {
    return std::nullopt;
  }
  std::vector<int32_t> by_split;
  const auto target_of = [&](Forest::Link link) {
    if (!Forest::IsLeaf(link)) return by_split[link];
    return forest.VotesOf(~link).empty() ? kAny : forest.VotesOf(~link)[0].target;
  };
  for (const Forest::Split& split : forest.splits) {
    const int32_t a = target_of(split.if_true);
    const int32_t b = target_of(split.if_false);
    if (a != b && a != kAny && b != kAny) return std::nullopt;
    by_split.push_back(std::max(a, b));
  }
  std::vector<int32_t> targets;
  for (const Forest::Link root : forest.roots) targets.push_back(std::max(target_of(root), 0));
  return targets;
}

// Boosting, regression and two classes: a payload is the float32 weight itself.
class SingleVotes final : public Totals<float> {
 public:
  SingleVotes(const Forest& forest, std::vector<int32_t> targets, std::vector<int32_t>& payloads)
      : Totals(forest, forest.targets(), false), targets_(std::move(targets)) {
    for (int64_t leaf = 0; leaf < forest.leaf_count(); ++leaf) {
      const std::span<const Forest::Vote> votes = forest.VotesOf(leaf);
      payloads[leaf] = std::bit_cast<int32_t>(votes.empty() ? -0.0F : static_cast<float>(votes[0].weight));
    }
  }

  void Add(int64_t first_tree, int64_t trees, int64_t rows, const int32_t* payloads, void* totals) const override {
    auto* sums = static_cast<float*>(totals);
    if (rows == 1 && pitch_ == 1) {
      *sums = std::accumulate(payloads, payloads + trees, *sums,
                              [](float sum, int32_t payload) { return sum + std::bit_cast<float>(payload); });
      return;
    }
    for (const int32_t target : std::span(targets_).subspan(first_tree, trees)) {
      if (rows == 1) AddTo<1>(sums + target, payloads);
      for (int64_t row = 0; row + kWalks <= rows; row += kWalks)
        AddTo<kWalks>(sums + target * rows + row, payloads + row);
      payloads += rows;
    }
  }

 private:
  std::vector<int32_t> targets_;  // By tree.
};

// Forests of several classes: a payload is where the leaf's weights for all targets start, with -0 for no vote.
template <typename Score>
class DenseVotes final : public Totals<Score> {
 public:
  static constexpr int kUnit = 16 / sizeof(Score);

  static bool Suits(const Forest& forest) {
    const int64_t weights = forest.leaf_count() * RoundUp(forest.targets(), kUnit);
    if (weights > 16 * std::ssize(forest.votes) || weights > std::numeric_limits<int32_t>::max()) return false;
    std::vector<int32_t> last_voter(forest.targets(), -1);
    for (int32_t leaf = 0; leaf < forest.leaf_count(); ++leaf) {
      for (const Forest::Vote& vote : forest.VotesOf(leaf)) {
        if (std::exchange(last_voter[vote.target], leaf) == leaf) return false;
      }
    }
    return true;
  }

  DenseVotes(const Forest& forest, std::vector<int32_t>& payloads)
      : Totals<Score>(forest, RoundUp(forest.targets(), kUnit), true),
        weights_(ScratchVector(forest.leaf_count() * this->pitch_, Score{-0.0})) {
    for (int64_t leaf = 0; leaf < forest.leaf_count(); ++leaf) {
      payloads[leaf] = static_cast<int32_t>(leaf * this->pitch_);
      for (const Forest::Vote& vote : forest.VotesOf(leaf))
        weights_[payloads[leaf] + vote.target] = static_cast<Score>(vote.weight);
    }
  }

  void Add(int64_t /*first_tree*/, int64_t trees, int64_t rows, const int32_t* payloads, void* totals) const override {
    const int64_t pitch = this->pitch_;
    for (int64_t target = 0; target < pitch; target += kUnit) {
      const Score* weights = weights_.data() + target;
      for (int64_t row = 0; row < rows; ++row) {
        Score* total = static_cast<Score*>(totals) + row * pitch + target;
        std::array<Score, kUnit> sums;
        std::memcpy(sums.data(), total, sizeof(sums));
        for (int64_t tree = 0; tree < trees; ++tree) AddTo<kUnit>(sums.data(), weights + payloads[tree * rows + row]);
        std::memcpy(total, sums.data(), sizeof(sums));
      }
    }
  }

 private:
  std::vector<Score> weights_;
};

// Whatever is left: a payload is the leaf's index.
template <typename Score>
class ListedVotes final : public Totals<Score> {
 public:
  ListedVotes(const Forest& forest, std::vector<int32_t>& payloads) : Totals<Score>(forest, forest.targets(), true) {
    std::iota(payloads.begin(), payloads.end(), 0);
  }

  void Add(int64_t /*first_tree*/, int64_t trees, int64_t rows, const int32_t* payloads, void* totals) const override {
    const Forest& forest = this->forest_;
    for (int64_t tree = 0; tree < trees; ++tree) {
      int64_t work = 0;
      for (int64_t row = 0; row < rows; ++row) {
        Score* total = static_cast<Score*>(totals) + row * this->pitch_;
        const std::span<const Forest::Vote> votes = forest.VotesOf(*payloads++);
        for (const Forest::Vote& vote : votes)
          total[vote.target] = forest.Combine(total[vote.target], static_cast<Score>(vote.weight));
        work += std::ssize(votes);
      }
      if (work > kLongList) CountWork(4 * work);
    }
  }

 private:
  static constexpr int64_t kLongList = 1024;
};

}  // namespace

template <typename Score>
std::unique_ptr<const TreeLeaves> TreeLeaves::Make(const Forest& forest, std::vector<int32_t>& payloads) {
  payloads.resize(forest.leaf_count());
  if (forest.adds() && std::is_same_v<Score, float>) {
    if (std::optional<std::vector<int32_t>> targets = TargetsOfTrees(forest))
      return std::make_unique<SingleVotes>(forest, *std::move(targets), payloads);
  }
  if (forest.adds() && DenseVotes<Score>::Suits(forest)) return std::make_unique<DenseVotes<Score>>(forest, payloads);
  return std::make_unique<ListedVotes<Score>>(forest, payloads);
}

template std::unique_ptr<const TreeLeaves> TreeLeaves::Make<float>(const Forest&, std::vector<int32_t>&);
template std::unique_ptr<const TreeLeaves> TreeLeaves::Make<double>(const Forest&, std::vector<int32_t>&);

}  // namespace ortlite::cpu
