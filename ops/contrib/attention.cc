// Attention, QAttention and MultiHeadAttention of com.microsoft.
#include <array>
#include <cmath>
#include <memory>

#include "ops/contrib/formulas.h"
#include "ops/contrib/projections.h"
#include "ops/quantization/integer_sums.h"
#include "ops/quantization/parts.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/cross_attention.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// Which keys a padding mask keeps, in a shape that broadcasts to the scores.
Wire KeptKeys(Builder& builder, const Wire& mask, int64_t batch, int64_t queries, int64_t key_count) {
  const Shape& shape = mask.shape();
  if (!kIndexTypes.Has(mask.dtype())) Invalid("the mask must hold integers, not {}", Name(mask.dtype()));
  if (mask.rank() == 4) {
    // It has a row and a column for each position that the model can reach.
    const Wire rows = builder.Slice(mask, 2, key_count - queries, key_count);
    return WithNumber(builder, "Greater", builder.Slice(rows, 3, 0, key_count), 0);
  }
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Wire flags = builder.Reshape(mask, {shape[0], 1, mask.rank() == 3 ? shape[1] : 1, shape.back()});
    return builder.Add("Greater", {flags, builder.Scalar(mask.dtype(), 0)});
  }
  if (mask.rank() != 1 || (shape[0] != batch && shape[0] != 2 * batch && shape[0] != 3 * batch + 2)) {
    Unsupported("a mask of the shape {} is not supported for a batch of {}", ToString(shape), batch);
  }
  // Where each sequence ends and then, perhaps, where each starts. The longest form goes on with offsets that only
  // repeat the sizes of the operands.
  const Wire bounds = builder.Reshape(builder.Cast(mask, DType::kInt64), {shape[0], 1, 1, 1});
  const Wire keys = Positions(builder, {key_count});
  Wire before_end = builder.Add("Less", {keys, builder.Slice(bounds, 0, 0, batch)});
  if (shape[0] != 2 * batch) return before_end;
  return builder.Add("And",
                     {before_end, builder.Add("GreaterOrEqual", {keys, builder.Slice(bounds, 0, batch, 2 * batch)})});
}

struct Operands {
  Wire query;
  Wire key;
  Wire value;
  Wire past_key;
  Wire past_value;
  bool ends_with_queries = false;  // Whether the keys hold the past already, and then one for each query.
  bool is_appended = false;        // Whether the past is a buffer to which the key and value have been written.
};

// What Attention and MultiHeadAttention share.
class PaddedAttentionOp : public CompositeOp {
 protected:
  explicit PaddedAttentionOp(const NodeDef& node)
      : heads_(node.GetInt("num_heads")),
        scale_(node.GetFloat("scale", 0)),
        padding_bias_(node.GetFloat("mask_filter_value", -10000)),
        causal_(node.GetBool("unidirectional", false)),
        shows_scores_(node.HasOutput(3)) {
    if (heads_ <= 0) Invalid("num_heads must be positive, not {}", heads_);
  }

  int64_t heads() const { return heads_; }
  void ShareKeys() { shares_keys_ = true; }

  Attended AttendMasked(Builder& builder, const Operands& operands, const Wire& padding, const Wire& bias) const {
    const DType dtype = operands.query.dtype();
    AttentionOptions options;
    const int64_t past = options.SetPast(operands.past_key, operands.past_value, operands.key, operands.value);
    // Padding is no bound: it only lowers a score, by an amount that the model chooses.
    if (padding) {
      const Wire kept = KeptKeys(builder, padding, operands.query.shape()[0], operands.query.shape()[2],
                                 CheckedAdd(past, operands.key.shape()[2]));
      options.masks.push_back(
          {builder.Add("Where", {kept, builder.Scalar(dtype, 0), builder.Scalar(dtype, padding_bias_)}), "the mask"});
    }
    if (bias) options.masks.push_back(BiasMask(bias, "attention_bias"));
    // A lone query is the newest token, however the keys arrived.
    if (causal_ && operands.query.shape()[2] > 1) options.op.right_window = 0;
    if (operands.ends_with_queries) options.op.alignment = AttentionOp::Alignment::kLastValid;
    if (scale_ != 0) options.scale = scale_;
    if (shows_scores_) options.shown = ScoreStage::kMasked;
    return (shares_keys_ ? AttendToSharedKeys : Attend)(builder, operands.query, operands.key, operands.value, options);
  }

