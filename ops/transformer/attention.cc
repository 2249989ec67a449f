// Attention and RotaryEmbedding.
#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// An input that is either packed, with `heads` given, or an array of heads already.
Wire AsHeads(Builder& builder, const Wire& input, int64_t heads, std::string_view what, std::string_view attribute) {
  if (input.rank() == 3) {
    if (heads == 0)
      Invalid("{} has the shape {}, which needs the attribute {}", what, ToString(input.shape()), attribute);
    return SplitHeads(builder, input, heads, what);
  }
  if (input.rank() != 4) Invalid("{} must have 3 or 4 axes, but has the shape {}", what, ToString(input.shape()));
  if (heads != 0 && heads != input.shape()[1]) {
    Invalid("{} is {}, but {} has the shape {}", attribute, heads, what, ToString(input.shape()));
  }
  return input;
}

// Nothing where that side is open. No sequence is as long as the limit, which keeps sums of positions in range.
std::optional<int64_t> WindowSize(const NodeDef& node, std::string_view name) {
  const int64_t size = node.GetInt(name, -1);
  if (size < -1) Invalid("{} must be -1 or more, not {}", name, size);
  return size == -1 ? std::nullopt : std::optional(std::min(size, int64_t{1} << 61));
}

class AttentionOp final : public CompositeOp {
 public:
  explicit AttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("q_num_heads", 0)),
        key_heads_(node.GetInt("kv_num_heads", 0)),
        shown_stage_(node.GetInt("qk_matmul_output_mode", 0)),
        left_window_(WindowSize(node, "left_window_size")),
        right_window_(WindowSize(node, "right_window_size")),
        causal_(node.GetBool("is_causal", false)),
        broadcasts_mask_columns_(node.opset < 24) {
    if (shown_stage_ < 0 || shown_stage_ > 3) Invalid("qk_matmul_output_mode must be 0 to 3, not {}", shown_stage_);
    if (node.Has("scale")) options_.scale = node.GetFloat("scale");
    options_.softcap = node.GetFloat("softcap", 0);
    if (node.Has("softmax_precision")) {
      options_.softmax_dtype = node.GetDType("softmax_precision");
      if (!kFloatTypes.Has(options_.softmax_dtype)) {
        Invalid("softmax_precision must name a float type, not {}", Name(options_.softmax_dtype));
      }
    }
    if (node.HasInput(kPastKey) != node.HasInput(kPastValue)) Invalid("past_key and past_value must come together");
    if (node.HasInput(kPastKey) && node.HasInput(kLengths)) Invalid("nonpad_kv_seqlen cannot be used with past_key");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.Typed(kValue, "V", kFloatTypes);
    const Wire query = AsHeads(builder, inputs[kQuery], query_heads_, "Q", "q_num_heads");
    const Wire key = AppendToPast(builder, inputs[kPastKey],
                                  AsHeads(builder, inputs[kKey], key_heads_, "K", "kv_num_heads"), "past_key");
    const Wire value = AppendToPast(builder, inputs[kPastValue],
                                    AsHeads(builder, inputs[kValue], key_heads_, "V", "kv_num_heads"), "past_value");

    AttentionMask mask(builder, query, key);
    const int64_t keys = key.shape()[2];
    if (inputs[kMask]) {
      if (tensors.Typed(kMask, "attn_mask", kNumericTypes | kBoolType).dtype() == DType::kBool) {
        mask.Allow(PadColumns(builder, inputs[kMask], keys, 0), "attn_mask");
      } else {
        const Wire bias = builder.Cast(inputs[kMask], query.dtype());
        mask.AddBias(PadColumns(builder, bias, keys, -std::numeric_limits<double>::infinity()), "attn_mask");
      }
    }
    Wire lengths;
    if (inputs[kLengths]) {
      tensors.Typed(kLengths, "nonpad_kv_seqlen", {DType::kInt64});
      RequireShape(tensors, kLengths, "nonpad_kv_seqlen", {query.shape()[0]});
      lengths = builder.Reshape(inputs[kLengths], {query.shape()[0], 1, 1, 1});
      if (!causal_) mask.Allow(builder.Add("Less", {Positions(builder, {keys}), lengths}), "nonpad_kv_seqlen");
    }
    AllowWindow(builder, mask, inputs[kPastKey] ? inputs[kPastKey].shape()[2] : 0, lengths);

    AttentionOptions options = options_;
    options.mask = mask.Additive();
    options.zero_masked_rows = inputs[kMask] || lengths || left_window_;
    const AttentionStages stages = Attend(builder, query, key, value, options);
    const std::array shown = {stages.scaled, stages.capped, stages.masked, stages.probabilities};
    return {inputs[kQuery].rank() == 3 ? MergeHeads(builder, stages.output) : stages.output, key, value,
            shown[shown_stage_]};
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };

  // The queries come behind `past` keys, or with `lengths` they are the last of each sequence's valid tokens.
  void AllowWindow(Builder& builder, AttentionMask& mask, int64_t past, const Wire& lengths) const {
    const int64_t queries = mask.scores_shape()[2];
    const auto allow = [&](std::string_view comparison, int64_t shift) {
      Wire bound = Positions(builder, {queries, 1}, (lengths ? -queries : past) + shift);
      if (lengths) bound = builder.Add("Add", {lengths, bound});
      mask.Allow(builder.Add(comparison, {Positions(builder, {mask.scores_shape()[3]}), bound}), "the window");
    };
    if (left_window_) allow("GreaterOrEqual", -*left_window_);
    const std::optional<int64_t> right = causal_ ? 0 : right_window_;
    if (right && lengths) allow("LessOrEqual", *right);
    if (right && !lengths) mask.AllowCausal(past + *right);
  }

  // Keys beyond a short mask are hidden.
  Wire PadColumns(Builder& builder, const Wire& mask, int64_t keys, double hidden) const {
    if (mask.rank() == 0) return mask;
    const int64_t columns = mask.shape().back();
    if (columns >= keys || (columns == 1 && broadcasts_mask_columns_)) return mask;
    return builder.Add("Pad", {mask, builder.IntList({0, keys - columns}), builder.Scalar(mask.dtype(), hidden),
                               builder.IntList({-1})});
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t shown_stage_;
  std::optional<int64_t> left_window_;
  std::optional<int64_t> right_window_;
  bool causal_;
  bool broadcasts_mask_columns_;
  AttentionOptions options_;
};

