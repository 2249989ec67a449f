#include "ops/ml/forest_attributes.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/function_ref.h"
#include "core/system/scratch.h"
#include "core/tensor/convert.h"
#include "ops/ml/lists.h"

namespace ortlite {
namespace {

using Link = Forest::Link;
using IntList = std::span<const int64_t>;

// So that indices of 32 bits do, also where a kernel has several entries for one of these.
constexpr int64_t kMostEntries = int64_t{1} << 27;
constexpr int64_t kMostTargets = int64_t{1} << 24;

// Lists that must be equally long, each with one entry for a node or a vote.
class Columns {
 public:
  Columns(const NodeDef& node, std::string first) : node_(node), first_(std::move(first)), size_(Read(first_).size()) {
    if (size_ > kMostEntries) Unsupported("{} has {} entries; the limit is {}", first_, size_, kMostEntries);
  }

  int32_t size() const { return static_cast<int32_t>(size_); }

  IntList Integers(const std::string& name) const {
    const IntList list = Read(name);
    Check(name, list.size());
    return list;
  }

  IntList OptionalIntegers(const std::string& name) const { return Read(name).empty() ? IntList() : Integers(name); }

  std::vector<double> Numbers(const Tensor& list, const std::string& name) const {
    Check(name, list.size());
    if (size_ > 0 && !kNumericTypes.Has(list.dtype()))
      Invalid("{} must hold numbers, but is {}", name, Name(list.dtype()));
    return size_ == 0 ? std::vector<double>() : Widen<double>(list);
  }

  void Check(const std::string& name, size_t size) const {
    if (size != size_) Invalid("{} has {} entries, but {} has {}", name, size, first_, size_);
  }

 private:
  IntList Read(const std::string& name) const {
    const Attribute* attribute = FindAttribute(node_, name);
    if (attribute == nullptr) return {};
    if (attribute->kind != Attribute::Kind::kInts) node_.GetInts(name);  // Throws unless it is one integer.
    node_.Ignore({name});
    return attribute->ints;
  }

  const NodeDef& node_;
  std::string first_;
  size_t size_;
};

Tensor OptionalTensor(const NodeDef& node, std::string_view name) {
  return node.Has(name) ? node.GetTensor(name) : Tensor();
}

int32_t FeatureIndex(int64_t feature) {
  if (feature < 0 || feature >= std::numeric_limits<int32_t>::max()) Invalid("nodes_featureids holds {}", feature);
  return static_cast<int32_t>(feature);
}

void SetTargets(Forest& forest, IntList ids, std::optional<int64_t> declared) {
  const int64_t highest = ids.empty() ? 0 : std::min(std::ranges::max(ids), kMostTargets);
  const int64_t targets = declared.value_or(highest + 1);
  if (targets < 1) Invalid("there must be a target, but n_targets is {}", targets);
  if (targets > kMostTargets) Unsupported("there are {} targets; the limit is {}", targets, kMostTargets);
  for (const int64_t id : ids) {
    if (id < 0 || id >= targets) Invalid("a leaf votes for {}, but there are {} targets or classes", id, targets);
  }
  forest.base = ScratchVector<double>(targets);
}

Forest::Vote VoteFor(int64_t target, double weight) { return {static_cast<int32_t>(target), weight + 0.0}; }

// Puts each split after its children, and a tree's splits together. That fails if they form a cycle.
void SortSplits(Forest& forest, FunctionRef<std::string(Link)> describe) {
  constexpr Link kUnseen = -1;
  constexpr Link kOnPath = -2;
  std::vector<Link> places(forest.splits.size(), kUnseen);
  std::vector<Forest::Split> sorted;
  std::vector<int32_t> depths;
  sorted.reserve(places.size());
  depths.reserve(places.size());
  std::vector<Link> path;
  const auto enter = [&](Link link) {
    if (Forest::IsLeaf(link) || places[link] >= 0) return false;
    if (places[link] == kOnPath) Invalid("{} is its own descendant, so the tree has a cycle", describe(link));
    places[link] = kOnPath;
    path.push_back(link);
    return true;
  };
  const auto place_of = [&](Link link) { return Forest::IsLeaf(link) ? link : places[link]; };
  const auto depth_of = [&](Link place) { return Forest::IsLeaf(place) ? 0 : depths[place]; };
  const auto visit = [&](Link top) {
    for (enter(top); !path.empty();) {
      Forest::Split split = forest.splits[path.back()];
      if (enter(split.if_true) || enter(split.if_false)) continue;
      split.if_true = place_of(split.if_true);
      split.if_false = place_of(split.if_false);
      places[path.back()] = static_cast<Link>(sorted.size());
      path.pop_back();
      sorted.push_back(split);
      depths.push_back(1 + std::max(depth_of(split.if_true), depth_of(split.if_false)));
      forest.features = std::max<int64_t>(forest.features, split.feature + 1);
    }
  };
  for (Link& root : forest.roots) {
    visit(root);
    root = place_of(root);
    forest.steps += depth_of(root);
  }
  for (Link link = 0; link < std::ssize(places); ++link) visit(link);
  forest.splits = std::move(sorted);
}

// Finds a node's position in the attributes by its ids.
class NodeIndex {
 public:
  NodeIndex(IntList trees, IntList nodes) : trees_(trees), nodes_(nodes), order_(trees.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto ids_of = [this](int32_t position) { return IdsAt(position); };
    if (!std::ranges::is_sorted(order_, {}, ids_of)) std::ranges::sort(order_, {}, ids_of);
    const auto repeated = std::ranges::adjacent_find(order_, {}, ids_of);
    if (repeated != order_.end()) Invalid("{} is defined twice", Describe(*repeated));
  }