  // The past and the present are buffers of one capacity, of which `filled` places hold tokens.
  Attended AttendInBuffers(Builder& builder, Operands operands, int64_t filled, const Wire& padding, const Wire& bias,
                           const Wire& sources = {}) const {
    const int64_t capacity =
        AttentionOptions().SetPast(operands.past_key, operands.past_value, operands.key, operands.value);
    const int64_t fresh = operands.key.shape()[2];
    if (filled < 0 || filled > capacity - fresh)
      Invalid("past_sequence_length is {}, which leaves no room for {} new keys in {}", filled, fresh, capacity);
    const Wire starts = builder.IntList(Ints(operands.key.shape()[0], filled));
    const auto appended = [&](const Wire& buffer, const Wire& tokens) {
      return operands.is_appended ? buffer : builder.Add("TensorScatter", {buffer, tokens, starts});
    };
    const Wire keys = appended(operands.past_key, operands.key);
    const Wire values = appended(operands.past_value, operands.value);
    if (!sources && fresh == operands.query.shape()[2]) {
      operands = {.query = operands.query,
                  .key = builder.Slice(keys, 2, 0, filled + fresh),
                  .value = builder.Slice(values, 2, 0, filled + fresh),
                  .ends_with_queries = true};
    } else {
      operands.past_key = OfBeams(builder, builder.Slice(keys, 2, 0, filled), sources);
      operands.past_value = OfBeams(builder, builder.Slice(values, 2, 0, filled), sources);
    }
    // Masks may be as long as the buffers.
    const auto cut = [&](const Wire& mask) {
      return mask && mask.rank() > 1 ? builder.Slice(mask, -1, 0, filled + fresh) : mask;
    };
    const Attended attended = AttendMasked(builder, operands, cut(padding), cut(bias));
    return {attended.output, keys, values, attended.scores};
  }

 private:
  // In a beam search, `sources` [batch, beams, capacity] says which beam's buffer holds each token of each beam.
  static Wire OfBeams(Builder& builder, const Wire& past, const Wire& sources) {
    if (!sources) return past;
    const Shape& shape = past.shape();
    const Shape& beams = sources.shape();
    if (sources.dtype() != DType::kInt32 || sources.rank() != 3 || ElementCount(beams, 0, 2) != shape[0] ||
        beams[2] < shape[2]) {
      Invalid("cache_indirection is {}, but must be int32[batch,beams,{} or more] for {} beams in all",
              ToString(TypeOf(sources.tensor())), shape[2], shape[0]);
    }
    const Shape by_beam = {beams[0], beams[1], shape[1], shape[2], shape[3]};
    const Wire used = builder.Reshape(builder.Slice(sources, 2, 0, shape[2]), {beams[0], beams[1], 1, shape[2], 1});
    const Wire indices = builder.Add("Expand", {StrictIndices(builder, used, beams[1]), builder.IntList(by_beam)});
    return builder.Reshape(builder.Add("GatherElements", {builder.Reshape(past, by_beam), indices}, {{"axis", 1}}),
                           shape);
  }

  int64_t heads_;
  float scale_;
  float padding_bias_;
  bool causal_;
  bool shows_scores_;
  bool shares_keys_ = false;
};

// Self-attention with its input projection. The past and the present stack the keys on the values.
class ProjectedAttentionOp final : public PaddedAttentionOp {
 public:
  // The last comes only from DecoderMaskedSelfAttention.
  enum Input : uint8_t { kData, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength, kIndirection };

