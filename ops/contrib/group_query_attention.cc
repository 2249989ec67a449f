// GroupQueryAttention: a decoder's self-attention over a cache that each sequence has filled to a length of its own.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "core/tensor/elements.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// Inputs: new heads, where they start in each sequence, the optional past. The result holds the past up to the start,
// then the new heads, then zeros.
class UpdateCacheOp final : public TensorOp {
 public:
  explicit UpdateCacheOp(int64_t total_length) : total_length_(total_length) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    TensorType type = TypeOf(inputs[0]);
    type.shape[2] = PastLength(inputs);
    if (inputs.has(2)) inputs.Typed(2, "each of past_key and past_value", {type.dtype});
    RequireShape(inputs, 2, "each of past_key and past_value", type.shape);
    type.shape[2] = std::max(type.shape[2], total_length_);
    return {type};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const Shape& shape = inputs[0].shape();
    const int64_t fresh = shape[2];
    const int64_t size = shape[3];
    const int64_t past = PastLength(inputs);
    const int64_t capacity = outputs[0].shape()[2];
    const int64_t token_bytes = ByteCount(outputs[0].dtype(), size);
    const std::span<const int64_t> starts = inputs[1].values<int64_t>();
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t start = starts[head / shape[1]];
      if (start < 0 || start > past || start + fresh > total_length_) {
        Invalid("seqlens_k holds {}, which does not fit {} new tokens, a past of {} and total_sequence_length={}",
                start + fresh - 1, fresh, past, total_length_);
      }
      if (start > 0) CopyElements(inputs[2], head * past * size, outputs[0], head * capacity * size, start * size);
      CopyElements(inputs[0], head * fresh * size, outputs[0], (head * capacity + start) * size, fresh * size);
      std::memset(static_cast<std::byte*>(outputs[0].data()) + (head * capacity + start + fresh) * token_bytes, 0,
                  (capacity - start - fresh) * token_bytes);
    }
  }

 private:
  static int64_t PastLength(const Inputs& inputs) {
    return inputs.has(2) ? inputs.Ranked(2, "each of past_key and past_value", 4).shape()[2] : 0;
  }

  int64_t total_length_;
};

