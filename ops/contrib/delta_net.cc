// GatedDeltaNet: linear attention for a batch that may be ragged, with its gates' activations. For each token and head,
// with a state S [value size, key size]:
//   S *= decay    delta = beta * (value - S key)    S += delta key^T    result = S query
// Without a beta, delta is the value.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/system/interruption.h"
#include "core/system/threads.h"
#include "core/tensor/elements.h"
#include "ops/contrib/formulas.h"
#include "ops/contrib/ragged.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// The recurrence in float32, for what LinearAttention cannot do: ragged batches and captures. Whoever adds it has
// checked the inputs. Outputs: the results [tokens, heads, value size], the final states, and the captures. For each
// sequence those hold the decays of its first `capacity` tokens, then their keys, then their deltas; what is not wanted
// is zero.
class DeltaRuleOp final : public TensorOp {
 public:
  enum Input : uint8_t {
    kQueries,  // [tokens, key heads, key size]
    kKeys,     // The same.
    kValues,   // [tokens, heads, value size]
    kDecays,   // [tokens, heads, 1 or key size]: their logarithms.
    kStates,   // [batch, heads, value size, key size]
    kBetas,    // [tokens, heads]. It and those that follow are optional.
    kStarts,   // Without them, all sequences have one length.
    kCaptureCounts
  };

  explicit DeltaRuleOp(int64_t capacity) : capacity_(capacity) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t width =
        CheckedAdd(CheckedAdd(PerToken(inputs[kDecays]), PerToken(inputs[kKeys])), PerToken(inputs[kValues]));
    return {TypeOf(inputs[kValues]),
            TypeOf(inputs[kStates]),
            {DType::kFloat32, {inputs[kStates].shape()[0], CheckedMultiply(capacity_, width)}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const int64_t tokens = inputs[kValues].shape()[0];
    const Shape& states = inputs[kStates].shape();
    Ints starts(states[0] + 1);
    for (int64_t sequence = 1; sequence <= states[0]; ++sequence) starts[sequence] = tokens / states[0] * sequence;
    if (inputs.has(kStarts)) starts = SequenceStarts(inputs[kStarts], tokens);
    FillZero(outputs[2]);
    const int64_t cost = CheckedMultiply(tokens / states[0] + 1, states[2] * states[3]);
    context.threads().ParallelFor(states[0] * states[1], cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t item = begin; item < end; ++item)
        RunHead(inputs, starts, item / states[1], item % states[1], outputs);
    });
  }

 private:
  static int64_t PerToken(const Tensor& tensor) { return ElementCount(tensor.shape(), 1, 3); }

  void RunHead(const Inputs& inputs, const Ints& starts, int64_t sequence, int64_t head, Outputs outputs) const {
    const Shape& states = inputs[kStates].shape();
    const int64_t rows = states[2];
    const int64_t size = states[3];
    const int64_t sharers = states[1] / inputs[kKeys].shape()[1];
    const int64_t decays = inputs[kDecays].shape()[2];
    const int64_t position = (sequence * states[1] + head) * rows * size;
    CopyElements(inputs[kStates], position, outputs[1], position, rows * size);
    float* state = &outputs[1].values<float>()[position];
    const int64_t length = starts[sequence + 1] - starts[sequence];
    const int64_t captured = CapturedTokens(inputs, kCaptureCounts, sequence, length, capacity_);
    std::vector<float> decay(size);
    std::vector<float> delta(rows);

    for (int64_t step = 0; step < length; ++step) {
      CountWork(rows * size);
      const int64_t slot = (starts[sequence] + step) * states[1] + head;
      const float* query = &inputs[kQueries].values<float>()[slot / sharers * size];
      const float* key = &inputs[kKeys].values<float>()[slot / sharers * size];
      const float* value = &inputs[kValues].values<float>()[slot * rows];
      const float* given = &inputs[kDecays].values<float>()[slot * decays];
      for (int64_t i = 0; i < size; ++i) decay[i] = std::exp(given[decays == 1 ? 0 : i]);
      const float* beta = inputs.has(kBetas) ? &inputs[kBetas].values<float>()[slot] : nullptr;
      float* result = &outputs[0].values<float>()[slot * rows];
      for (int64_t index = 0; index < rows; ++index) {
        float* row = state + index * size;
        for (int64_t i = 0; i < size; ++i) row[i] *= decay[i];
        delta[index] =
            beta == nullptr ? value[index] : *beta * (value[index] - std::inner_product(row, row + size, key, 0.0F));
        for (int64_t i = 0; i < size; ++i) row[i] += delta[index] * key[i];
        result[index] = std::inner_product(row, row + size, query, 0.0F);
      }
      if (step >= captured) continue;
      float* part = &outputs[2].values<float>()[sequence * outputs[2].shape()[1]];
      std::copy_n(decay.begin(), decays, part + (step * states[1] + head) * decays);
      part += capacity_ * PerToken(inputs[kDecays]);
      if (head % sharers == 0) std::copy_n(key, size, part + (step * states[1] + head) / sharers * size);
      part += capacity_ * PerToken(inputs[kKeys]);
      std::ranges::copy(delta, part + (step * states[1] + head) * rows);
    }
  }

  int64_t capacity_;
};