  std::string Describe(int32_t position) const {
    return fmt::format("node {} of tree {}", nodes_[position], trees_[position]);
  }

  // -1 if there is none. Ids mostly count up within a tree, so the last one found tells where to look.
  int32_t Find(int64_t tree, int64_t node) {
    if (order_.empty()) return -1;
    const std::pair ids(tree, node);
    const uint64_t guess = last_ + static_cast<uint64_t>(node) - static_cast<uint64_t>(nodes_[order_[last_]]);
    if (guess < order_.size() && IdsAt(order_[guess]) == ids) return order_[last_ = guess];
    const auto found = std::ranges::lower_bound(order_, ids, {}, [this](int32_t position) { return IdsAt(position); });
    if (found == order_.end() || IdsAt(*found) != ids) return -1;
    return order_[last_ = found - order_.begin()];
  }

  // Of each tree, the first node in the attributes that is no child. The trees are in the order of those.
  std::vector<int32_t> Roots(const std::vector<bool>& is_child) const {
    std::vector<int32_t> roots;
    const auto rank = [&](int32_t position) { return std::pair(is_child[position], position); };
    for (const int32_t position : order_) {
      if (roots.empty() || trees_[roots.back()] != trees_[position]) roots.push_back(position);
      if (rank(position) < rank(roots.back())) roots.back() = position;
    }
    std::ranges::sort(roots);
    return roots;
  }

 private:
  std::pair<int64_t, int64_t> IdsAt(int32_t position) const { return {trees_[position], nodes_[position]}; }

