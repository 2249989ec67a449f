#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/backends/random_operands.h"

namespace ortlite::testing {
namespace {

using Strings = std::vector<std::string>;

constexpr double kHuge = std::numeric_limits<double>::infinity();

// Thresholds and features lie on each other, a last bit apart in either precision, and at the ends of each type.
double Edge(Dice& dice) {
  if (dice.OneIn(2)) return static_cast<double>(dice.Between(-2, 2));
  const double value = dice.Pick({0.0, 0.1, double{0.1F}, 0.5, 0x1p-149, 1e-300, 0x1p24 + 1, 0x1p31, 0x1p53, 0x1p63,
                                  double{Limits::max()}, 1e300, kHuge, double{kNan}});
  const double moved = dice.OneIn(3) ? std::nextafter(value, dice.Pick({0.0, kHuge})) : value;
  return dice.OneIn(2) ? moved : -moved;
}

Tensor Features(Dice& dice, DType dtype, const Shape& shape, int64_t categories) {
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) value = dice.OneIn(3) ? static_cast<double>(dice.Between(0, categories)) : Edge(dice);
  Tensor tensor = Numbers(dtype, shape, values);
  if (dtype != DType::kInt64) return tensor;
  for (int64_t& value : tensor.values<int64_t>()) value ^= dice.OneIn(4) ? 1 : 0;  // Which float64 cannot hold.
  return tensor;
}

Tensor Doubles(const std::vector<double>& values, DType dtype = DType::kFloat64) {
  return Numbers(dtype, {std::ssize(values)}, values);
}

// The attributes of TreeEnsembleRegressor. A node's id is its position.
struct Trees {
  int64_t AddNode(std::string mode, int64_t feature = 0, double value = 0, int64_t yes = 0, int64_t no = 0) {
    trees.push_back(tree);
    ids.push_back(std::ssize(ids));
    modes.push_back(std::move(mode));
    features.push_back(feature);
    values.push_back(value);
    if_true.push_back(yes);
    if_false.push_back(no);
    missing.push_back(0);
    return ids.back();
  }

  void AddVote(int64_t leaf, int64_t target, double weight) {
    vote_trees.push_back(tree);
    vote_nodes.push_back(leaf);
    vote_targets.push_back(target);
    weights.push_back(weight);
  }

  int64_t AddLeaf(double weight) {
    AddVote(AddNode("LEAF"), 0, weight);
    return ids.back();
  }

  Attributes Written(int64_t targets, DType weight_type = DType::kFloat32) const {
    return {{"nodes_treeids", trees},
            {"nodes_nodeids", ids},
            {"nodes_modes", modes},
            {"nodes_featureids", features},
            {"nodes_values_as_tensor", Doubles(values)},
            {"nodes_truenodeids", if_true},
            {"nodes_falsenodeids", if_false},
            {"nodes_missing_value_tracks_true", missing},
            {"target_treeids", vote_trees},
            {"target_nodeids", vote_nodes},
            {"target_ids", vote_targets},
            {"target_weights_as_tensor", Doubles(weights, weight_type)},
            {"n_targets", targets}};
  }

  int64_t tree = 0;
  Ints trees, ids, features, if_true, if_false, missing, vote_trees, vote_nodes, vote_targets;
  Strings modes;
  std::vector<double> values, weights;
};

GraphCase Regressor(const Attributes& attributes, const Tensor& features) {
  GraphCase graph;
  graph.Output(graph.Add("ai.onnx.ml:TreeEnsembleRegressor", {graph.Input(features)}, attributes));
  return graph;
}

class RandomTrees {
 public:
  enum class Votes : uint8_t { kOneForEachTree, kForAll, kAny };

  RandomTrees(Dice& dice, int64_t width, int64_t targets)
      : dice_(dice),
        width_(width),
        targets_(targets),
        votes_(dice.Pick({Votes::kOneForEachTree, Votes::kForAll, Votes::kAny})),
        has_sets_(dice.OneIn(2)) {
    for (int64_t count = dice.Pick({1, 3, 8, 21}); count > 0; --count, ++trees.tree) Grow(dice.Pick({0, 2, 5, 12}));
  }

  Trees trees;

