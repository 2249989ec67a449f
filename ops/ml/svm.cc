// SVMRegressor and SVMClassifier: a kernel function of each row and each support vector, and weighted sums of those.
#include <array>
#include <numeric>
#include <utility>

#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/ml/coupling.h"
#include "ops/ml/distances.h"
#include "ops/ml/lists.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// From the kernel's values [N, vectors] to the decisions [N, decisions]. Their terms are large and cancel, so they are
// summed in float64, and not by a product.
class DecisionsOp final : public TensorOp {
 public:
  // Consecutive support vectors, and where their coefficients start.
  struct Run {
    int64_t first_vector = 0;
    int64_t count = 0;
    int64_t first_coefficient = 0;
  };
  struct Decision {
    std::array<Run, 2> runs;
    double rho = 0;
  };

  DecisionsOp(const Tensor& coefficients, std::vector<Decision> decisions)
      : coefficients_(Widen<double>(coefficients)), decisions_(std::move(decisions)) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    return {{DType::kFloat32, {inputs[0].shape()[0], std::ssize(decisions_)}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const float* values = inputs[0].values<float>().data();
    float* results = outputs[0].values<float>().data();
    const Shape& shape = inputs[0].shape();
    const int64_t cycles = std::ssize(coefficients_) + 10 * std::ssize(decisions_);
    context.threads().ParallelFor(shape[0], cycles, [&](int64_t begin, int64_t end, int) {
      float* result = results + begin * std::ssize(decisions_);
      for (int64_t row = begin; row < end; ++row) {
        const float* own = values + row * shape[1];
        for (const auto& [runs, rho] : decisions_)
          *result++ = static_cast<float>(Sum(own, runs[0]) + Sum(own, runs[1]) + rho);
      }
    });
  }

 private:
  double Sum(const float* values, const Run& run) const {
    constexpr int64_t kChains = 8;
    values += run.first_vector;
    const double* coefficients = coefficients_.data() + run.first_coefficient;
    std::array<double, kChains> sums{};
    int64_t index = 0;
    for (; index + kChains <= run.count; index += kChains) {
      for (int64_t chain = 0; chain < kChains; ++chain)
        sums[chain] += coefficients[index + chain] * values[index + chain];
    }
    double rest = 0;
    for (; index < run.count; ++index) rest += coefficients[index] * values[index];
    return std::accumulate(sums.begin(), sums.end(), rest);
  }

  std::vector<double> coefficients_;
  std::vector<Decision> decisions_;
};

// Without support vectors the coefficients are the weights of a linear model, whatever the kernel.
class SupportVectors {
 public:
  explicit SupportVectors(const NodeDef& node)
      : coefficients(RequiredList(node, {"coefficients"})),
        rho(Widen<double>(RequiredList(node, {"rho"}))),
        vectors_(OptionalList(node, {"support_vectors"})),
        function_(node.GetChoice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}, Function::kLinear)),
        parameters_(node.GetFloats("kernel_params")) {
    if (parameters_.empty()) parameters_.resize(3);
    if (parameters_.size() != 3)
      Invalid("kernel_params must hold gamma, coef0 and degree, but has {} entries", parameters_.size());
  }

  void SetCount(int64_t count) {
    if (count < 0 || (count > 0 && (vectors_.size() == 0 || vectors_.size() % count != 0)))
      Invalid("support_vectors has {} entries for {} vectors", vectors_.size(), count);
    if (count > 0) vectors_ = vectors_.Reshaped({count, vectors_.size() / count});
  }

  // [N, vectors]
  Wire KernelValues(Builder& builder, const Wire& features) const {
    RequireWidth(features, vectors_.shape()[1]);
    const auto scalar = [&](float value) { return builder.Scalar(DType::kFloat32, value); };
    const Wire vectors = builder.Constant(vectors_);
    if (function_ == Function::kRbf) {
      const Wire distances = builder.AddOp(SquaredDistancesOp::Instance(), {features, vectors})[0];
      return builder.Add("Exp", {builder.Add("Mul", {distances, scalar(-parameters_[kGamma])})});
    }
    const Wire products = builder.Add("Gemm", {features, vectors}, {{"transB", 1}});
    if (function_ == Function::kLinear) return products;
    const Wire scaled = builder.Add("Mul", {products, scalar(parameters_[kGamma])});
    const Wire shifted = builder.Add("Add", {scaled, scalar(parameters_[kCoef0])});
    if (function_ == Function::kSigmoid) return builder.Add("Tanh", {shifted});
    return builder.Add("Pow", {shifted, scalar(parameters_[kDegree])});
  }

  Wire LinearScores(Builder& builder, const Wire& features, int64_t count) const {
    const int64_t width = coefficients.size() / count;
    RequireWidth(features, width);
    const Wire weights = builder.Constant(coefficients.Reshaped({count, width}));
    return builder.Add("Gemm", {features, weights, builder.Scalar(DType::kFloat32, rho[0])}, {{"transB", 1}});
  }

  const Tensor coefficients;
  const std::vector<double> rho;

 private:
  enum class Function : uint8_t { kLinear, kPoly, kRbf, kSigmoid };
  enum Parameter : uint8_t { kGamma, kCoef0, kDegree };

  static void RequireWidth(const Wire& features, int64_t width) {
    if (features.shape()[1] != width)
      Invalid("the model takes {} features, but the input has {}", width, features.shape()[1]);
  }

  Tensor vectors_;
  Function function_;
  std::vector<float> parameters_;
};

