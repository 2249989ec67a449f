// com.microsoft's LinearAttention and causal convolutions, in terms of ONNX's.
// With state_window = W a state has a leading axis, for the states after each of the last W tokens. Only the last of
// them is read, and those from before this call are zeros.
#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "ops/contrib/formulas.h"
#include "ops/contrib/ragged.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

class StateWindow {
 public:
  explicit StateWindow(const NodeDef& node) : size_(node.GetInt("state_window", 0)) {
    if (size_ < 0 || size_ > 8) Invalid("state_window must lie in [0, 8], not {}", size_);
  }

  int64_t size() const { return size_; }

  Wire Newest(Builder& builder, const Wire& past) const {
    if (!past || size_ == 0) return past;
    if (past.rank() == 0 || past.shape()[0] != size_)
      Invalid("past_state {} must start with the state_window of {}", ToString(past.shape()), size_);
    return builder.Add("Gather", {past, builder.Scalar(DType::kInt64, static_cast<double>(size_ - 1))});
  }

  // From the states after each of the last tokens, of which there may be too few.
  Wire Present(Builder& builder, const std::vector<Wire>& states) const {
    std::vector<Wire> slots;
    slots.reserve(states.size());
    for (const Wire& state : states) slots.push_back(builder.Add("Unsqueeze", {state, builder.IntList({0})}));
    const Wire missing = builder.IntList({size_ - std::ssize(states), 0});
    return builder.Add("Pad", {builder.Add("Concat", slots, {{"axis", 0}}), missing, Wire(), builder.IntList({0})});
  }

 private:
  int64_t size_;
};

// Here kv_num_heads counts the states. Fewer heads of the queries, or of the keys, are shared by several states.
class MicrosoftLinearAttentionOp final : public CompositeOp {
 public:
  explicit MicrosoftLinearAttentionOp(NodeDef& node)
      : window_(node),
        query_heads_(node.GetInt("q_num_heads")),
        heads_(node.GetInt("kv_num_heads")),
        attributes_{{"q_num_heads", std::max(query_heads_, heads_)},
                    {"kv_num_heads", heads_},
                    {"scale", node.GetFloat("scale", 0)},
                    {"update_rule", node.GetString("update_rule", "gated_delta")}} {
    node.Ignore({"chunk_size"});  // A hint for another algorithm.
    if (heads_ <= 0 || query_heads_ <= 0 || std::max(query_heads_, heads_) % std::min(query_heads_, heads_) != 0)
      Invalid("one of q_num_heads={} and kv_num_heads={} must be a positive multiple of the other", query_heads_,
              heads_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& shape = tensors.Ranked(kQuery, "query", 3).shape();
    const int64_t size = shape[2] / query_heads_;
    std::vector<Wire> operands = inputs;
    operands[kQuery] = Repeated(builder, inputs[kQuery], size, std::max(query_heads_, heads_));
    operands[kKey] = Repeated(builder, inputs[kKey], size, heads_);
    operands[kState] = window_.Newest(builder, inputs[kState]);
    // The fast kernel takes float32, which also keeps a state from being rounded between the pieces below.
    for (Wire& operand : operands) operand = Widened(builder, operand);
    const auto narrowed = [&](const std::vector<Wire>& outputs) {
      return std::vector{builder.Cast(outputs[0], inputs[kQuery].dtype()),
                         builder.Cast(outputs[1], inputs[inputs[kState] ? kState : kQuery].dtype())};
    };
    if (window_.size() == 0) return narrowed(builder.AddMany("LinearAttention", 2, operands, attributes_));

    // The first piece ends with the oldest token of the window, and each further one is a single token.
    std::vector<Wire> results;
    std::vector<Wire> states;
    int64_t begin = 0;
    do {
      const int64_t end = std::min(shape[1], std::max(begin + 1, shape[1] - window_.size() + 1));
      std::vector<Wire> piece = operands;
      for (const Input input : {kQuery, kKey, kValue, kDecay, kBeta}) {
        if (piece[input]) piece[input] = builder.Slice(piece[input], 1, begin, end);
      }
      const std::vector<Wire> outputs = builder.AddMany("LinearAttention", 2, piece, attributes_);
      results.push_back(outputs[0]);
      states.push_back(operands[kState] = outputs[1]);
      begin = end;
    } while (begin < shape[1]);
    return narrowed({builder.Add("Concat", results, {{"axis", 1}}), window_.Present(builder, states)});
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kState, kDecay, kBeta };

  // `packed` [batch, length, its heads * size], with each head repeated so that there are `heads`.
  static Wire Repeated(Builder& builder, const Wire& packed, int64_t size, int64_t heads) {
    const int64_t own = size > 0 ? LastSize(packed) / size : 0;
    if (own == 0 || own * size != LastSize(packed) || heads % own != 0)
      Invalid("{} cannot hold heads of size {} that {} share evenly", ToString(packed.shape()), size, heads);
    if (own == heads) return packed;
    const Wire apart = builder.Reshape(packed, EndingIn(packed, 1, {own, 1, size}));
    const Wire repeated = builder.Add("Expand", {apart, builder.IntList({heads / own, size})});
    return builder.Reshape(repeated, EndingIn(packed, 1, {heads * size}));
  }

  StateWindow window_;
  int64_t query_heads_;
  int64_t heads_;
  Attributes attributes_;
};

// What the two causal convolutions share.
class CausalConvBase : public CompositeOp {
 protected:
  explicit CausalConvBase(const NodeDef& node)
      : dilation_(node.GetInt("dilation", 1)),
        attributes_{{"dilation", dilation_}, {"activation", node.GetString("activation", "none")}} {
    if (dilation_ < 1) Invalid("dilation is {}, but must be positive", dilation_);
  }

