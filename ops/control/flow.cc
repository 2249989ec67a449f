// If, Loop and SequenceMap.
#include "ops/control/flow.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/graph/op_cast.h"
#include "ops/control/pieces.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

class IfOp final : public BranchingOp {
 public:
  explicit IfOp(NodeDef& node)
      : then_(CheckedGraph(node, "then_branch", 0, node.output_count()).index),
        else_(CheckedGraph(node, "else_branch", 0, node.output_count()).index) {}

  std::vector<Value> Run(std::vector<Value>& inputs, FlowContext& context) const override {
    return context.RunSubgraph(IntegerIn(inputs[0], "the condition") != 0 ? then_ : else_, {});
  }

 private:
  int then_;
  int else_;
};

// Exporters declare a loop's counter and condition as scalars or as lists of one.
Shape ScalarShape(const ValueInfo& declared) { return Shape(declared.shape ? declared.shape->size() : 0, 1); }

// Inputs: the optional trip count, the optional condition, the carried values. The body takes the iteration number,
// the condition and the carried values, and gives the condition, the carried values and the values to be stacked.
class LoopOp final : public FlowOp {
 public:
  explicit LoopOp(NodeDef& node)
      : carried_(std::max(node.input_count() - 2, 0)),
        stacked_(node.output_count() - carried_),
        has_count_(node.HasInput(0)),
        has_condition_(node.HasInput(1)),
        body_(CheckedGraph(node, "body", 2 + carried_, 1 + node.output_count())) {
    if (stacked_ < 0) Invalid("the loop carries {} values, but has only {} outputs", carried_, node.output_count());
  }

  bool PassesOn(int input) const override { return input >= 2; }

  std::vector<Value> Run(std::vector<Value>& inputs, FlowContext& context) const override {
    const int64_t count = has_count_ ? IntegerIn(inputs[0], "the trip count") : std::numeric_limits<int64_t>::max();
    // A counted loop without a condition ignores the body's. With neither, only the body's can end it.
    const bool conditional = has_condition_ || !has_count_;
    bool condition = !has_condition_ || IntegerIn(inputs[1], "the condition") != 0;
    std::vector<Value> values;
    values.reserve(carried_ + stacked_);
    for (int index = 0; index < carried_; ++index) values.push_back(std::move(inputs[2 + index]));
    std::vector<std::vector<Tensor>> pieces(stacked_);

    for (int64_t iteration = 0; iteration < count && (condition || !conditional); ++iteration) {
      RequireRoomForPieces(iteration, stacked_);
      std::vector<Value> arguments = {Tensor::From<int64_t>(ScalarShape(body_.inputs[0]), {iteration}),
                                      Tensor::From<bool>(ScalarShape(body_.inputs[1]), {condition})};
      for (Value& value : values) arguments.push_back(std::move(value));
      std::vector<Value> results = context.RunSubgraph(body_.index, std::move(arguments));
      if (results[0].tensor().device() != Device::kCpu) results[0] = context.OnHost(results[0]);
      condition = IntegerIn(results[0], "the body's condition") != 0;
      for (int index = 0; index < carried_; ++index) values[index] = std::move(results[1 + index]);
      for (int index = 0; index < stacked_; ++index) pieces[index].push_back(results[1 + carried_ + index].tensor());
    }
    for (int index = 0; index < stacked_; ++index) {
      values.emplace_back(StackIterations(std::move(pieces[index]), 0, body_.outputs[1 + carried_ + index], context));
    }
    return values;
  }

 private:
  int carried_;
  int stacked_;
  bool has_count_;
  bool has_condition_;
  SubgraphInfo body_;
};

// The body gets one element of each sequence among the inputs, and each tensor whole.
class SequenceMapOp final : public FlowOp {
 public:
  explicit SequenceMapOp(NodeDef& node) : body_(CheckedGraph(node, "body", node.input_count(), node.output_count())) {}

  std::vector<Value> Run(std::vector<Value>& inputs, FlowContext& context) const override {
    const size_t length = inputs[0].sequence().size();
    const std::span<const Value> mapped(inputs.data(), body_.inputs.size());
    for (const Value& input : mapped) {
      if (input.kind() == ValueKind::kSequence && input.sequence().size() != length) {
        Invalid("the sequences differ in length: {} and {}", length, input.sequence().size());
      }
    }
    std::vector<std::vector<Tensor>> sequences(body_.outputs.size());
    for (size_t position = 0; position < length; ++position) {
      std::vector<Value> arguments;
      for (const Value& input : mapped) {
        arguments.emplace_back(input.kind() == ValueKind::kSequence ? input.sequence()[position] : input.tensor());
      }
      const std::vector<Value> results = context.RunSubgraph(body_.index, std::move(arguments));
      for (size_t index = 0; index < sequences.size(); ++index)
        sequences[index].push_back(context.OnHost(results[index]));
    }
    std::vector<Value> outputs;
    for (size_t index = 0; index < sequences.size(); ++index) {
      const DType dtype = length > 0 ? sequences[index][0].dtype() : body_.outputs[index].dtype;
      outputs.emplace_back(dtype, std::move(sequences[index]));
    }
    return outputs;
  }

 private:
  SubgraphInfo body_;
};

}  // namespace

bool NeedsOnHost(const Op& dynamic, int input) {
  const auto* flow = As<FlowOp>(dynamic);
  return flow == nullptr || !flow->PassesOn(input);
}

void RegisterFlow(Registry& registry) {
  registry.Add({"If", 1, {}, {1, kVariadic}, kBoolType, Parse<IfOp>});
  registry.Add({"Loop", 1, {2, kVariadic}, {1, kVariadic}, kIndexTypes, Parse<LoopOp>});
  registry.Add({"SequenceMap", 17, {1, kVariadic}, {1, kVariadic}, kAllTypes, Parse<SequenceMapOp>});
}

}  // namespace ortlite
