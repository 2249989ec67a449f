// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier.
#include <algorithm>
#include <utility>

#include "core/tensor/convert.h"
#include "ops/ml/forest_attributes.h"
#include "ops/ml/lists.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

std::optional<int64_t> DeclaredTargets(const NodeDef& node) {
  return node.Has("n_targets") ? std::optional(node.GetInt("n_targets")) : std::nullopt;
}

std::vector<double> ReadBaseValues(const NodeDef& node) {
  const Tensor stored = OptionalList(node, {"base_values", "base_values_as_tensor"});
  if (stored.size() == 0) return {};
  if (!kFloatTypes.Has(stored.dtype())) Invalid("the base values must be floats, but are {}", Name(stored.dtype()));
  std::vector<double> values = Widen<double>(stored);
  for (double& value : values) value += 0.0;  // -0 stands for no vote.
  return values;
}

void SetBase(Forest& forest, std::vector<double> base) {
  if (base.empty()) return;
  if (std::ssize(base) != forest.targets())
    Invalid("there are {} base values for {} targets or classes", base.size(), forest.targets());
  forest.base = std::move(base);
}

class TreeRegressorOp final : public CompositeOp {
 public:
  // `keeps_type`: the result has the type of the features, and else float32.
  TreeRegressorOp(Forest forest, PostTransform transform, bool keeps_type)
      : forest_(std::make_shared<ForestOp>(std::move(forest))), transform_(transform), keeps_type_(keeps_type) {}

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const DType dtype = inputs[0].dtype();
    const Wire features = dtype == DType::kFloat16 ? builder.Cast(inputs[0], DType::kFloat32) : inputs[0];
    const Wire scores = Transformed(builder, builder.AddOp(forest_, {features})[0], transform_);
    return {builder.Cast(scores, keeps_type_ ? dtype : DType::kFloat32)};
  }

 private:
  OpPointer forest_;
  PostTransform transform_;
  bool keeps_type_;
};

OpPointer ParseTreeEnsembleRegressor(NodeDef& node) {
  Forest forest = ReadForestByIds(node, "target", DeclaredTargets(node));
  forest.aggregate = node.GetChoice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, Forest::Aggregate::kSum);
  SetBase(forest, ReadBaseValues(node));
  return std::make_shared<TreeRegressorOp>(std::move(forest), ReadPostTransform(node), /*keeps_type=*/false);
}

template <typename Enum>
Enum ReadCode(const NodeDef& node, std::string_view name, Enum fallback, Enum last) {
  const int64_t code = node.GetInt(name, static_cast<int64_t>(fallback));
  if (code < 0 || code > static_cast<int64_t>(last))
    Invalid("{} is {}, but must be from 0 to {}", name, code, static_cast<int>(last));
  return static_cast<Enum>(code);
}

OpPointer ParseTreeEnsemble(NodeDef& node) {
  Forest forest = ReadForestByPositions(node, DeclaredTargets(node));
  forest.aggregate = ReadCode(node, "aggregate_function", Forest::Aggregate::kSum, Forest::Aggregate::kMax);
  const PostTransform transform = ReadCode(node, "post_transform", PostTransform::kNone, PostTransform::kProbit);
  return std::make_shared<TreeRegressorOp>(std::move(forest), transform, /*keeps_type=*/true);
}

class TreeClassifierOp final : public CompositeOp {
 public:
  explicit TreeClassifierOp(NodeDef& node) {
    const Tensor labels = RequiredList(node, {"classlabels_int64s", "classlabels_strings"});
    const PostTransform transform = ReadPostTransform(node);
    std::vector<double> base = ReadBaseValues(node);
    Forest forest = ReadForestByIds(node, "class", labels.size());
    const auto is_like_first = [&](const Forest::Vote& vote) { return vote.target == forest.votes[0].target; };
    if (labels.size() == 2 && base.size() <= 2 && !forest.votes.empty() &&
        std::ranges::all_of(forest.votes, is_like_first)) {
      classification_ = MakeBinary(forest, base, labels, transform);
    } else {
      if (labels.size() == 2 && base.size() == 1) base.push_back(0);
      std::ranges::fill(forest.base, -0.0);
      SetBase(forest, std::move(base));
      classification_ = Classification::ByHighest(labels, transform, /*marks_unvoted=*/true);
    }
    forest_ = std::make_shared<ForestOp>(std::move(forest));
  }

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return classification_.Expand(builder, builder.AddOp(forest_, {inputs[0]})[0]);
  }

 private:
  // Converters give all votes to one of two classes, mostly to the first, and mean the score of the second. Weights of
  // which none is negative are parts of a probability, unless the logistic function is still to come.
  static Classification MakeBinary(Forest& forest, const std::vector<double>& base, const Tensor& labels,
                                   PostTransform transform) {
    using Pair = Classification::Pair;
    const bool is_second = forest.votes[0].target == 1;
    const bool is_probability = transform != PostTransform::kLogistic &&
                                std::ranges::none_of(forest.votes, [](const auto& vote) { return vote.weight < 0; });
    for (Forest::Vote& vote : forest.votes) vote.target = 0;
    forest.base = {base.empty() ? 0 : is_second ? base.back() : base.front()};
    Pair pair = is_probability ? Pair::kComplement : Pair::kOpposite;
    if (base.size() == 2) pair = Pair::kZeroSecond;
    if (is_second) pair = Pair::kZeroFirst;
    return Classification::ByThreshold(labels, is_probability ? 0.5 : 0, pair, transform);
  }

  OpPointer forest_;
  Classification classification_;
};

}  // namespace

void RegisterTrees(Registry& registry) {
  constexpr TypeSet kReals = {DType::kFloat16, DType::kFloat32, DType::kFloat64};
  registry.Add({"TreeEnsemble", 5, {}, {}, kReals, ParseTreeEnsemble, kMlDomain});
  registry.Add({"TreeEnsembleClassifier", 1, {}, {1, 2}, kFeatureTypes, Parse<TreeClassifierOp>, kMlDomain});
  registry.Add({"TreeEnsembleRegressor", 1, {}, {}, kFeatureTypes, ParseTreeEnsembleRegressor, kMlDomain});
}

}  // namespace ortlite