class GatedDeltaNetOp final : public CompositeOp {
 public:
  explicit GatedDeltaNetOp(NodeDef& node)
      : gate_(std::array{Gate::kNone, Gate::kSoftplus, Gate::kSoftplus, Gate::kSigmoid, Gate::kSigmoid}.at(
            node.GetChoice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"}, 0))),
        sigmoid_beta_(node.GetChoice("beta_activation", {"none", "sigmoid"}, 0) != 0),
        normalizes_(node.GetBool("qk_l2_norm", false)),
        scale_(node.GetFloat("scale", 0)),
        least_gate_(node.GetFloat("gate_lower_bound", -5)),
        rule_(std::make_shared<DeltaRuleOp>(CaptureCapacity(node, kCaptureCounts))) {
    node.Ignore({"chunk_size"});  // A hint for another algorithm.
    const int rule = node.GetChoice("update_rule", {"linear", "gated", "delta", "gated_delta"}, 3);
    if (node.HasInput(kDecay) != (rule % 2 == 1) || node.HasInput(kBeta) != (rule >= 2))
      Invalid("a gated update_rule, and no other, takes the input decay, and a delta rule takes beta");
    if (node.HasInput(kKey) != node.HasInput(kValue)) Invalid("key and value must come together");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.RequireSameType(kQuery, kStarts);
    const auto [query, key, value] = AsHeads(builder, inputs);
    const Shape leading = EndingIn(value, 2, {});
    const int64_t tokens = ElementCount(leading);
    const int64_t heads = value.shape().end()[-2];
    const int64_t key_heads = key.shape().end()[-2];
    const int64_t size = LastSize(key);
    if (leading.empty() || leading.size() > 2 || query.shape() != key.shape() || EndingIn(key, 2, {}) != leading ||
        std::min({heads, key_heads, size, LastSize(value)}) == 0 || heads % key_heads != 0) {
      Invalid("the query {}, key {} and value {} do not fit together", ToString(query.shape()), ToString(key.shape()),
              ToString(value.shape()));
    }
    const int64_t batch = BatchOf(tensors, leading);
    const Shape states = {batch, heads, LastSize(value), size};
    if (inputs[kState]) tensors.Typed(kState, "initial_state", {DType::kFloat32});
    RequireShape(tensors, kState, "initial_state", states);
    RequireShape(tensors, kBeta, "beta", EndingIn(value, 1, {}));
    ValidateCaptureCounts(tensors, kCaptureCounts, batch);

    const auto flat = [&](const Wire& wire, const Shape& shape) {
      return builder.Reshape(builder.Cast(wire, DType::kFloat32), shape);
    };
    std::vector<Wire> operands = {
        Times(builder, Normalized(builder, flat(query, {tokens, key_heads, size})),
              scale_ != 0 ? scale_ : 1 / std::sqrt(size)),
        Normalized(builder, flat(key, {tokens, key_heads, size})),
        flat(value, {tokens, heads, LastSize(value)}),
        inputs[kDecay] ? Decays(builder, inputs, value, size) : Filled(builder, DType::kFloat32, {tokens, heads, 1}, 0),
        inputs[kState] ? inputs[kState] : Filled(builder, DType::kFloat32, states, 0),
        inputs[kBeta] ? flat(inputs[kBeta], {tokens, heads}) : Wire(),
        inputs[kStarts],
        inputs[kCaptureCounts]};
    if (Wire& beta = operands[DeltaRuleOp::kBetas]; beta && sigmoid_beta_) beta = builder.Add("Sigmoid", {beta});
    if (Wire& counts = operands[DeltaRuleOp::kCaptureCounts]; counts && inputs[kCapturing]) {
      RequireShape(tensors, kCapturing, "state_update_active", {1});
      counts = builder.Add("Where",
                           {builder.Cast(inputs[kCapturing], DType::kBool), counts, builder.Scalar(counts.dtype(), 0)});
    }
    std::vector<Wire> outputs = inputs[kStarts] || inputs[kCaptureCounts] ? builder.AddOp(rule_, operands)
                                                                          : AsLinearAttention(builder, operands);
    outputs[0] = builder.Cast(builder.Reshape(outputs[0], value.shape()), value.dtype());
    return outputs;
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kStarts,
    kDecay,
    kBeta,
    kState,
    kLogRates,
    kGateBias,
    kCaptureCounts,
    kCapturing
  };
  enum class Gate : uint8_t { kNone, kSoftplus, kSigmoid };

  // Each as [..., heads, size]. Without the key and the value, they follow the query along its last axis.
  static std::array<Wire, 3> AsHeads(Builder& builder, const std::vector<Wire>& inputs) {
    if (inputs[kKey]) return {inputs[kQuery], inputs[kKey], inputs[kValue]};
    const Wire& packed = inputs[kQuery];
    const Shape& state = TensorInputs(inputs).Ranked(kState, "without key and value, initial_state", 4).shape();
    const int64_t width = (LastSize(packed) - ElementCount(state, 1, 3)) / 2;
    if (width <= 0 || state[3] == 0 || width % state[3] != 0 || 2 * width + state[1] * state[2] != LastSize(packed))
      Invalid("the packed query {} does not fit initial_state {}", ToString(packed.shape()), ToString(state));
    const auto part = [&](int64_t begin, int64_t heads, int64_t size) {
      return builder.Reshape(builder.Slice(packed, -1, begin, begin + heads * size),
                             EndingIn(packed, 1, {heads, size}));
    };
    return {part(0, width / state[3], state[3]), part(width, width / state[3], state[3]),
            part(2 * width, state[1], state[2])};
  }

  // `tokens` is [batch, length] or [tokens].
  static int64_t BatchOf(const Inputs& inputs, const Shape& tokens) {
    const bool ragged = inputs.has(kStarts);
    const int64_t batch = ragged ? SequenceCount(inputs, kStarts, "cu_seqlens")
                          : tokens.size() == 2
                              ? tokens[0]
                              : inputs.Ranked(kState, "without cu_seqlens, initial_state", 4).shape()[0];
    if (batch == 0 || (ragged ? tokens.size() != 1 : ElementCount(tokens) % batch != 0))
      Invalid("the tokens {} do not make {} sequences", ToString(tokens), batch);
    return batch;
  }

  // The outputs of DeltaRuleOp for sequences of one length. LinearAttention has a fast kernel, and transposed states.
  static std::vector<Wire> AsLinearAttention(Builder& builder, const std::vector<Wire>& operands) {
    using enum DeltaRuleOp::Input;
    const Shape& states = operands[kStates].shape();
    const int64_t key_heads = operands[kKeys].shape()[1];
    const auto by_sequence = [&](DeltaRuleOp::Input input) {
      const Wire& wire = operands[input];
      return wire ? builder.Reshape(
                        wire, {states[0], wire.shape()[0] / states[0], ElementCount(wire.shape(), 1, wire.rank())})
                  : wire;
    };
    const std::vector<Wire> outputs =
        builder.AddMany("LinearAttention", 2,
                        {by_sequence(kQueries), by_sequence(kKeys), by_sequence(kValues),
                         builder.Transpose(operands[kStates], {0, 1, 3, 2}), by_sequence(kDecays), by_sequence(kBetas)},
                        {{"q_num_heads", key_heads},
                         {"kv_num_heads", key_heads},
                         {"v_num_heads", states[1]},
                         {"scale", 1.0},
                         {"update_rule", operands[kBetas] ? "gated_delta" : "gated"}});
    return {outputs[0], builder.Transpose(outputs[1], {0, 1, 3, 2}),
            Filled(builder, DType::kFloat32, {states[0], 0}, 0)};
  }

  Wire Normalized(Builder& builder, const Wire& heads) const {
    if (!normalizes_) return heads;
    const Wire squares = SumAlong(builder, builder.Add("Mul", {heads, heads}), -1, true);
    const double epsilon = gate_ == Gate::kSigmoid ? 1e-6 : 1e-12;  // As onnxruntime has it.
    return builder.Add("Div", {heads, builder.Add("Sqrt", {WithNumber(builder, "Add", squares, epsilon)})});
  }

  // As DeltaRuleOp takes them, after the gate if there is one.
  Wire Decays(Builder& builder, const std::vector<Wire>& inputs, const Wire& value, int64_t key_size) const {
    const Inputs tensors = TensorInputs(inputs);
    const int64_t heads = value.shape().end()[-2];
    const int64_t each = inputs[kDecay].rank() == value.rank() ? key_size : 1;
    RequireShape(tensors, kDecay, "decay",
                 EndingIn(value, 1, inputs[kDecay].rank() == value.rank() ? Shape{each} : Shape{}));
    Wire gate = builder.Reshape(builder.Cast(inputs[kDecay], DType::kFloat32), {-1, heads, each});
    if (gate_ == Gate::kNone) {
      if (inputs[kLogRates] || inputs[kGateBias]) Invalid("a_log and dt_bias need a gate_activation");
      return gate;
    }
    tensors.Typed(kLogRates, "a_log", {DType::kFloat32});
    RequireShape(tensors, kLogRates, "a_log", {heads});
    if (tensors.Typed(kGateBias, "dt_bias", {DType::kFloat32}).size() != heads * each)
      RequireShape(tensors, kGateBias, "dt_bias", {heads});
    const Wire rates = builder.Add("Exp", {builder.Reshape(inputs[kLogRates], {heads, 1})});
    gate = Plus(builder, gate, builder.Reshape(inputs[kGateBias], {heads, -1}));
    return gate_ == Gate::kSoftplus
               ? builder.Add("Mul", {builder.Add("Softplus", {gate}), Times(builder, rates, -1)})
               : Times(builder, builder.Add("Sigmoid", {builder.Add("Mul", {gate, rates})}), least_gate_);
  }

  Gate gate_;
  bool sigmoid_beta_;
  bool normalizes_;
  float scale_;
  float least_gate_;
  OpPointer rule_;
};

}  // namespace

void RegisterDeltaNet(Registry& registry) {
  constexpr TypeSet kTypes = kHalfTypes | TypeSet{DType::kFloat32};
  registry.Add({"GatedDeltaNet", 1, {1, 11}, {1, 3}, kTypes, Parse<GatedDeltaNetOp>, kMicrosoftDomain});
}

}  // namespace ortlite