  // How many earlier tokens a result depends on, which is the length of a state.
  int64_t Reach(const Inputs& inputs) const {
    return CheckedMultiply(std::max<int64_t>(inputs.Ranked(1, "weight", 3).shape()[2] - 1, 0), dilation_);
  }

  // ONNX's operator.
  std::vector<Wire> Convolve(Builder& builder, const std::vector<Wire>& operands) const {
    return builder.AddMany("CausalConvWithState", 2, operands, attributes_);
  }

 private:
  int64_t dilation_;
  Attributes attributes_;
};

class MicrosoftCausalConvOp final : public CausalConvBase {
 public:
  explicit MicrosoftCausalConvOp(NodeDef& node)
      : CausalConvBase(node), window_(node), channels_last_(node.GetBool("channels_last", false)) {
    if (const int64_t axes = node.GetInt("ndim", 1); axes != 1) Unsupported("ndim={} is not supported", axes);
    for (const std::string_view name :
         {"input_channel_offset", "input_channels", "state_length", "state_update_capacity"})
      RefuseFlag(node, name);
    const int64_t layout = node.GetInt("state_channels_last", -1);
    if (layout != -1 && layout != (channels_last_ ? 1 : 0))
      Unsupported("state_channels_last={} is not supported", layout);
    if (node.HasOutput(2)) Unsupported("the output state_update is not supported");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire& given = inputs[0];
    // With the channels last, they may have several axes.
    const auto arriving = [&](const Wire& wire) {
      if (!wire || !channels_last_ || wire.rank() < 3) return wire;
      const Shape& shape = wire.shape();
      return builder.Transpose(builder.Reshape(wire, {shape[0], shape[1], ElementCount(shape, 2, wire.rank())}),
                               {0, 2, 1});
    };
    const auto leaving = [&](const Wire& wire) {
      if (!channels_last_) return wire;
      Shape shape = given.shape();
      shape[1] = LastSize(wire);
      return builder.Reshape(builder.Transpose(wire, {0, 2, 1}), shape);
    };
    const Wire data = arriving(given);
    const Wire past = arriving(window_.Newest(builder, inputs[3]));
    const std::vector<Wire> outputs = Convolve(builder, {data, inputs[1], inputs[2], past});
    if (window_.size() == 0) return {leaving(outputs[0]), leaving(outputs[1])};

    const int64_t reach = Reach(TensorInputs(inputs));
    const int64_t length = LastSize(data);
    const Wire before = past ? past : Filled(builder, data.dtype(), outputs[1].shape(), 0);
    const Wire history = builder.Add("Concat", {before, data}, {{"axis", 2}});
    std::vector<Wire> states;
    for (int64_t done = std::min(length, std::max<int64_t>(length - window_.size(), 0) + 1); done <= length; ++done)
      states.push_back(leaving(builder.Slice(history, 2, done, done + reach)));
    return {leaving(outputs[0]), window_.Present(builder, states)};
  }

 private:
  StateWindow window_;
  bool channels_last_;
};

// Lays a ragged batch out as one history, in which each sequence follows its state:
//   state 0, tokens 0, state 1, tokens 1, ...
// Inputs: the tokens, the starts, the states [batch, reach, channels], the optional capture counts. Outputs:
//   - for each row of the history, its row among all the tokens and then all the states;
//   - for each token, and for each row of the final states, its row in the history;
//   - for each captured token its row among the tokens, or their number where there is none.
class HistoryRowsOp final : public TensorOp {
 public:
  explicit HistoryRowsOp(int64_t capacity) : capacity_(capacity) {}

