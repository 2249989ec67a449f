// LinearRegressor and LinearClassifier.
#include "ops/ml/lists.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// scores = features * coefficients^T + intercepts
class LinearModel {
 public:
  explicit LinearModel(const NodeDef& node)
      : coefficients_(RequiredList(node, {"coefficients"})), intercepts_(OptionalList(node, {"intercepts"})) {}

  int64_t size() const { return coefficients_.size(); }
  int64_t intercept_count() const { return intercepts_.size(); }

  Wire Intercepts(Builder& builder) const { return intercept_count() > 0 ? builder.Constant(intercepts_) : Wire(); }

  Wire Product(Builder& builder, const Wire& features, int64_t count, const Wire& addend = {}) const {
    const int64_t width = features.shape()[1];
    if (width == 0 || size() % width != 0 || size() / width != count)
      Invalid("there are {} coefficients for {} scores of {} features", size(), count, width);
    if (intercept_count() != 0 && intercept_count() != count)
      Invalid("there are {} intercepts for {} scores", intercept_count(), count);
    const Wire weights = builder.Constant(coefficients_.Reshaped({count, width}));
    return builder.Add("Gemm", {features, weights, addend}, {{"transB", 1}});
  }

 private:
  Tensor coefficients_;
  Tensor intercepts_;
};

class LinearRegressorOp final : public CompositeOp {
 public:
  explicit LinearRegressorOp(NodeDef& node)
      : model_(node), targets_(node.GetInt("targets", 1)), transform_(ReadPostTransform(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire features = FloatTable(builder, inputs[0]);
    return {Transformed(builder, model_.Product(builder, features, targets_, model_.Intercepts(builder)), transform_)};
  }

 private:
  LinearModel model_;
  int64_t targets_;
  PostTransform transform_;
};

class LinearClassifierOp final : public CompositeOp {
 public:
  explicit LinearClassifierOp(NodeDef& node) : model_(node) {
    node.Ignore({"multi_class"});  // It says how the model was trained.
    const Tensor labels = RequiredList(node, {"classlabels_ints", "classlabels_strings"});
    const PostTransform transform = ReadPostTransform(node);
    classes_ = labels.size();
    by_highest_ = Classification::ByHighest(labels, transform);
    if (classes_ == 2) by_sign_ = Classification::ByThreshold(labels, 0, Classification::Pair::kComplement, transform);
  }

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire features = FloatTable(builder, inputs[0]);
    const bool one_score = classes_ == 2 && model_.size() == features.shape()[1] && model_.intercept_count() <= 1;
    const Wire scores = model_.Product(builder, features, one_score ? 1 : classes_);
    return (one_score ? by_sign_ : by_highest_).Expand(builder, scores, model_.Intercepts(builder));
  }

 private:
  LinearModel model_;
  int64_t classes_;
  Classification by_highest_;
  Classification by_sign_;
};

}  // namespace

void RegisterLinearModels(Registry& registry) {
  registry.Add({"LinearClassifier", 1, {}, {1, 2}, kFeatureTypes, Parse<LinearClassifierOp>, kMlDomain});
  registry.Add({"LinearRegressor", 1, {}, {}, kFeatureTypes, Parse<LinearRegressorOp>, kMlDomain});
}

}  // namespace ortlite