  explicit ProjectedAttentionOp(NodeDef& node)
      : PaddedAttentionOp(node),
        projections_(node),
        rotary_(node.GetBool("do_rotary", false)),
        rotated_size_(node.GetInt("rotary_embedding_dim", 0)),
        shares_buffer_(node.GetBool("past_present_share_buffer", false)),
        wants_present_(node.HasOutput(1)) {}

  bool ReadsValue(int input) const override { return input == kPastLength && shares_buffer_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    projections_.Validate(TensorInputs(inputs), 3);
    return AfterProduct(builder, builder.Add("MatMul", {inputs[kData], inputs[kWeights]}), inputs);
  }

  const Projections& projections() const { return projections_; }

  // All that follows the product of the data and the weights.
  std::vector<Wire> AfterProduct(Builder& builder, const Wire& product, const std::vector<Wire>& inputs) const {
    const Inputs tensors = TensorInputs(inputs);
    const auto [query, key, value] = projections_.Split(builder, Plus(builder, product, inputs[kBias]), heads());
    Operands operands = {query, key, value};
    const bool in_buffers = shares_buffer_ && inputs[kPast];
    int64_t filled = 0;
    if (inputs[kPast]) {
      const Shape half(tensors.Ranked(kPast, "past", 5).shape().begin() + 1, tensors[kPast].shape().end());
      RequireShape(tensors, kPast, "past", {2, half[0], half[1], half[2], half[3]});
      filled = in_buffers ? tensors.Int(kPastLength, "past_sequence_length") : half[2];
    }
    if (rotary_) RotateFrom(builder, operands, filled);
    if (in_buffers) return InStackedBuffer(builder, operands, filled, inputs);
    if (inputs[kPast]) SetPast(builder, inputs[kPast], operands);
    const Attended attended = AttendMasked(builder, operands, inputs[kMask], inputs[kScoreBias]);
    const Wire output = MergeHeads(builder, attended.output);
    // Keys and values of different sizes cannot be stacked.
    if (!wants_present_) return {output, output};
    return {output, Stacked(builder, attended.present_key, attended.present_value)};
  }

 private:
  static Wire Stacked(Builder& builder, const Wire& keys, const Wire& values) {
    const auto lift = [&](const Wire& wire) { return builder.Add("Unsqueeze", {wire, builder.IntList({0})}); };
    return builder.Add("Concat", {lift(keys), lift(values)}, {{"axis", 0}});
  }

  static void SetPast(Builder& builder, const Wire& stacked, Operands& operands) {
    const Shape half(stacked.shape().begin() + 1, stacked.shape().end());
    operands.past_key = builder.Reshape(builder.Slice(stacked, 0, 0, 1), half);
    operands.past_value = builder.Reshape(builder.Slice(stacked, 0, 1, 2), half);
  }

  // One step writes both halves and nothing else reads the past, so the present can be written over it.
  std::vector<Wire> InStackedBuffer(Builder& builder, Operands operands, int64_t filled,
                                    const std::vector<Wire>& inputs) const {
    const Wire present = builder.Add("TensorScatter", {inputs[kPast], Stacked(builder, operands.key, operands.value),
                                                       builder.IntList({filled, filled})});
    SetPast(builder, present, operands);
    operands.is_appended = true;
    const Wire sources = inputs.size() > kIndirection ? inputs[kIndirection] : Wire();
    const Attended attended = AttendInBuffers(builder, operands, filled, inputs[kMask], inputs[kScoreBias], sources);
    return {MergeHeads(builder, attended.output), present};
  }

