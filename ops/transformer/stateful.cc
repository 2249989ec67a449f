// LinearAttention and CausalConvWithState: layers that carry a state of fixed size from one call to the next.
#include <algorithm>
#include <cmath>
#include <span>

#include "core/graph/builder.h"
#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/linear_attention.h"

namespace ortlite {
namespace {

class LinearAttentionOp final : public LinearAttentionBase {
 public:
  explicit LinearAttentionOp(NodeDef& node)
      : LinearAttentionBase(node.GetFloat("scale", 0)),
        query_heads_(node.GetInt("q_num_heads")),
        key_heads_(node.GetInt("kv_num_heads")),
        heads_(key_heads_),
        wants_states_(node.HasOutput(2)) {
    node.Ignore({"chunk_size"});  // A hint for another algorithm.
    if (key_heads_ <= 0 || query_heads_ <= 0 || query_heads_ % key_heads_ != 0) {
      Invalid("q_num_heads={} must be a positive multiple of kv_num_heads={}", query_heads_, key_heads_);
    }
    if (const int64_t value_heads = node.GetInt("v_num_heads", 0); value_heads != 0) {
      if (value_heads < 0 || value_heads % key_heads_ != 0 || query_heads_ != key_heads_) {
        Invalid("v_num_heads={} must be a positive multiple of kv_num_heads={}, which must equal q_num_heads={}",
                value_heads, key_heads_, query_heads_);
      }
      heads_ = value_heads;
    }
    const Rule rule = node.GetChoice("update_rule", {"linear", "gated", "delta", "gated_delta"}, Rule::kGatedDelta);
    const auto require = [&](Input input, std::string_view name, bool needed) {
      if (node.HasInput(input) == needed) return;
      Invalid("the update_rule {} {} the input {}", Quoted(node.GetString("update_rule", "gated_delta")),
              needed ? "needs" : "has no use for", name);
    };
    require(kDecay, "decay", rule == Rule::kGated || rule == Rule::kGatedDelta);
    require(kBeta, "beta", rule == Rule::kDelta || rule == Rule::kGatedDelta);
  }

  // The state may have another type than the rest, and the kernel is the same for all.
  bool AllowsWidening() const override { return false; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const auto [batch, steps, key_size, value_size] = SizesOf(inputs);
    const DType dtype = inputs[kQuery].dtype();
    inputs.RequireSameType(kQuery, kState);
    const Shape state = {batch, heads_, key_size, value_size};
    RequireShape(inputs, kQuery, "query", {batch, steps, query_heads_ * key_size});
    RequireShape(inputs, kKey, "key", {batch, steps, key_heads_ * key_size});
    RequireShape(inputs, kValue, "value", {batch, steps, heads_ * value_size});
    RequireShape(inputs, kState, "past_state", state);
    if (inputs.has(kDecay) &&
        inputs.Typed(kDecay, "decay", {dtype}).shape() != Shape{batch, steps, CheckedMultiply(heads_, key_size)}) {
      RequireShape(inputs, kDecay, "decay, unless it has a rate for each element of a key,", {batch, steps, heads_});
    }
    if (inputs.has(kBeta) && inputs.Typed(kBeta, "beta", {dtype}).shape() != Shape{batch, steps, 1}) {
      RequireShape(inputs, kBeta, "beta, unless all heads share it,", {batch, steps, heads_});
    }
    const DType state_type = inputs.has(kState) ? inputs.Typed(kState, "past_state", kFloatTypes).dtype() : dtype;
    std::vector<TensorType> types = {
        {dtype, {batch, steps, CheckedMultiply(std::max(query_heads_, heads_), value_size)}}, {state_type, state}};
    if (wants_states_) types.push_back({state_type, {batch, steps, heads_, key_size, value_size}});
    return types;
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const Sizes sizes = SizesOf(inputs);
    const int64_t cost = CheckedMultiply(sizes.steps, sizes.key * sizes.value);
    context.threads().ParallelFor(sizes.batch * heads_, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t item = begin; item < end; ++item) RunHead(inputs, sizes, item / heads_, item % heads_, outputs);
    });
  }

 private:
  enum class Rule : uint8_t { kLinear, kGated, kDelta, kGatedDelta };

  struct Sizes {
    int64_t batch;
    int64_t steps;
    int64_t key;
    int64_t value;
  };

  Sizes SizesOf(const Inputs& inputs) const {
    const Shape& query = inputs.Ranked(kQuery, "query", 3).shape();
    return {query[0], query[1], query[2] / query_heads_, inputs.Ranked(kValue, "value", 3).shape()[2] / heads_};
  }

  // result = probe * state, for a state [key size, value size].
  static void ReadState(const std::vector<double>& state, const std::vector<double>& probe,
                        std::vector<double>& result) {
    std::fill(result.begin(), result.end(), 0);
    const double* element = state.data();
    for (const double weight : probe) {
      for (double& sum : result) sum += weight * *element++;
    }
  }