 private:
  int64_t Grow(int depth) {
    if (depth == 0 || dice_.OneIn(8)) return AddLeaf();
    const int64_t feature = dice_.Between(0, width_ - 1);
    const bool leans = dice_.OneIn(2);
    const int64_t yes = Grow(leans ? depth - 1 : depth / 3);
    int64_t no = Grow(leans ? depth / 3 : depth - 1);
    const auto add = [&](const char* mode, double value) {
      no = trees.AddNode(mode, feature, value, yes, no);
      trees.missing.back() = dice_.OneIn(3) ? 1 : 0;
    };
    if (has_sets_ && dice_.OneIn(3)) {
      for (int64_t count = dice_.Pick({1, 2, 9}); count > 0; --count)
        add("BRANCH_EQ", dice_.OneIn(4) ? Edge(dice_) : static_cast<double>(dice_.Between(0, 70)));
      return no;
    }
    const char* mode = dice_.Pick({"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"});
    const double threshold = Edge(dice_);
    add(has_sets_ && dice_.OneIn(5) ? "BRANCH_NEQ" : mode, has_sets_ || !std::isnan(threshold) ? threshold : 0);
    return no;
  }

  int64_t AddLeaf() {
    const int64_t leaf = trees.AddNode("LEAF");
    const int64_t count = votes_ == Votes::kForAll ? targets_ : dice_.Between(0, votes_ == Votes::kAny ? 3 : 1);
    for (int64_t vote = 0; vote < count; ++vote) {
      const int64_t any = dice_.Between(0, targets_ - 1);
      const int64_t target = votes_ == Votes::kForAll ? vote : votes_ == Votes::kAny ? any : trees.tree % targets_;
      trees.AddVote(leaf, target, static_cast<double>(dice_.Between(-999, 999)) / 7);
    }
    return leaf;
  }

