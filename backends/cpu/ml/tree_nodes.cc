#include "backends/cpu/ml/tree_nodes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "backends/cpu/ml/merged_sets.h"
#include "core/system/allocator.h"

namespace ortlite::cpu {
namespace {

using Link = Forest::Link;
using Test = Forest::Test;

// The highest key whose value is at most `bound`, or below it. Nothing if there is none. The bound is not NaN.
template <typename Feature>
std::optional<KeyFor<Feature>> HighestKey(double bound, bool inclusive) {
  using Limits = std::numeric_limits<Feature>;
  Feature nearest = 0;
  if constexpr (std::is_integral_v<Feature>) {
    constexpr auto kLowest = static_cast<double>(Limits::min());
    if (bound >= -kLowest) return KeyOf(Limits::max(), 0);
    if (bound < kLowest || (bound == kLowest && !inclusive)) return std::nullopt;
    nearest = static_cast<Feature>(std::floor(bound));
  } else {
    nearest =
        static_cast<Feature>(std::isinf(bound) ? bound : std::clamp<double>(bound, Limits::lowest(), Limits::max()));
  }
  const auto value = static_cast<double>(nearest);
  return KeyOf(nearest, 0) - (value > bound || (value == bound && !inclusive) ? 1 : 0);
}

template <typename Key>
class NodeWriter {
 public:
  using Table = TreeNodes<Key>;
  using FindKey = std::optional<Key>(double bound, bool inclusive);

  NodeWriter(const Forest& forest, std::span<const int32_t> payloads, FindKey* highest_key, bool has_missing)
      : forest_(forest), payloads_(payloads), highest_key_(highest_key), has_missing_(has_missing) {}

  Table Write() {
    RequireRoom(std::ssize(forest_.splits), 2 * sizeof(Node) + sizeof(Subtree));
    const std::vector<bool> reached = Reached();
    table_.nodes.reserve(2 * std::ranges::count(reached, true) + forest_.roots.size() + kWalks);
    subtrees_.resize(forest_.splits.size());
    for (size_t index = 0; index < subtrees_.size(); ++index) {
      if (reached[index]) subtrees_[index] = Convert(forest_.splits[index]);
    }
    const auto add_root = [&](const Subtree& tree) {
      table_.roots.push_back(Place(tree.top));
      table_.depths.push_back(tree.depth);
    };
    for (const Link root : forest_.roots) add_root(SubtreeAt(root));
    while (table_.roots.size() % kWalks != 0) add_root({});
    return std::move(table_);
  }

 private:
  using Node = typename Table::Node;

  // Its top node has no place yet.
  struct Subtree {
    Node top;
    int32_t depth = 0;
  };
  struct Bit {
    uint32_t column = 0;
    uint32_t mask = 0;
  };

  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  std::vector<bool> Reached() const {
    std::vector<bool> reached(forest_.splits.size());
    const auto reach = [&](Link link) {
      if (!Forest::IsLeaf(link)) reached[link] = true;
    };
    std::ranges::for_each(forest_.roots, reach);
    for (size_t index = reached.size(); index-- > 0;) {
      if (!reached[index]) continue;
      reach(forest_.splits[index].if_true);
      reach(forest_.splits[index].if_false);
    }
    return reached;
  }

  Subtree SubtreeAt(Link link) const {
    return Forest::IsLeaf(link) ? Subtree{{.mask_or_payload = payloads_[~link]}} : subtrees_[link];
  }

  uint32_t Place(Node node) {
    const auto place = static_cast<uint32_t>(table_.nodes.size());
    if (node.threshold == Table::kLeaf) node.first = place;
    table_.nodes.push_back(node);
    return place;
  }

  Subtree Join(uint32_t column, uint32_t mask, Key threshold, const Subtree& up_to, const Subtree& above) {
    const uint32_t first = Place(up_to.top);
    Place(above.top);
    return {{threshold, column * kWalks, first, static_cast<int32_t>(mask)}, 1 + std::max(up_to.depth, above.depth)};
  }