  // As GPT-NeoX does: pair i of R turns by position / 10000^(i / R).
  void RotateFrom(Builder& builder, Operands& operands, int64_t first) const {
    const int64_t head_size = LastSize(operands.query);
    const int64_t size = rotated_size_ != 0 ? rotated_size_ : head_size;
    if (size < 0 || size % 2 != 0 || size > head_size)
      Invalid("{} elements of a head of {} cannot be rotated in pairs", size, head_size);
    Tensor rates(DType::kFloat64, {size / 2});
    for (int64_t pair = 0; pair < rates.size(); ++pair)
      rates.values<double>()[pair] = std::pow(10000, -static_cast<double>(2 * pair) / static_cast<double>(size));
    const Wire positions = builder.Cast(Positions(builder, {operands.query.shape()[2], 1}, first), DType::kFloat64);
    const Wire angles = builder.Add("Mul", {positions, builder.Constant(rates)});
    const Wire cosines = builder.Cast(builder.Add("Cos", {angles}), operands.query.dtype());
    const Wire sines = builder.Cast(builder.Add("Sin", {angles}), operands.query.dtype());
    operands.query = Rotate(builder, operands.query, cosines, sines, false);
    if (LastSize(operands.key) == head_size) operands.key = Rotate(builder, operands.key, cosines, sines, false);
  }

  Projections projections_;
  bool rotary_;
  int64_t rotated_size_;
  bool shares_buffer_;
  bool wants_present_;
};

// The same with a projection of bytes.
class QuantizedAttentionOp final : public IntegerMatMulOp {
 public:
  explicit QuantizedAttentionOp(NodeDef& node) : attention_(Checked(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    attention_.projections().Validate(tensors, 3);
    const DType dtype = tensors.Typed(kBias, "bias", kFloatTypes).dtype();
    if (tensors[kWeightScale].size() != 1) RequireShape(tensors, kWeightScale, "weight_scale", inputs[kBias].shape());
    const Wire data_zero = PerTensor(builder, inputs[kDataZero], "input_zero_point");
    const Wire sums = builder.Add("MatMulInteger", {inputs[kData], inputs[kWeights], data_zero, inputs[kWeightZero]});
    const Wire data_scale = Widened(builder, PerTensor(builder, inputs[kDataScale], "input_scale"));
    const Wire scale = builder.Add("Mul", {data_scale, builder.Reshape(Widened(builder, inputs[kWeightScale]), {-1})});
    const Wire product = builder.Cast(builder.Add("Mul", {builder.Cast(sums, DType::kFloat32), scale}), dtype);
    return attention_.AfterProduct(builder, product, {{}, {}, inputs[kBias], inputs[kMask], inputs[kPast], {}, {}});
  }

 private:
  enum Input : uint8_t { kData, kWeights, kBias, kDataScale, kWeightScale, kMask, kDataZero, kWeightZero, kPast };

  static NodeDef& Checked(NodeDef& node) {
    RefuseAttributes(node, {"qkv_hidden_sizes", "rotary_embedding_dim"});
    RefuseFlag(node, "past_present_share_buffer");  // No input could say how much of the buffer is filled.
    return node;
  }

  ProjectedAttentionOp attention_;
};

class MultiHeadAttentionOp final : public PaddedAttentionOp, public CrossAttention {
 public:
  explicit MultiHeadAttentionOp(NodeDef& node)
      : PaddedAttentionOp(node), has_cache_(node.HasInput(kPastKey) || node.HasOutput(1) || node.HasOutput(2)) {
    if (node.HasInput(kPastKey) != node.HasInput(kPastValue)) Invalid("past_key and past_value must come together");
    if (node.HasInput(kPastKey) && node.HasInput(kCacheIndirection) && !node.HasInput(kPastLength))
      Invalid("cache_indirection needs past_sequence_length");
  }

  OpPointer WithSharedKeys() const override {
    if (has_cache_) return nullptr;
    const auto sharing = std::make_shared<MultiHeadAttentionOp>(*this);
    sharing->ShareKeys();
    return sharing;
  }