  IntList trees_;
  IntList nodes_;
  std::vector<int32_t> order_;  // The positions, by ascending ids.
  size_t last_ = 0;             // In order_.
};

// Nothing for a leaf.
std::optional<Forest::Test> TestNamed(std::string_view mode) {
  constexpr std::array<std::string_view, 6> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (mode == "LEAF") return std::nullopt;
  const auto* found = std::ranges::find(kNames, mode);
  if (found == kNames.end()) Invalid("nodes_modes holds {}, which is neither a comparison nor \"LEAF\"", Quoted(mode));
  return static_cast<Forest::Test>(found - kNames.begin());
}

std::span<const std::string> ModesOf(const NodeDef& node) {
  const Attribute* modes = FindAttribute(node, "nodes_modes");
  if (modes == nullptr) return {};
  if (modes->kind != Attribute::Kind::kStrings) node.GetStrings("nodes_modes");  // Throws unless it is one string.
  node.Ignore({"nodes_modes"});
  return modes->strings;
}

// `links` are by position. Old converters also give votes to splits, which count for nothing.
void ReadVotes(const NodeDef& node, const std::string& prefix, std::optional<int64_t> targets, NodeIndex& index,
               const std::vector<Link>& links, Forest& forest) {
  const Columns columns(node, prefix + "_treeids");
  const IntList trees = columns.Integers(prefix + "_treeids");
  const IntList nodes = columns.Integers(prefix + "_nodeids");
  const IntList ids = columns.Integers(prefix + "_ids");
  const Tensor stored = OptionalList(node, {prefix + "_weights", prefix + "_weights_as_tensor"});
  const std::vector<double> weights = columns.Numbers(stored, prefix + "_weights");
  forest.has_float64_weights = stored.dtype() == DType::kFloat64;
  SetTargets(forest, ids, targets);

  std::vector<Link> voters(columns.size());
  std::vector<int32_t>& first_votes = forest.first_votes;
  first_votes.assign(links.size() - forest.splits.size() + 1, 0);
  for (int32_t vote = 0; vote < columns.size(); ++vote) {
    const int32_t position = index.Find(trees[vote], nodes[vote]);
    if (position < 0) Invalid("a vote belongs to node {} of tree {}, which does not exist", nodes[vote], trees[vote]);
    voters[vote] = links[position];
    if (Forest::IsLeaf(voters[vote])) ++first_votes[~voters[vote]];
  }
  // Each entry starts at the end of its leaf's votes, and moves to their start as they are filled in.
  std::partial_sum(first_votes.begin(), first_votes.end(), first_votes.begin());
  forest.votes.resize(first_votes.back());
  for (int32_t vote = columns.size(); vote-- > 0;) {
    if (Forest::IsLeaf(voters[vote])) forest.votes[--first_votes[~voters[vote]]] = VoteFor(ids[vote], weights[vote]);
  }
}

// NaN ends each set, though the last may do without.
std::vector<std::vector<double>> ReadSets(const NodeDef& node) {
  const Tensor stored = OptionalTensor(node, "membership_values");
  std::vector<std::vector<double>> sets;
  if (stored.size() == 0) return sets;
  if (!kNumericTypes.Has(stored.dtype()))
    Invalid("membership_values must hold numbers, but is {}", Name(stored.dtype()));
  bool ended = true;
  for (const double member : Widen<double>(stored)) {
    if (ended) sets.emplace_back();
    ended = std::isnan(member);
    if (!ended) sets.back().push_back(member);
  }
  return sets;
}

}  // namespace

Forest ReadForestByIds(const NodeDef& node, const std::string& prefix, std::optional<int64_t> targets) {
  node.Ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const Columns columns(node, "nodes_treeids");
  const IntList trees = columns.Integers("nodes_treeids");
  const IntList features = columns.Integers("nodes_featureids");
  const IntList if_true = columns.Integers("nodes_truenodeids");
  const IntList if_false = columns.Integers("nodes_falsenodeids");
  const IntList missing = columns.OptionalIntegers("nodes_missing_value_tracks_true");
  const std::vector<double> thresholds =
      columns.Numbers(OptionalList(node, {"nodes_values", "nodes_values_as_tensor"}), "nodes_values");
  const std::span<const std::string> modes = ModesOf(node);
  columns.Check("nodes_modes", modes.size());
  NodeIndex index(trees, columns.Integers("nodes_nodeids"));

  Forest forest;
  std::vector<Link> links(columns.size());
  std::vector<int32_t> positions;  // By split.
  Link leaves = 0;
  for (int32_t position = 0; position < columns.size(); ++position) {
    const std::optional<Forest::Test> test = TestNamed(modes[position]);
    links[position] = test ? static_cast<Link>(positions.size()) : ~leaves++;
    if (!test) continue;
    positions.push_back(position);
    forest.splits.push_back({.threshold = thresholds[position],
                             .feature = FeatureIndex(features[position]),
                             .test = *test,
                             .missing_is_true = !missing.empty() && missing[position] != 0});
  }
  std::vector<bool> is_child(links.size());
  for (const int32_t position : positions) {
    const auto link_to = [&](int64_t id) {
      const int32_t child = index.Find(trees[position], id);
      if (child < 0) Invalid("{} has the child {}, which that tree lacks", index.Describe(position), id);
      is_child[child] = true;
      return links[child];
    };
    forest.splits[links[position]].if_true = link_to(if_true[position]);
    forest.splits[links[position]].if_false = link_to(if_false[position]);
  }
  for (const int32_t position : index.Roots(is_child)) forest.roots.push_back(links[position]);
  ReadVotes(node, prefix, targets, index, links, forest);
  SortSplits(forest, [&](Link split) { return index.Describe(positions[split]); });
  return forest;
}

Forest ReadForestByPositions(const NodeDef& node, std::optional<int64_t> targets) {
  node.Ignore({"nodes_hitrates"});
  Forest forest;
  const Columns leaves(node, "leaf_targetids");
  const IntList ids = leaves.Integers("leaf_targetids");
  const Tensor stored = OptionalTensor(node, "leaf_weights");
  const std::vector<double> weights = leaves.Numbers(stored, "leaf_weights");
  forest.has_float64_weights = stored.dtype() == DType::kFloat64;
  SetTargets(forest, ids, targets);
  for (int32_t leaf = 0; leaf < leaves.size(); ++leaf) {
    forest.votes.push_back(VoteFor(ids[leaf], weights[leaf]));
    forest.first_votes.push_back(leaf + 1);
  }

  const Columns columns(node, "nodes_featureids");
  const IntList features = columns.Integers("nodes_featureids");
  const std::array children = {columns.Integers("nodes_truenodeids"), columns.Integers("nodes_falsenodeids")};
  const std::array are_leaves = {columns.Integers("nodes_trueleafs"), columns.Integers("nodes_falseleafs")};
  const IntList missing = columns.OptionalIntegers("nodes_missing_value_tracks_true");
  const std::vector<double> thresholds = columns.Numbers(OptionalTensor(node, "nodes_splits"), "nodes_splits");
  const std::vector<double> modes = columns.Numbers(OptionalTensor(node, "nodes_modes"), "nodes_modes");
  forest.sets = ReadSets(node);
  int32_t sets = 0;
  for (int32_t split = 0; split < columns.size(); ++split) {
    const auto link_to = [&](int side) {
      const bool is_leaf = are_leaves[side][split] != 0;
      const int64_t child = children[side][split];
      const int32_t count = is_leaf ? leaves.size() : columns.size();
      if (child < 0 || child >= count)
        Invalid("node {} has the child {}, but there are {} {}", split, child, count, is_leaf ? "leaves" : "nodes");
      return static_cast<Link>(is_leaf ? ~child : child);
    };
    const double mode = modes[split];
    if (mode != std::floor(mode) || mode < 0 || mode > static_cast<int>(Forest::Test::kMember))
      Invalid("nodes_modes holds {}", mode);
    const auto test = static_cast<Forest::Test>(static_cast<int>(mode));
    forest.splits.push_back({thresholds[split], FeatureIndex(features[split]), link_to(0), link_to(1),
                             test == Forest::Test::kMember ? sets++ : 0, test,
                             !missing.empty() && missing[split] != 0});
  }
  if (sets != std::ssize(forest.sets))
    Invalid("membership_values has {} sets for {} nodes that test for membership", forest.sets.size(), sets);
  for (const int64_t root : Columns(node, "tree_roots").Integers("tree_roots")) {
    if (root < 0 || root >= columns.size())
      Invalid("tree_roots holds {}, but there are {} nodes", root, columns.size());
    forest.roots.push_back(static_cast<Link>(root));
  }
  SortSplits(forest, [](Link split) { return fmt::format("node {}", split); });
  return forest;
}

}  // namespace ortlite
