// DecoderMaskedSelfAttention and DecoderMaskedMultiHeadAttention. They are Attention and MultiHeadAttention for one new
// token, with their inputs in another order.
#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ops/parse_as.h"
#include "ops/registry.h"
#include "ops/transformer/cross_attention.h"

namespace ortlite {
namespace {

// `attributes`, and those of the node that the plain operators have too.
Attributes WithSharedAttributes(const NodeDef& node, Attributes attributes = {}) {
  attributes.emplace_back("num_heads", node.GetInt("num_heads"));
  for (const char* name : {"scale", "mask_filter_value"}) {
    if (node.Has(name)) attributes.emplace_back(name, double{node.GetFloat(name)});
  }
  return attributes;
}

std::vector<Wire> ExpandAs(const OpPointer& op, Builder& builder, const std::vector<Wire>& inputs) {
  return static_cast<const CompositeOp&>(*op).Expand(builder, inputs);
}

// cache_indirection, or nothing if each beam's tokens all lie in its own buffer, as ortlite's searches keep them.
// Attention then needs to gather nothing.
Wire NeededIndirection(const Wire& beam_width, const Wire& indirection) {
  const int64_t beams = beam_width ? TensorInputs(std::vector{beam_width}).Int(0, "beam_width") : 1;
  if (beams == 1) return {};
  if (!indirection) Invalid("beam_width is {}, which needs cache_indirection", beams);
  if (indirection.dtype() != DType::kInt32 || indirection.rank() != 3 || indirection.shape()[1] != beams) {
    Invalid("cache_indirection is {}, but must be int32[batch,{},length] for that beam_width",
            ToString(TypeOf(indirection.tensor())), beams);
  }
  const std::span<const int32_t> sources = indirection.tensor().values<int32_t>();
  const int64_t length = indirection.shape()[2];
  for (int64_t start = 0; start < std::ssize(sources); start += length) {
    if (std::ranges::count(sources.subspan(start, length), start / length % beams) != length) return indirection;
  }
  return {};
}

class MaskedSelfAttentionOp final : public CompositeOp {
 public:
  explicit MaskedSelfAttentionOp(NodeDef& node)
      : shares_buffer_(node.GetBool("past_present_share_buffer", false)),
        attention_(ParseAs(node, kMicrosoftDomain, "Attention",
                           WithSharedAttributes(node, {{"unidirectional", 1},
                                                       {"do_rotary", node.GetInt("do_rotary", 0)},
                                                       {"past_present_share_buffer", shares_buffer_ ? 1 : 0}}),
                           {kData, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength})) {}

  bool ReadsValue(int input) const override { return input >= kPastLength && shares_buffer_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> plain(inputs.begin(), inputs.begin() + kBeamWidth);
    if (shares_buffer_) plain.push_back(NeededIndirection(inputs[kBeamWidth], inputs[kIndirection]));
    return ExpandAs(attention_, builder, plain);
  }

 private:
  enum Input : uint8_t { kData, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength, kBeamWidth, kIndirection };

  bool shares_buffer_;
  OpPointer attention_;
};

class MaskedMultiHeadAttentionOp final : public CompositeOp, public CrossAttention {
 public:
  explicit MaskedMultiHeadAttentionOp(NodeDef& node)
      : shares_buffers_(node.GetBool("past_present_share_buffer", false) && node.HasInput(kPastKey)),
        attention_(ParseAs(node, kMicrosoftDomain, "MultiHeadAttention", WithSharedAttributes(node),
                           {kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue})),
        heads_(node.GetInt("num_heads")) {
    node.Ignore({"output_qk"});  // The output is there if it is named.
    if (shares_buffers_ && !node.HasInput(kPastLength)) Invalid("past_present_share_buffer needs past_sequence_length");
  }

  bool ReadsValue(int input) const override { return shares_buffers_ && input >= kPastLength && input <= kIndirection; }

  OpPointer WithSharedKeys() const override {
    const auto sharing = std::make_shared<MaskedMultiHeadAttentionOp>(*this);
    sharing->attention_ = dynamic_cast<const CrossAttention&>(*attention_).WithSharedKeys();
    return sharing->attention_ != nullptr ? sharing : nullptr;
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> plain = {inputs[kQuery], inputs[kKey],       inputs[kValue],   inputs[kBias],
                               inputs[kMask],  inputs[kScoreBias], inputs[kPastKey], inputs[kPastValue]};
    plain.push_back(shares_buffers_ ? inputs[kPastLength] : Wire());
    plain.push_back(shares_buffers_ ? NeededIndirection(inputs[kBeamWidth], inputs[kIndirection]) : Wire());
    if (!inputs[kKey] && !inputs[kValue]) {
      // The query then holds all three, one after the other.
      const Shape& shape = TensorInputs(inputs).Ranked(kQuery, "query", 3).shape();
      if (shape[2] % 3 != 0 || shape[2] / 3 % heads_ != 0)
        Invalid("without key and value, query must hold 3 * {} heads, but has the shape {}", heads_, ToString(shape));
      for (const int part : {kQuery, kKey, kValue})
        plain[part] = builder.Slice(inputs[kQuery], 2, part * (shape[2] / 3), (part + 1) * (shape[2] / 3));
    }
    return ExpandAs(attention_, builder, plain);
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kBeamWidth,
    kIndirection,
    kBias,
  };

  bool shares_buffers_;
  OpPointer attention_;
  int64_t heads_;
};

}  // namespace

void RegisterMaskedAttention(Registry& registry) {
  registry.Add(
      {"DecoderMaskedSelfAttention", 1, {3, 9}, {1, 2}, kFloatTypes, Parse<MaskedSelfAttentionOp>, kMicrosoftDomain});
  registry.Add({"DecoderMaskedMultiHeadAttention",
                1,
                {1, 11},
                {1, 4},
                kFloatTypes,
                Parse<MaskedMultiHeadAttentionOp>,
                kMicrosoftDomain});
}

}  // namespace ortlite