  bool IgnoresElements(int input) const override { return input == 0 || input == 2; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const int64_t tokens = inputs[0].shape()[0];
    const Shape& states = inputs[2].shape();
    return {{DType::kInt64, {CheckedAdd(tokens, ElementCount(states, 0, 2))}},
            {DType::kInt64, {tokens}},
            {DType::kInt64, {states[0], states[1]}},
            {DType::kInt64, {states[0], capacity_}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const int64_t tokens = inputs[0].shape()[0];
    const int64_t reach = inputs[2].shape()[1];
    const Ints starts = SequenceStarts(inputs[1], tokens);
    auto [history, places, finals, captures] = std::array{outputs[0].values<int64_t>(), outputs[1].values<int64_t>(),
                                                          outputs[2].values<int64_t>(), outputs[3].values<int64_t>()};
    int64_t row = 0;
    for (int64_t sequence = 0; sequence + 1 < std::ssize(starts); ++sequence) {
      for (int64_t i = 0; i < reach; ++i) history[row++] = tokens + sequence * reach + i;
      for (int64_t token = starts[sequence]; token < starts[sequence + 1]; ++token) {
        places[token] = row;
        history[row++] = token;
      }
      for (int64_t i = 0; i < reach; ++i) finals[sequence * reach + i] = row - reach + i;
      const int64_t captured = CapturedTokens(inputs, 3, sequence, starts[sequence + 1] - starts[sequence], capacity_);
      for (int64_t i = 0; i < capacity_; ++i)
        captures[sequence * capacity_ + i] = i < captured ? starts[sequence] + i : tokens;
    }
  }

 private:
  int64_t capacity_;
};

class RaggedCausalConvOp final : public CausalConvBase {
 public:
  explicit RaggedCausalConvOp(NodeDef& node)
      : CausalConvBase(node), rows_(std::make_shared<HistoryRowsOp>(CaptureCapacity(node, kCaptureCounts))) {
    RefuseInput(node, kDeltas, "kernel_delta");
    RefuseInput(node, kPreviousMask, "previous_mask");
    node.Ignore({"delta_offset", "group_size"});  // They matter only with kernel_delta.
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Wire& data = inputs[kData];
    const int64_t channels = tensors.Ranked(kData, "input", 2).shape()[1];
    const int64_t batch = SequenceCount(tensors, kStarts, "cumulative_sequence_length");
    const int64_t reach = Reach(tensors);
    tensors.Typed(kState, "initial_state", {data.dtype()});
    RequireShape(tensors, kState, "initial_state", {batch, channels, reach});
    ValidateCaptureCounts(tensors, kCaptureCounts, batch);

    const Wire states = builder.Transpose(inputs[kState], {0, 2, 1});
    const std::vector<Wire> rows = builder.AddOp(rows_, {data, inputs[kStarts], states, inputs[kCaptureCounts]});
    const auto followed_by = [&](const Wire& more) { return builder.Add("Concat", {data, more}, {{"axis", 0}}); };
    const Wire history =
        builder.Add("Gather", {followed_by(builder.Reshape(states, {batch * reach, channels})), rows[0]});
    const Wire as_batch = builder.Transpose(builder.Reshape(history, {1, history.shape()[0], channels}), {0, 2, 1});
    const Wire results = Convolve(builder, {as_batch, inputs[kWeights], inputs[kBias]})[0];
    return {builder.Add("Gather", {builder.Reshape(builder.Transpose(results, {0, 2, 1}), history.shape()), rows[1]}),
            builder.Transpose(builder.Add("Gather", {history, rows[2]}), {0, 2, 1}),
            builder.Add("Gather", {followed_by(Filled(builder, data.dtype(), {1, channels}, 0)), rows[3]})};
  }

 private:
  enum Input : uint8_t { kData, kWeights, kStarts, kBias, kState, kCaptureCounts, kDeltas, kPreviousMask };

  OpPointer rows_;
};

}  // namespace

void RegisterStates(Registry& registry) {
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"CausalConvWithState", 1, {2, 4}, {1, 3}, kFloatTypes, Parse<MicrosoftCausalConvOp>, kDomain});
  registry.Add({"LinearAttention", 1, {3, 6}, {1, 2}, kFloatTypes, Parse<MicrosoftLinearAttentionOp>, kDomain});
  registry.Add({"VarlenCausalConvWithState", 1, {3, 8}, {1, 3}, kFloatTypes, Parse<RaggedCausalConvOp>, kDomain});
}

}  // namespace ortlite