class GroupQueryAttentionOp final : public CompositeOp {
 public:
  explicit GroupQueryAttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("num_heads")),
        key_heads_(node.GetInt("kv_num_heads")),
        query_epsilon_(node.GetFloat("q_norm_epsilon", node.GetFloat("qk_norm_epsilon", 1e-6F))),
        key_epsilon_(node.GetFloat("k_norm_epsilon", node.GetFloat("qk_norm_epsilon", 1e-6F))),
        rotary_(node.GetInt("do_rotary", 0) == 1),
        interleaved_(node.GetInt("rotary_interleaved", 0) == 1),
        smooth_(node.GetInt("smooth_softmax", 0) == 1) {
    if (key_heads_ <= 0 || query_heads_ <= 0 || query_heads_ % key_heads_ != 0) {
      Invalid("num_heads={} must be a positive multiple of kv_num_heads={}", query_heads_, key_heads_);
    }
    const bool causal = node.GetBool("causal", true);
    const int64_t window = node.GetInt("local_window_size", -1);  // It counts the query's own key.
    if (window == 0 || (window > 0 && !causal)) {
      Invalid("local_window_size must be -1, or positive for causal attention, not {}", window);
    }
    if (causal) options_.right_window = 0;
    if (window > 0) options_.left_window = window - 1;
    // A padding token may lie further than the window from the last real one.
    options_.zeros_without_keys = window > 0;
    if (node.HasOutput(3)) options_.shown = ScoreStage::kProbabilities;
    if (node.GetInt("qk_output", 0) != 2 && node.HasOutput(3)) {
      Unsupported("output_qk is supported with qk_output=2, not {}", node.GetInt("qk_output", 0));
    }
    if (const float scale = node.GetFloat("scale", 0); scale != 0) options_.scale = scale;
    options_.softcap = node.GetFloat("softcap", 0);
    if (node.HasInput(kKey) != node.HasInput(kValue)) Invalid("key and value must come together");
    if (node.HasInput(kPastKey) != node.HasInput(kPastValue)) Invalid("past_key and past_value must come together");
    if (rotary_ && !(node.HasInput(kCosines) && node.HasInput(kSines)))
      Invalid("do_rotary needs cos_cache and sin_cache");
    RefuseFlag(node, "sliding_window_cache");
    RefuseInput(node, kQueryLengths, "query_seqlens");
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
      const std::string type = node.GetString(name, "NONE");
      if (type != "NONE") Unsupported("a quantized cache, {}={}, is not supported", name, Quoted(type));
    }
    RefuseFlag(node, "kv_cache_bit_width");
    RefuseInput(node, kKeyScale, "k_scale");
    RefuseInput(node, kValueScale, "v_scale");
  }

  bool ReadsValue(int input) const override { return input == kTotalLength; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    auto [query, key, value] = SplitOperands(builder, inputs);
    const int64_t batch = query.shape()[0];
    const int64_t fresh = query.shape()[2];
    const int64_t total = tensors.Int(kTotalLength, "total_sequence_length");
    if (total < fresh) Invalid("total_sequence_length is {}, but there are {} new tokens", total, fresh);
    if (tensors.Typed(kLastPositions, "seqlens_k", {DType::kInt32}).size() != batch) {
      Invalid("seqlens_k {} must hold one length for each of {} sequences", ToString(tensors[kLastPositions].shape()),
              batch);
    }

    // A first prompt starts at 0 and may be padded on the right. Later tokens end at the last position.
    const Wire last = builder.Reshape(builder.Cast(inputs[kLastPositions], DType::kInt64), {batch, 1});
    const Wire starts = fresh == total ? builder.Constant(Tensor(DType::kInt64, {batch, 1}))
                                       : builder.Add("Sub", {last, builder.IntList({fresh - 1})});
    const Wire positions = builder.Add("Add", {starts, Positions(builder, {fresh})});
    const Wire turns = inputs[kPositionIds] ? GivenPositions(builder, inputs, positions, fresh == total) : positions;
    query = Encode(builder, query, inputs[kQueryNorm], query_epsilon_, turns, inputs);
    key = Encode(builder, key, inputs[kKeyNorm], key_epsilon_, turns, inputs);

    const auto update = std::make_shared<UpdateCacheOp>(total);
    const Wire present_key = builder.AddOp(update, {key, starts, inputs[kPastKey]})[0];
    const Wire present_value = builder.AddOp(update, {value, starts, inputs[kPastValue]})[0];
    key = builder.Slice(present_key, 2, 0, total);
    value = builder.Slice(present_value, 2, 0, total);

    AttentionOptions options = options_;
    options.offsets = starts;
    options.lengths = builder.Add("Add", {last, builder.IntList({1})});
    if (inputs[kScoreBias]) options.masks.push_back(BiasMask(inputs[kScoreBias], "attention_bias"));
    RequireShape(tensors, kSinks, "head_sink", {query_heads_});
    options.sinks = inputs[kSinks] || !smooth_ ? inputs[kSinks] : builder.Scalar(query.dtype(), 0);
    const auto [output, scores] = Attend(builder, query, key, value, options);
    return {MergeHeads(builder, output), present_key, present_value, scores};
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositionIds,
    kScoreBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths,
  };

  std::array<Wire, 3> SplitOperands(Builder& builder, const std::vector<Wire>& inputs) const {
    if (!inputs[kKey]) {
      const int64_t values_start = CheckedAdd(query_heads_, key_heads_);
      const Wire all = SplitHeads(builder, inputs[kQuery], CheckedAdd(values_start, key_heads_), "the packed query");
      return {builder.Slice(all, 1, 0, query_heads_), builder.Slice(all, 1, query_heads_, values_start),
              builder.Slice(all, 1, values_start, values_start + key_heads_)};
    }
    const Wire query = SplitHeads(builder, inputs[kQuery], query_heads_, "query");
    const Shape shape = {query.shape()[0], query.shape()[2], key_heads_ * query.shape()[3]};
    const Inputs tensors = TensorInputs(inputs);
    tensors.RequireSameType(kQuery, kPastKey);
    RequireShape(tensors, kKey, "key", shape);
    RequireShape(tensors, kValue, "value", shape);
    return {query, SplitHeads(builder, inputs[kKey], key_heads_, "key"),
            SplitHeads(builder, inputs[kValue], key_heads_, "value")};
  }

  // A first prompt heeds only the first of position_ids, and counts on from there.
  static Wire GivenPositions(Builder& builder, const std::vector<Wire>& inputs, const Wire& counted,
                             bool first_prompt) {
    const Wire& given = inputs[kPositionIds];
    if (!first_prompt) return given;
    return builder.Add("Add", {counted, builder.Slice(builder.Reshape(given, {-1}), 0, 0, 1)});
  }

  // The optional norm of each head, then the optional rotation.
  Wire Encode(Builder& builder, Wire heads, const Wire& norm_weights, float epsilon, const Wire& positions,
              const std::vector<Wire>& inputs) const {
    if (norm_weights) heads = builder.Add("RMSNormalization", {heads, norm_weights}, {{"epsilon", epsilon}});
    if (!rotary_) return heads;
    return RotateAt(builder, heads, inputs[kCosines], inputs[kSines], positions, interleaved_);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  float query_epsilon_;
  float key_epsilon_;
  bool rotary_;
  bool interleaved_;
  bool smooth_;
  AttentionOptions options_;
};

}  // namespace

void RegisterGroupQueryAttention(Registry& registry) {
  registry.Add(
      {"GroupQueryAttention", 1, {1, 17}, {1, 4}, kFloatTypes, Parse<GroupQueryAttentionOp>, kMicrosoftDomain});
}

}  // namespace ortlite