  Subtree Convert(const Forest::Split& split) {
    const Subtree if_true = SubtreeAt(split.if_true);
    const Subtree if_false = SubtreeAt(split.if_false);
    const std::span<const double> own(&split.threshold, 1);
    if (split.test == Test::kMember)
      return Choose(split.feature, forest_.sets[split.set], split.missing_is_true, if_true, if_false);
    if (split.test == Test::kNotEqual) return Choose(split.feature, own, false, if_false, if_true);
    if (split.test == Test::kEqual || std::isnan(split.threshold))
      return Choose(split.feature, own, split.missing_is_true, if_true, if_false);

    const bool true_is_low = split.test == Test::kLessOrEqual || split.test == Test::kLess;
    const Subtree& low = true_is_low ? if_true : if_false;
    const Subtree& high = true_is_low ? if_false : if_true;
    const std::optional<Key> threshold =
        highest_key_(split.threshold, split.test == Test::kLessOrEqual || split.test == Test::kGreater);
    // These two happen only for integers, since floats leave room for NaN at both ends.
    if (!threshold) return high;
    if (*threshold == kHighest) return low;
    const bool missing_is_high = has_missing_ && split.missing_is_true != true_is_low;
    const auto [column, added] =
        ordered_columns_.try_emplace(2 * int64_t{split.feature} + (missing_is_high ? 1 : 0), 0);
    if (added) column->second = AddColumn(split.feature, missing_is_high ? kHighest : 0);
    return Join(column->second, ~uint32_t{0}, *threshold, low, high);
  }

  // One node for each column in which the set has members.
  Subtree Choose(int32_t feature, std::span<const double> members, bool has_nan, const Subtree& inside,
                 Subtree outside) {
    std::map<uint32_t, uint32_t> masks;
    const auto add = [&](Key key) {
      const Bit bit = BitOf(feature, key);
      masks[bit.column] |= bit.mask;
    };
    for (const double member : members) {
      if (std::isnan(member)) continue;
      const std::optional<Key> key = highest_key_(member, true);
      if (key != highest_key_(member, false)) add(*key);  // Or else no feature has that value.
    }
    if (has_nan && has_missing_) add(kHighest);
    for (const auto& [column, mask] : masks) outside = Join(column, mask, 0, outside, inside);
    return outside;
  }

  Bit BitOf(int32_t feature, Key key) {
    const auto [known, is_new] = bits_.try_emplace({feature, key});
    if (!is_new) return known->second;
    const auto [open, is_first] = open_categories_.try_emplace(feature, 0);
    if (is_first || table_.categories[open->second].keys.size() == 32) {
      open->second = table_.categories.size();
      table_.categories.push_back({AddColumn(feature, kHighest)});
    }
    auto& [column, keys] = table_.categories[open->second];
    keys.push_back(key);
    return known->second = {column, uint32_t{1} << (keys.size() - 1)};
  }

  uint32_t AddColumn(int32_t feature, Key missing) {
    table_.columns.push_back({feature, missing});
    return static_cast<uint32_t>(table_.columns.size() - 1);
  }

  const Forest& forest_;
  std::span<const int32_t> payloads_;
  FindKey* highest_key_;
  bool has_missing_;
  Table table_;
  std::vector<Subtree> subtrees_;                          // By split.
  std::unordered_map<int64_t, uint32_t> ordered_columns_;  // By twice the feature, plus one if NaN is high.
  std::map<std::pair<int32_t, Key>, Bit> bits_;            // By feature and category.
  std::unordered_map<int32_t, size_t> open_categories_;    // By feature: its newest column of categories.
};

}  // namespace

template <typename Feature>
TreeNodes<KeyFor<Feature>> LayOutNodes(const Forest& forest, std::span<const int32_t> payloads) {
  const std::optional<Forest> merged = WithMergedSets(forest);
  return NodeWriter<KeyFor<Feature>>(merged ? *merged : forest, payloads, HighestKey<Feature>,
                                     std::is_floating_point_v<Feature>)
      .Write();
}

template TreeNodes<uint32_t> LayOutNodes<float>(const Forest&, std::span<const int32_t>);
template TreeNodes<uint32_t> LayOutNodes<int32_t>(const Forest&, std::span<const int32_t>);
template TreeNodes<uint64_t> LayOutNodes<double>(const Forest&, std::span<const int32_t>);
template TreeNodes<uint64_t> LayOutNodes<int64_t>(const Forest&, std::span<const int32_t>);

}  // namespace ortlite::cpu