  void RunHead(const Inputs& inputs, const Sizes& sizes, int64_t sequence, int64_t head, Outputs outputs) const {
    // Either several queries read this state, or several states share a query and a key.
    const int64_t readers = std::max<int64_t>(query_heads_ / heads_, 1);
    const int64_t sharers = heads_ / key_heads_;
    const double scale = ScaleFor(sizes.key);
    const int64_t state_position = (sequence * heads_ + head) * sizes.key * sizes.value;
    std::vector<double> state = ScratchVector<double>(sizes.key * sizes.value);
    if (inputs.has(kState)) Widen<double>(inputs[kState], state_position, state);
    std::vector<double> key(sizes.key);
    std::vector<double> query(sizes.key);
    std::vector<double> value(sizes.value);
    std::vector<double> read(sizes.value);
    std::vector<double> decay(inputs.has(kDecay) ? inputs[kDecay].shape()[2] / heads_ : 0);

    for (int64_t token = sequence * sizes.steps; token < (sequence + 1) * sizes.steps; ++token) {
      const int64_t slot = token * heads_ + head;
      Widen<double>(inputs[kKey], slot / sharers * sizes.key, key);
      Widen<double>(inputs[kValue], slot * sizes.value, value);
      if (!decay.empty()) {
        Widen<double>(inputs[kDecay], slot * std::ssize(decay), decay);
        for (int64_t i = 0; i < sizes.key; ++i) {
          const double factor = std::exp(decay[decay.size() == 1 ? 0 : i]);
          for (int64_t j = 0; j < sizes.value; ++j) state[i * sizes.value + j] *= factor;
        }
      }
      if (inputs.has(kBeta)) {
        double beta = 0;
        Widen<double>(inputs[kBeta], inputs[kBeta].shape()[2] == 1 ? token : slot, {&beta, 1});
        ReadState(state, key, read);
        for (int64_t j = 0; j < sizes.value; ++j) value[j] = beta * (value[j] - read[j]);
      }
      for (int64_t i = 0; i < sizes.key; ++i) {
        for (int64_t j = 0; j < sizes.value; ++j) state[i * sizes.value + j] += key[i] * value[j];
      }
      if (wants_states_) Narrow<double>(state, outputs[2], slot * std::ssize(state));
      for (int64_t reader = slot * readers; reader < (slot + 1) * readers; ++reader) {
        CountWork(4 * std::ssize(state));
        Widen<double>(inputs[kQuery], reader / sharers * sizes.key, query);
        ReadState(state, query, read);
        for (double& element : read) element *= scale;
        Narrow<double>(read, outputs[0], reader * sizes.value);
      }
    }
    Narrow<double>(state, outputs[1], state_position);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t heads_;  // Of the values, and so of the state.
  bool wants_states_;
};

class CausalConvWithStateOp final : public CompositeOp {
 public:
  explicit CausalConvWithStateOp(NodeDef& node)
      : swish_(node.GetChoice("activation", {"none", "silu", "swish"}, 0) != 0), dilation_(node.GetInt("dilation", 1)) {
    if (dilation_ < 1) Invalid("dilation is {}, but must be positive", dilation_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.RequireSameType(kData, kState + 1);
    const Shape& shape = tensors.Ranked(kData, "input", 3).shape();
    const int64_t taps = tensors.Ranked(kWeights, "weight", 3).shape()[2];
    RequireShape(tensors, kWeights, "weight", {shape[1], 1, std::max<int64_t>(taps, 1)});
    RequireShape(tensors, kBias, "bias", {shape[1]});
    const int64_t reach = CheckedMultiply(taps - 1, dilation_);
    RequireShape(tensors, kState, "past_state", {shape[0], shape[1], reach});

    const Wire& data = inputs[kData];
    const Wire history = inputs[kState] ? builder.Add("Concat", {inputs[kState], data}, {{"axis", 2}})
                                        : builder.Add("Pad", {data, builder.IntList({0, 0, reach, 0, 0, 0})});
    Wire output = data;
    if (data.tensor().size() > 0) {
      output = builder.Add("Conv", {history, inputs[kWeights], inputs[kBias]},
                           {{"group", shape[1]}, {"dilations", Ints{dilation_}}});
      if (swish_) output = builder.Add("Mul", {output, builder.Add("Sigmoid", {output})});
    }
    return {output, builder.Slice(history, 2, shape[2], history.shape()[2])};
  }

 private:
  enum Input : uint8_t { kData, kWeights, kBias, kState };

  bool swish_;
  int64_t dilation_;
};

}  // namespace

void RegisterStatefulLayers(Registry& registry) {
  registry.Add({"CausalConvWithState", 27, {2, 4}, {2, 2}, kFloatTypes, Parse<CausalConvWithStateOp>});
  registry.Add({"LinearAttention", 27, {3, 6}, {2, 3}, kFloatTypes, Parse<LinearAttentionOp>});
}

}  // namespace ortlite
