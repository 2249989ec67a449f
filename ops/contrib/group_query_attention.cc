// GroupQueryAttention: a decoder's self-attention over a cache that each sequence has filled to a length of its own.
#include "ops/contrib/group_query_attention.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/contrib/cache_format.h"
#include "ops/contrib/cache_places.h"
#include "ops/contrib/projections.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// The keys, or the values, of a step.
struct Arriving {
  Wire tokens;
  Wire past;    // Optional.
  Wire scales;  // Optional.
};

struct Stored {
  Wire present;
  Wire attended;  // The rows that the queries may see, with a code or a number in each element.
  Wire scales;    // As CacheFormat gives them.
};

Stored Store(Builder& builder, const CacheFormat& format, const Arriving& arriving, const CacheStep& step,
             const CachePlaces& places) {
  const Wire scales = format.Scales(builder, arriving.scales, arriving.tokens);
  const Wire fresh = format.Encode(builder, arriving.tokens, scales, arriving.past);
  TensorType type = TypeOf(fresh.tensor());
  type.shape[2] = step.past;
  const Wire past = arriving.past ? arriving.past : builder.Constant(Tensor(type.dtype, type.shape));
  if (TypeOf(past.tensor()) != type)
    Invalid("past_key and past_value must be {}, not {}", ToString(type), ToString(TypeOf(past.tensor())));
  const Wire present = StoreTokens(builder, past, fresh, places, step.capacity(), true);
  Wire attended = step.fresh == 0 ? past : present;
  if (step.attends_before_evicting()) {
    attended = StoreTokens(builder, past, fresh, places, CheckedAdd(step.past, step.fresh), false);
  } else if (step.window == 0) {
    attended = builder.Slice(attended, 2, 0, CheckedAdd(step.total, step.padded ? step.queries : 0));
  }
  return {present, format.Unpack(builder, attended, arriving.tokens.shape()[3]), scales};
}

// A bias has a column for each position. The result has one for each row of the keys that are attended to.
Wire BiasOfRows(Builder& builder, const Wire& bias, const CacheStep& step, const CachePlaces& places,
                const Shape& keys) {
  if (bias.rank() != 4 || bias.shape()[3] != step.total || (bias.shape()[0] != 1 && bias.shape()[0] != keys[0])) {
    Invalid("attention_bias must have the shape [{} or 1,heads or 1,{},{}], not {}", keys[0], step.queries, step.total,
            ToString(bias.shape()));
  }
  if (step.window == 0) return FitColumns(builder, bias, keys[2]);
  const Wire origins = builder.Reshape(places.origins, {keys[0], 1, 1, 1});
  const Wire positions = builder.Add("Add", {origins, Positions(builder, {keys[2]})});
  const Wire columns = builder.Add("Min", {positions, builder.IntList({step.total - 1})});
  const auto spread = [&](const Wire& wire, int64_t width) {
    return builder.Add("Expand", {wire, builder.IntList({keys[0], bias.shape()[1], bias.shape()[2], width})});
  };
  return builder.Add("GatherElements", {spread(bias, step.total), spread(columns, keys[2])}, {{"axis", 3}});
}

// `rows` [batch, heads, queries, columns], with zeros for the queries that are padding.
Wire WithoutPadding(Builder& builder, const Wire& rows, const CachePlaces& places) {
  const Wire counts = builder.Reshape(places.counts, {rows.shape()[0], 1, 1, 1});
  const Wire valid = builder.Add("Less", {Positions(builder, {rows.shape()[2], 1}), counts});
  return builder.Add("Where", {valid, rows, builder.Scalar(rows.dtype(), 0)});
}

