// How attention learns of its tokens' positions: by rotating them, or from a bias for each distance.
#include <algorithm>
#include <cmath>

#include "ops/contrib/formulas.h"
#include "ops/contrib/ragged.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// What RotaryEmbedding and MRotaryEmbedding share. Inputs: data, positions, and the tables of cosines and sines.
class MicrosoftRotaryOp : public CompositeOp {
 protected:
  explicit MicrosoftRotaryOp(const NodeDef& node)
      : heads_(node.GetInt("num_heads", 0)),
        rotated_size_(node.GetInt("rotary_embedding_dim", 0)),
        interleaved_(node.GetBool("interleaved", false)) {
    node.Ignore({"is_packed_batching"});  // It allows more tokens than the caches have rows, as we always do.
  }

  // Returns the number of pairs that a head has.
  static int64_t Validate(const Inputs& inputs) {
    if (inputs[0].rank() != 4) inputs.Ranked(0, "input", 3);
    inputs.Typed(1, "position_ids", {DType::kInt64});
    return inputs.Ranked(2, "cos_cache", 2).shape()[1];
  }

  // `operands` are those of ONNX's operator.
  Wire Rotated(Builder& builder, const std::vector<Wire>& operands) const {
    const int64_t pairs = LastSize(operands[1]);
    const int64_t heads = rotated_size_ == 0 && heads_ == 0 && pairs > 0 ? LastSize(operands[0]) / 2 / pairs : heads_;
    return builder.Add(
        "RotaryEmbedding", operands,
        {{"num_heads", heads}, {"rotary_embedding_dim", rotated_size_}, {"interleaved", interleaved_ ? 1 : 0}});
  }

 private:
  int64_t heads_;
  int64_t rotated_size_;
  bool interleaved_;
};

// A single position stands for the first of a run.
class MicrosoftRotaryEmbeddingOp final : public MicrosoftRotaryOp {
 public:
  explicit MicrosoftRotaryEmbeddingOp(NodeDef& node) : MicrosoftRotaryOp(node) {
    node.Ignore({"scale"});  // No formula has it, and onnxruntime gives the same for any.
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Validate(TensorInputs(inputs));
    const Wire& data = inputs[0];
    Wire positions = inputs[1];
    if (positions.rank() < 2 && positions.tensor().size() == 1) {
      positions = builder.Add("Add", {Positions(builder, {1, data.shape()[data.rank() - 2]}), positions});
    }
    return {Rotated(builder, {data, inputs[2], inputs[3], positions})};
  }
};

// A token has three positions: its time, row and column. Each pair of a head turns by one of them.
class MultimodalRotaryEmbeddingOp final : public MicrosoftRotaryOp {
 public:
  explicit MultimodalRotaryEmbeddingOp(NodeDef& node)
      : MicrosoftRotaryOp(node),
        sections_(node.GetInts("mrope_section")),
        alternating_(node.GetBool("mrope_layout", false)),
        scale_(node.GetFloat("scale", 1)) {
    if (sections_.size() != 3 || std::ranges::min(sections_) < 0)
      Invalid("mrope_section must be three counts, not {}", ToString(sections_));
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const int64_t pairs = Validate(tensors);
    if (CheckedAdd(CheckedAdd(sections_[0], sections_[1]), sections_[2]) != pairs)
      Invalid("mrope_section {} must add up to the {} columns of cos_cache", ToString(sections_), pairs);
    const Shape& shape = inputs[0].shape();
    const Shape tokens = {shape[0], shape.end()[-2]};
    RequireShape(tensors, 1, "position_ids", {3, tokens[0], tokens[1]});
    RequireShape(tensors, 3, "sin_cache", inputs[2].shape());
    Ints kinds(pairs);
    for (int64_t pair = 0; pair < pairs; ++pair) kinds[pair] = KindOf(pair);
    const Wire by_token = builder.Transpose(StrictIndices(builder, inputs[1], inputs[2].shape()[0]), {1, 2, 0});
    const Wire by_pair = builder.Add("Gather", {by_token, builder.IntList(kinds)}, {{"axis", 2}});
    const Wire rows = builder.Reshape(by_pair, {ElementCount(tokens), pairs});
    const auto angles = [&](const Wire& table) {
      return builder.Reshape(Times(builder, builder.Add("GatherElements", {table, rows}), scale_), by_pair.shape());
    };
    return {Rotated(builder, {inputs[0], angles(inputs[2]), angles(inputs[3])})};
  }

 private:
  // For the sections 3, 2, 1:  0 0 0 1 1 2, or if alternating,  0 1 2 0 1 0.
  int64_t KindOf(int64_t pair) const {
    if (alternating_) return pair / 3 < sections_[pair % 3] ? pair % 3 : 0;
    return pair < sections_[0] ? 0 : pair < sections_[0] + sections_[1] ? 1 : 2;
  }

  Ints sections_;
  bool alternating_;
  float scale_;
};

// T5's bias [1, heads, queries, keys]. Inputs: the table, and the two lengths. The table has the shape
// [buckets, heads], but lies head after head.
class RelativePositionBiasOp final : public CompositeOp {
 public:
  explicit RelativePositionBiasOp(NodeDef& node)
      : farthest_(node.GetInt("max_distance")), bidirectional_(node.GetBool("is_bidirectional", false)) {}

