// Attention and RotaryEmbedding.
#include <limits>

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

int64_t WindowSize(const NodeDef& node, std::string_view name) {
  const int64_t size = node.GetInt(name, -1);
  if (size < -1) Invalid("{} must be -1 or more, not {}", name, size);
  return size == -1 ? AttentionOp::kOpen : size;
}

class OnnxAttentionOp final : public CompositeOp {
 public:
  explicit OnnxAttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("q_num_heads", 0)),
        key_heads_(node.GetInt("kv_num_heads", 0)),
        broadcasts_mask_columns_(node.opset < 24) {
    const int64_t stage = node.GetInt("qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3) Invalid("qk_matmul_output_mode must be 0 to 3, not {}", stage);
    if (node.HasOutput(3)) options_.shown = static_cast<ScoreStage>(stage);
    options_.left_window = WindowSize(node, "left_window_size");
    options_.right_window = WindowSize(node, "right_window_size");
    if (node.GetBool("is_causal", false)) options_.right_window = 0;
    // Without one of these, every query sees the first key.
    options_.zeros_without_keys =
        node.HasInput(kMask) || node.HasInput(kLengths) || options_.left_window != AttentionOp::kOpen;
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

    AttentionOptions options = options_;
    if (inputs[kMask]) {
      const bool flags = tensors.Typed(kMask, "attn_mask", kNumericTypes | kBoolType).dtype() == DType::kBool;
      const Wire mask = flags ? inputs[kMask] : builder.Cast(inputs[kMask], query.dtype());
      const double hidden = flags ? 0 : -std::numeric_limits<double>::infinity();
      options.masks.push_back({PadColumns(builder, mask, key.shape()[2], hidden), "attn_mask"});
    }
    if (inputs[kPastKey]) options.offset = inputs[kPastKey].shape()[2];
    if (inputs[kLengths]) {
      tensors.Typed(kLengths, "nonpad_kv_seqlen", {DType::kInt64});
      RequireShape(tensors, kLengths, "nonpad_kv_seqlen", {query.shape()[0]});
      // The queries are the last of each sequence's valid tokens.
      options.offsets = options.lengths = inputs[kLengths];
      options.offset = -query.shape()[2];
    }
    const auto [output, scores] = Attend(builder, query, key, value, options);
    return {inputs[kQuery].rank() == 3 ? MergeHeads(builder, output) : output, key, value, scores};
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };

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
  registry.Add({"Attention", 23, {3, 7}, {1, 4}, kFloatTypes, Parse<OnnxAttentionOp>});
  registry.Add({"RotaryEmbedding", 23, {3, 4}, {1, 1}, kFloatTypes, Parse<RotaryEmbeddingOp>});
}

}  // namespace ortlite