  Dice& dice_;
  int64_t width_;
  int64_t targets_;
  Votes votes_;
  bool has_sets_;
};

DType AnyType(Dice& dice) {
  return dice.Pick({DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64});
}

// The reference takes one row at a time, so this also shows that a row's bits do not depend on its batch.
TEST(CpuForest, HasTheBitsOfTheReference) {
  ForEachSeed(150, [](Dice& dice) {
    const int64_t width = dice.Pick({1, 2, 7});
    const int64_t targets = dice.Pick({1, 1, 3, 6});
    const DType weight_type = dice.OneIn(5) ? DType::kFloat64 : DType::kFloat32;
    Attributes attributes = RandomTrees(dice, width, targets).trees.Written(targets, weight_type);
    attributes.emplace_back("aggregate_function", std::string(dice.Pick({"SUM", "SUM", "AVERAGE", "MIN", "MAX"})));
    if (dice.OneIn(2)) attributes.emplace_back("base_values_as_tensor", Random({targets}));
    const Shape shape = dice.OneIn(10) ? Shape{width} : Shape{dice.Pick({1, 7, 8, 43, 150}), width};
    const DType dtype = AnyType(dice);
    GraphCase graph;
    const ValueId features = Shuffled(graph, Features(dice, dtype, shape, 70), dice);
    graph.Output(graph.Add("ai.onnx.ml:TreeEnsembleRegressor", {features}, attributes));
    ExpectKernel(graph, "trees");
    ExpectNear(graph, 0);
  });
}

TEST(CpuForest, TestsForMembership) {
  ForEachSeed(30, [](Dice& dice) {
    constexpr int64_t kTrees = 5;
    std::vector<double> members;
    for (int64_t tree = 0; tree < kTrees; ++tree) {
      for (int64_t count = dice.Pick({0, 1, 5, 80}); count > 0; --count)
        members.push_back(static_cast<double>(dice.Between(-8, 200)) / 2);
      members.push_back(kNan);
    }
    const DType dtype = dice.Pick({DType::kFloat32, DType::kFloat64});
    const Tensor features = Features(dice, dtype, {dice.Pick({3, 50}), 2}, 100);
    const Attributes attributes = {{"tree_roots", Ints{0, 1, 2, 3, 4}},
                                   {"nodes_modes", Doubles(std::vector<double>(kTrees, 6), DType::kUint8)},
                                   {"nodes_featureids", Ints{0, 1, 0, 0, 1}},
                                   {"nodes_splits", Tensor(dtype, {kTrees})},
                                   {"nodes_missing_value_tracks_true", Ints{1, 0, 0, 1, 0}},
                                   {"nodes_truenodeids", Ints{0, 1, 2, 3, 4}},
                                   {"nodes_trueleafs", Ints(kTrees, 1)},
                                   {"nodes_falsenodeids", Ints{5, 5, 1, 5, 2}},
                                   {"nodes_falseleafs", Ints{1, 1, 0, 1, 0}},
                                   {"membership_values", Doubles(members, dtype)},
                                   {"leaf_targetids", Ints{0, 1, 0, 1, 0, 1}},
                                   {"leaf_weights", Doubles({1, 10, 100, 1e3, 1e4, 1e5}, dtype)}};
    GraphCase graph;
    graph.Output(graph.Add("ai.onnx.ml:TreeEnsemble", {graph.Input(features)}, attributes));
    ExpectKernel(graph, "trees");
    ExpectNear(graph, 0);
  });
}

TEST(CpuForest, HasTheSameBitsOnAnyThreads) {
  Dice dice(1);
  Trees trees;
  for (; trees.tree < 2000; ++trees.tree) {
    int64_t top = trees.AddLeaf(0.1);
    for (int depth = 0; depth < 8; ++depth) {
      const int64_t leaf = trees.AddLeaf(static_cast<double>(dice.Between(-99, 99)) / 7);
      top = trees.AddNode("BRANCH_LT", depth % 3, static_cast<double>(dice.Between(-9, 9)) / 9, leaf, top);
    }
  }
  for (const int64_t rows : {1, 67}) Regressor(trees.Written(1), dice.Floats({rows, 3})).ExpectSameOnAnyThreads();
}

TEST(Forest, ComparesExactly) {
  const auto expect = [](double threshold, const Tensor& low_and_high) {
    Trees trees;
    const int64_t low = trees.AddLeaf(1);
    trees.AddNode("BRANCH_LEQ", 0, threshold, low, trees.AddLeaf(2));
    Regressor(trees.Written(1), low_and_high).Expect({Counting({2, 1})}, 0);
  };
  expect(0.1, Tensor::From<float>({2, 1}, {std::nextafter(0.1F, 0.0F), 0.1F}));  // 0.1F is above 0.1.
  expect(0x1p24, Tensor::From<int32_t>({2, 1}, {1 << 24, (1 << 24) + 1}));
  expect(0x1p60, Tensor::From<int64_t>({2, 1}, {int64_t{1} << 60, (int64_t{1} << 60) + 1}));
  expect(-0.0, Tensor::From<float>({2, 1}, {0, Limits::denorm_min()}));
  expect(kHuge, Tensor::From<float>({2, 1}, {kInfinity, kNan}));
}

// It has 2^20000 paths, and is too deep for a recursion.
TEST(Forest, SharedChildrenCostNothing) {
  Trees trees;
  int64_t top = trees.AddLeaf(7);
  for (int depth = 0; depth < 20000; ++depth)
    top = trees.AddNode(depth % 4 < 2 ? "BRANCH_LT" : "BRANCH_EQ", 0, depth, top, top);
  Regressor(trees.Written(1), Counting({9, 1}))
      .Expect({Doubles(std::vector(9, 7.0), DType::kFloat32).Reshaped({9, 1})});
}

void ExpectRefused(const std::string& op_type, const Attributes& attributes, std::string_view text) {
  OpCase node(op_type, "ai.onnx.ml");
  for (const Attribute& attribute : attributes) {
    if (attribute.kind == Attribute::Kind::kTensor) node.Attr(attribute.name, attribute.tensor);
    if (attribute.kind == Attribute::Kind::kStrings) node.Attr(attribute.name, attribute.strings);
    if (attribute.kind == Attribute::Kind::kInts) node.Attr(attribute.name, attribute.ints);
    if (attribute.kind == Attribute::Kind::kInt) node.Attr(attribute.name, attribute.ints[0]);
  }
  node.Input(Counting({2, 2})).ExpectError(text);
}

TEST(Forest, NamesTheDamage) {
  const auto expect = [](std::string_view text, void (*damage)(Trees&)) {
    Trees trees;
    trees.AddNode("BRANCH_LEQ", 0, 0, 1, 2);
    trees.AddLeaf(1);
    trees.AddNode("BRANCH_LEQ", 1, 0, 1, 3);
    trees.AddLeaf(2);
    damage(trees);
    ExpectRefused("TreeEnsembleRegressor", trees.Written(1), text);
  };
  expect("of tree 0 is its own descendant", [](Trees& trees) { trees.if_true[2] = 0; });
  expect("of tree 0 is its own descendant", [](Trees& trees) { trees.if_false[2] = 0; });
  expect("node 0 of tree 0 is its own descendant", [](Trees& trees) { trees.if_false[0] = 0; });
  expect("node 2 of tree 0 has the child 4, which that tree lacks", [](Trees& trees) { trees.if_false[2] = 4; });
  expect("has the child -1", [](Trees& trees) { trees.if_true[0] = -1; });
  expect("has the child 3", [](Trees& trees) { trees.trees[3] = 1; });
  expect("node 1 of tree 0 is defined twice", [](Trees& trees) { trees.ids[3] = 1; });
  expect("reads feature 2, but the input has only 2", [](Trees& trees) { trees.features[2] = 2; });
  expect("nodes_featureids holds -1", [](Trees& trees) { trees.features[0] = -1; });
  expect("nodes_values has 3 entries, but nodes_treeids has 4", [](Trees& trees) { trees.values.pop_back(); });
  expect("target_ids has 3 entries", [](Trees& trees) { trees.vote_targets.push_back(0); });
  expect("votes for 1, but there are 1", [](Trees& trees) { trees.vote_targets[0] = 1; });
  expect("node 9 of tree 0, which does not exist", [](Trees& trees) { trees.vote_nodes[0] = 9; });
  expect("\"BRANCH\", which is neither", [](Trees& trees) { trees.modes[0] = "BRANCH"; });
}

TEST(Forest, NamesTheDamageByPosition) {
  const auto expect = [](std::string_view text, const Attribute& damaged) {
    Attributes attributes = {{"tree_roots", Ints{0}},        {"nodes_modes", Doubles({0}, DType::kUint8)},
                             {"nodes_featureids", Ints{0}},  {"nodes_splits", Counting({1})},
                             {"nodes_truenodeids", Ints{0}}, {"nodes_falsenodeids", Ints{0}},
                             {"nodes_trueleafs", Ints{1}},   {"nodes_falseleafs", Ints{1}},
                             {"leaf_targetids", Ints{0}},    {"leaf_weights", Counting({1})}};
    *std::ranges::find(attributes, damaged.name, &Attribute::name) = damaged;
    ExpectRefused("TreeEnsemble", attributes, text);
  };
  expect("node 0 is its own descendant", {"nodes_trueleafs", Ints{0}});
  expect("has the child 1, but there are 1 leaves", {"nodes_truenodeids", Ints{1}});
  expect("tree_roots holds 1", {"tree_roots", Ints{1}});
  expect("nodes_modes holds 7", {"nodes_modes", Doubles({7}, DType::kUint8)});
  expect("0 sets for 1 nodes", {"nodes_modes", Doubles({6}, DType::kUint8)});
  expect("leaf_weights has 2 entries", {"leaf_weights", Counting({2})});
}

// The points lie far from 0, where |a|^2 + |b|^2 - 2ab would keep no digit of their distances.
TEST(CpuDistances, KeepTheirDigitsFarFromZero) {
  ForEachSeed(20, [](Dice& dice) {
    const int64_t width = dice.Pick({1, 3, 20});
    const int64_t points = dice.Pick({1, 5, 33, 64, 150});
    const auto list = [](const Tensor& tensor) { return Widen<float>(tensor); };
    const Attributes attributes = {{"support_vectors", list(dice.Floats({points, width}, 1, 5000))},
                                   {"coefficients", list(dice.Floats({points}))},
                                   {"n_supports", points},
                                   {"rho", std::vector{0.5F}},
                                   {"kernel_type", "RBF"},
                                   {"kernel_params", std::vector{0.2F, 0.0F, 0.0F}}};
    GraphCase graph;
    const ValueId rows = Shuffled(graph, dice.Floats({dice.Pick({1, 17, 40}), width}, 1, 5000), dice);
    graph.Output(graph.Add("ai.onnx.ml:SVMRegressor", {rows}, attributes));
    ExpectKernel(graph, "distances");
    ExpectNear(graph);
  });
}

}  // namespace
}  // namespace ortlite::testing