class RotaryEmbeddingOp final : public CompositeOp {
 public:
  explicit RotaryEmbeddingOp(NodeDef& node)
      : heads_(node.GetInt("num_heads", 0)),
        rotated_size_(node.GetInt("rotary_embedding_dim", 0)),
        interleaved_(node.GetBool("interleaved", false)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).RequireSameType(0, 3);
    const bool packed = inputs[0].rank() == 3;
    const Wire heads = AsHeads(builder, inputs[0], packed ? heads_ : 0, "X", "num_heads");
    const Wire& cosines = inputs[1];
    const int64_t size = rotated_size_ != 0 ? rotated_size_ : heads.shape()[3];
    if (size % 2 != 0 || cosines.rank() == 0 || cosines.shape().back() != size / 2) {
      Invalid("cos_cache {} must hold one angle for each two of the {} rotated elements", ToString(cosines.shape()),
              size);
    }
    const Wire rotated = inputs[3] ? RotateAt(builder, heads, cosines, inputs[2], inputs[3], interleaved_)
                                   : Rotate(builder, heads, cosines, inputs[2], interleaved_);
    return {packed ? MergeHeads(builder, rotated) : rotated};
  }

 private:
  int64_t heads_;
  int64_t rotated_size_;
  bool interleaved_;
};

}  // namespace

void RegisterAttention(Registry& registry) {
  registry.Add({"Attention", 23, {3, 7}, {1, 4}, kFloatTypes, Parse<AttentionOp>});
  registry.Add({"RotaryEmbedding", 23, {3, 4}, {1, 1}, kFloatTypes, Parse<RotaryEmbeddingOp>});
}

}  // namespace ortlite