  bool ReadsValue(int input) const override { return input == kPastLength; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).RequireSameType(kQuery, kMask);
    Operands operands = ToHeads(builder, Unpack(builder, inputs), inputs);
    operands.past_key = inputs[kPastKey];
    operands.past_value = inputs[kPastValue];
    const auto [output, key, value, scores] =
        inputs[kPastKey] && inputs[kPastLength]
            ? AttendInBuffers(builder, operands, TensorInputs(inputs).Int(kPastLength, "past_sequence_length"),
                              inputs[kMask], inputs[kScoreBias], inputs[kCacheIndirection])
            : AttendMasked(builder, operands, inputs[kMask], inputs[kScoreBias]);
    return {MergeHeads(builder, output), key, value, scores};
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kCacheIndirection
  };

  // The last operand that is present also holds the absent ones, as [batch, length, heads, operands, head size].
  std::array<Wire, 3> Unpack(Builder& builder, const std::vector<Wire>& inputs) const {
    std::array<Wire, 3> operands = {inputs[kQuery], inputs[kKey], inputs[kValue]};
    if (operands[kValue]) {
      if (!operands[kKey]) Invalid("value is given without key");
      return operands;
    }
    const int first = inputs[kKey] ? kKey : kQuery;
    const Wire& packed = inputs[first];
    const Shape& shape = packed.shape();
    if (packed.rank() != 5 || shape[2] != heads() || shape[3] != 3 - first) {
      Invalid("without value, {} must have the shape [batch,length,{},{},size], not {}",
              first == kKey ? "key" : "query", heads(), 3 - first, ToString(shape));
    }
    for (int i = first; i < 3; ++i) {
      operands[i] = builder.Reshape(builder.Slice(packed, 3, i - first, i - first + 1),
                                    {shape[0], shape[1], CheckedMultiply(shape[2], shape[4])});
    }
    return operands;
  }

  // Keys and values that come as heads are an earlier call's present, and so hold their bias already.
  Operands ToHeads(Builder& builder, std::array<Wire, 3> operands, const std::vector<Wire>& inputs) const {
    constexpr std::array<std::string_view, 3> kNames = {"query", "key", "value"};
    std::array<bool, 3> cached = {};
    std::array<int64_t, 4> starts = {};
    for (int i = 0; i < 3; ++i) {
      cached[i] = i != kQuery && operands[i].rank() == 4 && operands[i].shape()[1] == heads();
      if (!cached[i] && operands[i].rank() != 3) {
        Invalid("{} cannot have the shape {} with {} heads", kNames[i], ToString(operands[i].shape()), heads());
      }
      starts[i + 1] = CheckedAdd(starts[i], CheckedMultiply(operands[i].shape().back(), cached[i] ? heads() : 1));
    }
    RequireShape(TensorInputs(inputs), kBias, "bias", {starts[3]});
    for (int i = 0; i < 3; ++i) {
      if (cached[i]) continue;
      if (inputs[kBias])
        operands[i] = builder.Add("Add", {operands[i], builder.Slice(inputs[kBias], 0, starts[i], starts[i + 1])});
      operands[i] = SplitHeads(builder, operands[i], heads(), kNames[i]);
    }
    return {operands[kQuery], operands[kKey], operands[kValue]};
  }

  bool has_cache_;
};

}  // namespace

void RegisterFusedAttention(Registry& registry) {
  registry.Add({"Attention", 1, {2, 7}, {1, 2}, kFloatTypes, Parse<ProjectedAttentionOp>, kMicrosoftDomain});
  registry.Add({"MultiHeadAttention", 1, {1, 10}, {1, 4}, kFloatTypes, Parse<MultiHeadAttentionOp>, kMicrosoftDomain});
  registry.Add({"QAttention", 1, {5, 9}, {1, 2}, kInt8Types, Parse<QuantizedAttentionOp>, kMicrosoftDomain});
}

}  // namespace ortlite