  bool ReadsValue(int input) const override { return input > 0; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& table = tensors.Ranked(0, "bias_table", 2).shape();
    const int64_t queries = tensors.Int(1, "query_length");
    const int64_t keys = tensors.Int(2, "key_length");
    if (queries != keys || keys < 0)
      Invalid("query_length and key_length must be one length, not {} and {}", queries, keys);
    const int64_t each_way = bidirectional_ ? table[0] / 2 : table[0];
    if (each_way < 2 || farthest_ <= each_way / 2)
      Invalid("{} buckets do not fit max_distance={}", table[0], farthest_);

    // For each distance from the query to the key, from -queries on.
    Tensor buckets(DType::kInt64, {CheckedAdd(queries, keys)});
    int64_t distance = -queries;
    for (int64_t& bucket : buckets.values<int64_t>()) {
      bucket = distance <= 0    ? BucketOf(-distance, each_way)
               : bidirectional_ ? each_way + BucketOf(distance, each_way)
                                : 0;
      ++distance;
    }
    const Wire by_head = builder.Reshape(inputs[0], {1, table[1], table[0]});
    const Wire by_distance = builder.Add("Gather", {by_head, builder.Constant(buckets)}, {{"axis", 2}});
    const Wire places = builder.Add("Sub", {Positions(builder, {keys}, queries), Positions(builder, {queries, 1})});
    return {builder.Add("Gather", {by_distance, places}, {{"axis", 2}})};
  }

 private:
  // Half of the buckets hold one distance each, and the others grow evenly in the logarithm. T5 works in float32.
  int64_t BucketOf(int64_t distance, int64_t count) const {
    const int64_t exact = count / 2;
    if (distance < exact) return distance;
    const auto logarithm = [&](int64_t far) { return std::log(static_cast<float>(far) / static_cast<float>(exact)); };
    if (distance >= farthest_ || logarithm(farthest_) == 0) return count - 1;
    const float steps = logarithm(distance) / logarithm(farthest_) * static_cast<float>(count - exact);
    return std::min(exact + static_cast<int64_t>(steps), count - 1);
  }

  int64_t farthest_;
  bool bidirectional_;
};

// Scales each query's row of a bias by u * (r * eco_a - 1) + 2. The gates u and r are the sigmoids of the sums of the
// two halves of a projection of that query.
class GatedRelativePositionBiasOp final : public CompositeOp {
 public:
  explicit GatedRelativePositionBiasOp(NodeDef& node) : heads_(node.GetInt("num_heads")) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    Wire query = inputs[kOffsets] ? RestorePadding(builder, inputs[kQuery], inputs[kOffsets]) : inputs[kQuery];
    RequireShape(tensors, kQueryBias, "query_bias", {LastSize(query)});
    query = SplitHeads(builder, Plus(builder, query, inputs[kQueryBias]), heads_, "query_layer");
    const int64_t length = query.shape()[2];
    const int64_t half = tensors.Ranked(kWeights, "weight", 2).shape()[1] / 2;
    RequireShape(tensors, kWeights, "weight", {LastSize(query), 2 * half});
    RequireShape(tensors, kBias, "bias", {2 * half});
    RequireShape(tensors, kPositionBias, "rel_pos", {1, heads_, length, length});
    RequireShape(tensors, kFactors, "eco_a", {1, heads_, 1, 1});
    const Wire projected = Plus(builder, builder.Add("MatMul", {query, inputs[kWeights]}), inputs[kBias]);
    const Wire halves = builder.Reshape(projected, EndingIn(projected, 1, {2, half}));
    const Wire gates = builder.Add("Sigmoid", {SumAlong(builder, halves, -1, false)});
    const Wire reset =
        WithNumber(builder, "Sub", builder.Add("Mul", {builder.Slice(gates, 3, 1, 2), inputs[kFactors]}), 1);
    const Wire gate = WithNumber(builder, "Add", builder.Add("Mul", {builder.Slice(gates, 3, 0, 1), reset}), 2);
    return {builder.Add("Mul", {gate, inputs[kPositionBias]})};
  }

 private:
  enum Input : uint8_t { kQuery, kQueryBias, kPositionBias, kWeights, kBias, kFactors, kOffsets };

  int64_t heads_;
};

}  // namespace

void RegisterPositions(Registry& registry) {
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"GatedRelativePositionBias", 1, {6, 7}, {}, kFloatTypes, Parse<GatedRelativePositionBiasOp>, kDomain});
  registry.Add({"MRotaryEmbedding", 1, {4, 4}, {}, kFloatTypes, Parse<MultimodalRotaryEmbeddingOp>, kDomain});
  registry.Add({"RelativePositionBias", 1, {3, 3}, {}, kFloatTypes, Parse<RelativePositionBiasOp>, kDomain});
  registry.Add({"RotaryEmbedding", 1, {4, 4}, {}, kFloatTypes, Parse<MicrosoftRotaryEmbeddingOp>, kDomain});
}

}  // namespace ortlite
