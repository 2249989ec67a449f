// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
#include <memory>
#include <optional>
#include <vector>

#include "core/graph/builder.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

// Inputs: log-probabilities [N, C, ...], classes [N, ...], the optional weights [C].
class LikelihoodLossOp final : public TensorOp {
 public:
  explicit LikelihoodLossOp(NodeDef& node)
      : total_(node.GetChoice("reduction", {"none", "sum", "mean"}, Total::kMean)) {
    if (node.Has("ignore_index")) ignored_ = node.GetInt("ignore_index");
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    if (data.rank() < 2) Invalid("the input has shape {}, but needs a batch and a class axis", ToString(data.shape()));
    Shape shape = data.shape();
    shape.erase(shape.begin() + 1);
    if (inputs.Typed(1, "the target", kIndexTypes).shape() != shape) {
      Invalid("the target has shape {}, but must have {}", ToString(inputs[1].shape()), ToString(shape));
    }
    if (inputs.has(2) && inputs.Typed(2, "the weights", {data.dtype()}).shape() != Shape{data.shape()[1]}) {
      Invalid("the weights have shape {}, but there are {} classes", ToString(inputs[2].shape()), data.shape()[1]);
    }
    return {{data.dtype(), total_ == Total::kNone ? shape : Shape()}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const std::vector<int64_t> targets = Widen<int64_t>(inputs[1]);
    const std::vector<double> weights = inputs.has(2) ? Widen<double>(inputs[2]) : std::vector<double>();
    const int64_t classes = inputs[0].shape()[1];
    const int64_t inner = ElementCount(inputs[0].shape(), 2, inputs[0].rank());
    std::vector<double> losses(targets.size());
    double total_loss = 0;
    double total_weight = 0;
    for (int64_t i = 0; i < std::ssize(targets); ++i) {
      const int64_t target = targets[i];
      if (target == ignored_) continue;
      if (target < 0 || target >= classes) Invalid("the target {} is not one of {} classes", target, classes);
      const double weight = weights.empty() ? 1 : weights[target];
      double log_probability = 0;
      Widen(inputs[0], (i / inner * classes + target) * inner + i % inner, std::span(&log_probability, 1));
      losses[i] = -weight * log_probability;
      total_loss += losses[i];
      total_weight += weight;
    }
    if (total_ != Total::kNone) losses = {total_ == Total::kSum ? total_loss : total_loss / total_weight};
    Narrow(losses, outputs[0]);
  }

 private:
  enum class Total : uint8_t { kNone, kSum, kMean };

  Total total_;
  std::optional<int64_t> ignored_;
};

class CrossEntropyLoss final : public CompositeOp {
 public:
  explicit CrossEntropyLoss(NodeDef& node) : likelihood_(Parse<LikelihoodLossOp>(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire log_probabilities = builder.Add("LogSoftmax", {inputs[0]}, {{"axis", 1}});
    return {builder.AddOp(likelihood_, {log_probabilities, inputs[1], inputs[2]})[0], log_probabilities};
  }

 private:
  OpPointer likelihood_;
};

}  // namespace

void RegisterLosses(Registry& registry) {
  registry.Add({"NegativeLogLikelihoodLoss", 12, {2, 3}, {1, 1}, kFloatTypes, Parse<LikelihoodLossOp>});
  registry.Add({"SoftmaxCrossEntropyLoss", 12, {2, 3}, {1, 2}, kFloatTypes, Parse<CrossEntropyLoss>});
}

}  // namespace ortlite