class SvmRegressorOp final : public CompositeOp {
 public:
  explicit SvmRegressorOp(NodeDef& node)
      : model_(node), one_class_(node.GetBool("one_class", false)), transform_(ReadPostTransform(node)) {
    const int64_t count = node.GetInt("n_supports", 0);
    model_.SetCount(count);
    if (count == 0) return;
    if (model_.coefficients.size() != count)
      Invalid("there are {} coefficients for {} support vectors", model_.coefficients.size(), count);
    const DecisionsOp::Decision decision{{DecisionsOp::Run{.count = count}}, model_.rho[0]};
    decisions_ = std::make_shared<DecisionsOp>(model_.coefficients, std::vector{decision});
  }

  bool IsSharp() const override { return one_class_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire features = FloatTable(builder, inputs[0]);
    const Wire score = decisions_ == nullptr ? model_.LinearScores(builder, features, 1)
                                             : builder.AddOp(decisions_, {model_.KernelValues(builder, features)})[0];
    if (!one_class_) return {Transformed(builder, score, transform_)};
    const auto scalar = [&](double value) { return builder.Scalar(DType::kFloat32, value); };
    return {builder.Add("Where", {builder.Add("Greater", {score, scalar(0)}), scalar(1), scalar(-1)})};
  }

 private:
  SupportVectors model_;
  bool one_class_;
  PostTransform transform_;
  OpPointer decisions_;  // Null for a linear model.
};

class SvmClassifierOp final : public CompositeOp {
 public:
  explicit SvmClassifierOp(NodeDef& node) : model_(node), transform_(ReadPostTransform(node)) {
    const Tensor labels = RequiredList(node, {"classlabels_ints", "classlabels_strings"});
    const Tensor slopes = OptionalList(node, {"prob_a"});
    const Tensor offsets = OptionalList(node, {"prob_b"});
    classes_ = labels.size();
    const Ints counts = node.GetInts("vectors_per_class");
    Ints starts = {0};
    for (const int64_t count : counts) {
      if (count < 0) Invalid("vectors_per_class holds {}", count);
      starts.push_back(CheckedAdd(starts.back(), count));
    }
    model_.SetCount(starts.back());
    if (starts.back() == 0) {
      if (model_.coefficients.size() % classes_ != 0)
        Invalid("there are {} coefficients for {} classes", model_.coefficients.size(), classes_);
      classification_ = Classification::ByHighest(labels, transform_);
      return;
    }
    if (std::ssize(counts) != classes_)
      Invalid("vectors_per_class has {} entries for {} classes", counts.size(), classes_);
    decisions_ = std::make_shared<DecisionsOp>(model_.coefficients, PairDecisions(starts));
    if (slopes.size() != offsets.size() || (slopes.size() != 0 && slopes.size() != std::ssize(model_.rho))) {
      Invalid("prob_a and prob_b have {} and {} entries for {} pairs of classes", slopes.size(), offsets.size(),
              model_.rho.size());
    }
    vote_ = MakeMajorityVote(labels);
    if (slopes.size() > 0) coupling_ = MakePairwiseCoupling(classes_, slopes, offsets);
    if (coupling_ != nullptr || classes_ > 2) return;
    using Pair = Classification::Pair;
    const Pair pair = transform_ == PostTransform::kNone ? Pair::kOpposite : Pair::kComplement;
    classification_ = Classification::ByThreshold(labels, 0, pair, transform_);
  }

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire features = FloatTable(builder, inputs[0]);
    if (decisions_ == nullptr) return classification_.Expand(builder, model_.LinearScores(builder, features, classes_));
    const Wire decisions = builder.AddOp(decisions_, {model_.KernelValues(builder, features)})[0];
    const Wire labels = builder.AddOp(vote_, {decisions})[0];
    if (coupling_ != nullptr)
      return {labels, Transformed(builder, builder.AddOp(coupling_, {decisions})[0], transform_)};
    if (classes_ > 2) return {labels, Transformed(builder, decisions, transform_)};
    return {labels, classification_.Expand(builder, decisions)[1]};
  }

 private:
  // The coefficients are [classes - 1, vectors]. A vector of class i has one against each other class j, in the row j
  // if that is below i, and else in the row j - 1.
  std::vector<DecisionsOp::Decision> PairDecisions(const Ints& starts) const {
    const int64_t vectors = starts.back();
    if (model_.coefficients.size() != (classes_ - 1) * vectors) {
      Invalid("there are {} coefficients for {} classes and {} support vectors", model_.coefficients.size(), classes_,
              vectors);
    }
    if (std::ssize(model_.rho) != classes_ * (classes_ - 1) / 2)
      Invalid("rho has {} entries for the pairs of {} classes", model_.rho.size(), classes_);
    const auto run = [&](int64_t own, int64_t row) {
      return DecisionsOp::Run{starts[own], starts[own + 1] - starts[own], row * vectors + starts[own]};
    };
    std::vector<DecisionsOp::Decision> decisions;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j)
        decisions.push_back({{run(i, j - 1), run(j, i)}, model_.rho[decisions.size()]});
    }
    return decisions;
  }

  SupportVectors model_;
  PostTransform transform_;
  int64_t classes_;
  OpPointer decisions_;  // Null for a linear model.
  OpPointer vote_;
  OpPointer coupling_;  // Null without probabilities.
  Classification classification_;
};

}  // namespace

void RegisterSupportVectorMachines(Registry& registry) {
  registry.Add({"SVMClassifier", 1, {}, {1, 2}, kFeatureTypes, Parse<SvmClassifierOp>, kMlDomain});
  registry.Add({"SVMRegressor", 1, {}, {}, kFeatureTypes, Parse<SvmRegressorOp>, kMlDomain});
}

}  // namespace ortlite