class GroupQueryAttentionOp final : public GroupQueryAttentionBase {
 public:
  explicit GroupQueryAttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("num_heads")),
        key_heads_(node.GetInt("kv_num_heads")),
        query_epsilon_(node.GetFloat("q_norm_epsilon", node.GetFloat("qk_norm_epsilon", 1e-6F))),
        key_epsilon_(node.GetFloat("k_norm_epsilon", node.GetFloat("qk_norm_epsilon", 1e-6F))),
        rotary_(node.GetInt("do_rotary", 0) == 1),
        smooth_(node.GetInt("smooth_softmax", 0) == 1),
        slides_(node.GetBool("sliding_window_cache", false)),
        key_format_(node, "k"),
        value_format_(node, "v") {
    if (key_heads_ <= 0 || query_heads_ <= 0 || query_heads_ % key_heads_ != 0) {
      Invalid("num_heads={} must be a positive multiple of kv_num_heads={}", query_heads_, key_heads_);
    }
    const bool causal = node.GetBool("causal", true);
    const int64_t window = node.GetInt("local_window_size", -1);  // It counts the query's own key.
    if (window == 0 || (window > 0 && !causal)) {
      Invalid("local_window_size must be -1, or positive for causal attention, not {}", window);
    }
    AttentionOp& op = options_.op;
    op.interleaved = node.GetInt("rotary_interleaved", 0) == 1;
    op.lengths_less_one = true;
    if (causal) op.right_window = 0;
    if (window > 0) {
      op.left_window = std::min(window - 1, AttentionOp::kOpen);
      // A padding token may lie further than the window from the last real one.
      op.without_keys = AttentionOp::WithoutKeys::kZeros;
    }
    const int64_t shown = node.GetInt("qk_output", 0);
    if (node.HasOutput(3)) {
      if (shown != 1 && shown != 2) Invalid("output_qk needs qk_output=1 or 2, not {}", shown);
      if (slides_) Unsupported("output_qk is not supported with sliding_window_cache");
      options_.shown = shown == 1 ? ScoreStage::kVisible : ScoreStage::kProbabilities;
    }
    if (const float scale = node.GetFloat("scale", 0); scale != 0) options_.scale = scale;
    op.softcap = node.GetFloat("softcap", 0);
    if (node.HasInput(kKey) != node.HasInput(kValue)) Invalid("key and value must come together");
    if (node.HasInput(kPastKey) != node.HasInput(kPastValue)) Invalid("past_key and past_value must come together");
    if (rotary_ && !(node.HasInput(kCosines) && node.HasInput(kSines)))
      Invalid("do_rotary needs cos_cache and sin_cache");
    if (slides_ && window < 0) Invalid("sliding_window_cache needs a local_window_size");
    if (node.HasInput(kQueryLengths) && !causal) Invalid("query_seqlens needs causal attention");
    if (node.GetInt("kv_cache_bit_width", 0) != 0 && !quantized())
      Invalid("kv_cache_bit_width needs k_quant_type or v_quant_type");
    total_is_only_a_bound_ =
        !slides_ && !quantized() && !node.HasInput(kScoreBias) && !node.HasInput(kQueryLengths) && !node.HasOutput(3);
  }

  bool ReadsValue(int input) const override { return input == kTotalLength; }
  bool TotalIsOnlyABound() const override { return total_is_only_a_bound_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    auto [query, key, value] = SplitOperands(builder, inputs);
    const int64_t batch = query.shape()[0];
    const int64_t fresh = query.shape()[2];
    const int64_t total = tensors.Int(kTotalLength, "total_sequence_length");
    const bool padded = tensors.has(kQueryLengths);
    if (total < (slides_ && padded ? 1 : fresh))
      Invalid("total_sequence_length is {}, but there are {} new tokens", total, fresh);
    if (tensors.Typed(kLastPositions, "seqlens_k", {DType::kInt32}).size() != batch) {
      Invalid("seqlens_k {} must hold one length for each of {} sequences", ToString(tensors[kLastPositions].shape()),
              batch);
    }

    AttentionOptions options = options_;
    const bool first = fresh == total && !padded;
    // A first prompt starts at 0 and may be padded on the right. Later tokens end at the last position.
    options.op.alignment = first ? AttentionOp::Alignment::kFirst : AttentionOp::Alignment::kLastValid;
    if (rotary_) {
      tensors.Typed(kCosines, "cos_cache", {query.dtype()});
      tensors.Typed(kSines, "sin_cache", {query.dtype()});
      options.cosines = inputs[kCosines];
      options.sines = inputs[kSines];
      if (inputs[kPositionIds]) options.positions = GivenPositions(builder, inputs, {batch, fresh}, first);
    }
    query = Normalized(builder, query, inputs[kQueryNorm], query_epsilon_);
    key = Normalized(builder, key, inputs[kKeyNorm], key_epsilon_);
    if (inputs[kScoreBias]) options.masks.push_back(BiasMask(inputs[kScoreBias], "attention_bias"));
    RequireShape(tensors, kSinks, "head_sink", {query_heads_});
    options.sinks = inputs[kSinks] || !smooth_ ? inputs[kSinks] : builder.Scalar(query.dtype(), 0);
    Attended attended;
    if (slides_ || padded || quantized() || key.shape()[2] != fresh) {
      attended = StoreAndAttend(builder, inputs, {query, key, value}, options);
    } else {
      options.SetPast(inputs[kPastKey], inputs[kPastValue], key, value);
      options.key_count = inputs[kTotalLength];
      options.lengths = inputs[kLastPositions];
      attended = Attend(builder, query, key, value, options);
    }
    return {MergeHeads(builder, attended.output), attended.present_key, attended.present_value, attended.scores};
  }

 private:
  std::array<Wire, 3> SplitOperands(Builder& builder, const std::vector<Wire>& inputs) const {
    if (!inputs[kKey]) return SplitPackedHeads(builder, inputs[kQuery], query_heads_, key_heads_);
    const Wire query = SplitHeads(builder, inputs[kQuery], query_heads_, "query");
    const Inputs tensors = TensorInputs(inputs);
    // A layer that reads the cache of another has no new keys.
    const int64_t length = tensors.Ranked(kKey, "key", 3).shape()[1] == 0 ? 0 : query.shape()[2];
    const Shape shape = {query.shape()[0], length, key_heads_ * query.shape()[3]};
    tensors.RequireSameType(kQuery, kPastKey);
    RequireShape(tensors, kKey, "key", shape);
    RequireShape(tensors, kValue, "value", shape);
    return {query, SplitHeads(builder, inputs[kKey], key_heads_, "key"),
            SplitHeads(builder, inputs[kValue], key_heads_, "value")};
  }

  bool quantized() const { return key_format_.quantized() || value_format_.quantized(); }

  CacheStep StepOf(const Inputs& tensors, const Wire& query, const Wire& key, const AttentionOptions& options) const {
    const CacheStep step{.queries = query.shape()[2],
                         .fresh = key.shape()[2],
                         .total = tensors.Int(kTotalLength, "total_sequence_length"),
                         .past = tensors.has(kPastKey) ? tensors.Ranked(kPastKey, "past_key", 4).shape()[2] : 0,
                         .window = slides_ ? options.op.left_window + 1 : 0,
                         .angles = rotary_ ? tensors.Ranked(kCosines, "cos_cache", 2).shape()[0] : -1,
                         .padded = tensors.has(kQueryLengths),
                         .first = options.op.alignment == AttentionOp::Alignment::kFirst};
    if (step.past < step.window)
      Invalid("a sliding cache of {} cannot hold local_window_size={}", step.past, step.window);
    if (step.fresh != step.queries && (step.past == 0 || slides_ || step.padded))
      Invalid("empty keys need a past, and go with neither sliding_window_cache nor query_seqlens");
    if (step.padded && tensors.Typed(kQueryLengths, "query_seqlens", {DType::kInt32}).size() != query.shape()[0]) {
      Invalid("query_seqlens {} must hold one length for each of {} sequences",
              ToString(tensors[kQueryLengths].shape()), query.shape()[0]);
    }
    if (rotary_) {
      RequireShape(tensors, kSines, "sin_cache", tensors[kCosines].shape());
      if (tensors[kCosines].shape()[1] > query.shape()[3] / 2)
        Invalid("cos_cache {} does not fit heads of size {}", ToString(tensors[kCosines].shape()), query.shape()[3]);
    }
    return step;
  }

  // For the caches that AttentionOp does not append to. Steps of their own rotate and store the new tokens.
  Attended StoreAndAttend(Builder& builder, const std::vector<Wire>& inputs, std::array<Wire, 3> operands,
                          AttentionOptions options) const {
    auto& [query, key, value] = operands;
    const DType dtype = query.dtype();
    const CacheStep step = StepOf(TensorInputs(inputs), query, key, options);
    const CachePlaces places =
        FindPlaces(builder, step, inputs[kLastPositions], inputs[kQueryLengths], std::exchange(options.positions, {}));
    if (rotary_) {
      const Wire positions = builder.Reshape(places.positions, {query.shape()[0], 1, step.queries});
      const Wire cosines = builder.Add("Gather", {std::exchange(options.cosines, {}), positions});
      const Wire sines = builder.Add("Gather", {std::exchange(options.sines, {}), positions});
      query = Rotate(builder, query, cosines, sines, options.op.interleaved);
      if (step.fresh > 0) key = Rotate(builder, key, cosines, sines, options.op.interleaved);
    }
    const Stored keys = Store(builder, key_format_, {key, inputs[kPastKey], inputs[kKeyScale]}, step, places);
    const Stored values = Store(builder, value_format_, {value, inputs[kPastValue], inputs[kValueScale]}, step, places);

    // The scales multiply the queries and the result, which are far fewer numbers than the cache.
    if (quantized()) query = Scaled(builder, builder.Cast(query, DType::kFloat32), keys.scales);
    const auto readable = [&](const Wire& tokens) {
      constexpr int64_t kFewQueries = 8;  // For more, converting the codes costs little beside the products.
      const bool stays = tokens.dtype() == DType::kInt8 && step.queries <= kFewQueries;
      return stays ? tokens : builder.Cast(tokens, query.dtype());
    };
    options.reads_codes = true;
    options.lengths = places.lengths;
    options.op.lengths_less_one = false;
    for (AttentionOptions::Mask& bias : options.masks)
      bias.wire = BiasOfRows(builder, bias.wire, step, places, keys.attended.shape());
    const Attended attended = Attend(builder, query, readable(keys.attended), readable(values.attended), options);
    const auto finished = [&](const Wire& wire) {
      return builder.Cast(step.padded ? WithoutPadding(builder, wire, places) : wire, dtype);
    };
    return {finished(Scaled(builder, attended.output, values.scales)), keys.present, values.present,
            attended.scores ? finished(FitColumns(builder, attended.scores, step.total)) : Wire()};
  }

  // `heads` [batch, query heads, length, size] times the scales of their key heads, if there are any.
  static Wire Scaled(Builder& builder, const Wire& heads, const Wire& scales) {
    if (!scales) return heads;
    const Shape& shape = heads.shape();
    const int64_t groups = scales.shape()[0];
    const Wire grouped = builder.Reshape(heads, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
    const Wire factors = builder.Reshape(scales, {groups, 1, 1, scales.shape()[2]});
    return builder.Reshape(builder.Add("Mul", {grouped, factors}), shape);
  }

  // A first prompt heeds only the first of position_ids, and counts on from there.
  static Wire GivenPositions(Builder& builder, const std::vector<Wire>& inputs, const Shape& tokens,
                             bool first_prompt) {
    TensorInputs(inputs).Typed(kPositionIds, "position_ids", kIndexTypes);
    const Wire given = builder.Cast(inputs[kPositionIds], DType::kInt64);
    if (first_prompt && given.tensor().size() > 0)
      return builder.Reshape(builder.Slice(builder.Reshape(given, {-1}), 0, 0, 1), {1, 1});
    if (given.rank() != 2 || !BroadcastsTo(given.shape(), tokens))
      Invalid("position_ids must have the shape {}, not {}", ToString(tokens), ToString(given.shape()));
    return given.shape() == tokens ? given : builder.Add("Expand", {given, builder.IntList(tokens)});
  }

  static Wire Normalized(Builder& builder, const Wire& heads, const Wire& weights, float epsilon) {
    return weights ? builder.Add("RMSNormalization", {heads, weights}, {{"epsilon", epsilon}}) : heads;
  }

  int64_t query_heads_;
  int64_t key_heads_;
  float query_epsilon_;
  float key_epsilon_;
  bool rotary_;
  bool smooth_;
  bool slides_;
  bool total_is_only_a_bound_ = false;
  CacheFormat key_format_;
  CacheFormat value_format_;
  AttentionOptions options_;
};

}  // namespace

void RegisterGroupQueryAttention(Registry& registry) {
  registry.Add(
      {"GroupQueryAttention", 1, {1, 17}, {1, 4}, kFloatTypes, Parse<GroupQueryAttentionOp>, kMicrosoftDomain});
}

}  // namespace ortlite
