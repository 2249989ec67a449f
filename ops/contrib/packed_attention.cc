// The packing mode of onnxruntime's optimizer, in which the layers of an encoder see a ragged batch. Attention pads
// the sequences again, and bounds each by its length.
#include <algorithm>
#include <array>
#include <limits>

#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/contrib/formulas.h"
#include "ops/contrib/projections.h"
#include "ops/contrib/ragged.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// Inputs: a batch that is padded on the right, and its lengths.
// Outputs: the tokens, the token offsets, the starts, the largest length.
class RemovePaddingOp final : public DynamicOp {
 public:
  std::vector<Value> Evaluate(std::vector<Value>& values, DynamicContext& /*context*/) const override {
    const Inputs inputs = TensorInputs(values);
    const Tensor& padded = inputs.Ranked(0, "input", 3);
    const auto [batch, length, width] = std::array{padded.shape()[0], padded.shape()[1], padded.shape()[2]};
    RequireShape(inputs, 1, "sequence_token_count", {batch});
    if (CheckedMultiply(batch, length) > std::numeric_limits<int32_t>::max())
      Unsupported("the input {} has too many tokens for offsets of 32 bits", ToString(padded.shape()));
    const Ints counts = inputs.Ints(1, "sequence_token_count");
    Ints starts = {0};
    for (const int64_t count : counts) {
      if (count < 0 || count > length) Invalid("sequence_token_count holds {}, but the length is {}", count, length);
      starts.push_back(starts.back() + count);
    }

    Tensor tokens = UninitializedTensor(padded.dtype(), {starts.back(), width});
    Tensor offsets(DType::kInt32, {batch, length});
    const std::span<int32_t> places = offsets.values<int32_t>();
    int64_t padding = starts.back();
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      if (tokens.size() > 0)
        CopyElements(padded, sequence * length * width, tokens, starts[sequence] * width, counts[sequence] * width);
      for (int64_t token = 0; token < length; ++token)
        places[token < counts[sequence] ? starts[sequence] + token : padding++] =
            static_cast<int32_t>(sequence * length + token);
    }
    Tensor narrow_starts(DType::kInt32, {batch + 1});
    Narrow(starts, narrow_starts);
    const auto longest = static_cast<int32_t>(batch == 0 ? 0 : std::ranges::max(counts));
    return {tokens, offsets, narrow_starts, Tensor::From<int32_t>({1}, {longest})};
  }
};

class RestorePaddingOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {RestorePadding(builder, inputs[0], inputs[1])};
  }
};

// The last three inputs of both kinds are the token offsets, the starts, and the optional bias of the scores.
class PackedAttentionBase : public CompositeOp {
 protected:
  explicit PackedAttentionBase(const NodeDef& node)
      : heads_(node.GetInt("num_heads")), scale_(node.GetFloat("scale", 0)) {
    if (heads_ <= 0) Invalid("num_heads must be positive, not {}", heads_);
  }

  int64_t heads() const { return heads_; }

  static Wire Padded(Builder& builder, const Wire& tokens, const std::vector<Wire>& inputs) {
    return RestorePadding(builder, tokens, inputs.end()[-3]);
  }

  Wire AttendPacked(Builder& builder, const std::array<Wire, 3>& operands, const std::vector<Wire>& inputs) const {
    const Wire& starts = inputs.end()[-2];
    const int64_t batch = operands[0].shape()[0];
    if (SequenceCount(TensorInputs({starts}), 0, "cumulative_sequence_length") != batch)
      Invalid("cumulative_sequence_length {} does not fit a batch of {}", ToString(starts.shape()), batch);
    AttentionOptions options;
    options.lengths = builder.Add("Sub", {builder.Slice(starts, 0, 1, batch + 1), builder.Slice(starts, 0, 0, batch)});
    options.op.without_keys = AttentionOp::WithoutKeys::kZeros;
    if (inputs.back()) options.masks.push_back(BiasMask(inputs.back(), "attention_bias"));
    if (scale_ != 0) options.scale = scale_;
    const Wire padded = MergeHeads(builder, Attend(builder, operands[0], operands[1], operands[2], options).output);
    return RemovePadding(builder, padded, inputs.end()[-3], inputs[0].shape()[0]);
  }

 private:
  int64_t heads_;
  float scale_;
};

// Its first inputs are the data, the weights and the bias.
class PackedAttentionOp final : public PackedAttentionBase {
 public:
  explicit PackedAttentionOp(NodeDef& node) : PackedAttentionBase(node), projections_(node) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    projections_.Validate(TensorInputs(inputs), 2);
    const Wire projected = Plus(builder, builder.Add("MatMul", {inputs[0], inputs[1]}), inputs[2]);
    return {AttendPacked(builder, projections_.Split(builder, Padded(builder, projected, inputs), heads()), inputs)};
  }

 private:
  Projections projections_;
};

// Its first inputs are the query, the key, the value and their bias. A query [tokens, heads, 3, size] holds all three.
class PackedMultiHeadAttentionOp final : public PackedAttentionBase {
 public:
  explicit PackedMultiHeadAttentionOp(NodeDef& node) : PackedAttentionBase(node) {
    node.Ignore({"mask_filter_value"});  // There is no mask.
    if (node.HasInput(1) != node.HasInput(2)) Invalid("key and value must come together");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    std::array<Wire, 3> operands = {inputs[0], inputs[1], inputs[2]};
    if (!inputs[1]) {
      const Shape& shape = tensors.Ranked(0, "without key and value, query", 4).shape();
      RequireShape(tensors, 0, "the packed query", {shape[0], heads(), 3, shape[3]});
      for (int i = 0; i < 3; ++i)
        operands[i] = builder.Reshape(builder.Slice(inputs[0], 2, i, i + 1), {shape[0], heads() * shape[3]});
    }
    const int64_t columns = CheckedAdd(CheckedAdd(LastSize(operands[0]), LastSize(operands[1])), LastSize(operands[2]));
    RequireShape(tensors, 3, "bias", {columns});
    int64_t column = 0;
    for (Wire& operand : operands) {
      const int64_t width = LastSize(operand);
      RequireShape(TensorInputs({operand}), 0, "each of query, key and value", {inputs[0].shape()[0], width});
      if (inputs[3]) operand = Plus(builder, operand, builder.Slice(inputs[3], 0, column, column + width));
      operand = SplitHeads(builder, Padded(builder, operand, inputs), heads(), "each of query, key and value");
      column += width;
    }
    return {AttendPacked(builder, operands, inputs)};
  }
};

}  // namespace

void RegisterPackedAttention(Registry& registry) {
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"PackedAttention", 1, {2, 6}, {}, kFloatTypes, Parse<PackedAttentionOp>, kDomain});
  registry.Add({"PackedMultiHeadAttention", 1, {1, 7}, {}, kFloatTypes, Parse<PackedMultiHeadAttentionOp>, kDomain});
  registry.Add({"RemovePadding", 1, {2, 2}, {4, 4}, kFloatTypes, Parse<RemovePaddingOp>, kDomain});
  registry.Add({"RestorePadding", 1, {2, 2}, {}, kFloatTypes, Parse<RestorePaddingOp>, kDomain});
}

}  // namespace ortlite
