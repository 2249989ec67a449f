// Attention in which a query sees only some of the keys. Those patterns become masks.
#include <algorithm>
#include <array>
#include <memory>

#include "core/tensor/elements.h"
#include "ops/contrib/formulas.h"
#include "ops/contrib/projections.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

// Unpacks sparse layouts into bools [layouts, blocks, blocks]. Inputs: for each layout, where each of its rows starts
// in the second input, which lists the columns.
class BlockLayoutOp final : public TensorOp {
 public:
  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    inputs.Typed(0, "block_row_indices", {DType::kInt32});
    inputs.Typed(1, "block_col_indices", {DType::kInt32});
    const Shape& rows = inputs.Ranked(0, "block_row_indices", 2).shape();
    if (inputs[0].size() == 0 || inputs.Ranked(1, "block_col_indices", 2).shape()[0] != rows[0]) {
      Invalid("block_row_indices {} and block_col_indices {} must have a row for each layout", ToString(rows),
              ToString(inputs[1].shape()));
    }
    return {{DType::kBool, {rows[0], rows[1] - 1, rows[1] - 1}}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    FillZero(outputs[0]);
    const int64_t blocks = outputs[0].shape()[1];
    const int64_t listed = inputs[1].shape()[1];
    for (int64_t row = 0; row < outputs[0].shape()[0] * blocks; ++row) {
      const int64_t layout = row / blocks;
      const int32_t* range = &inputs[0].values<int32_t>()[row + layout];
      if (range[0] < 0 || range[1] < range[0] || range[1] > listed)
        Invalid("block_row_indices holds {} and then {}, for {} listed blocks", range[0], range[1], listed);
      for (const int32_t column :
           inputs[1].values<int32_t>().subspan(layout * listed + range[0], range[1] - range[0])) {
        if (column < 0 || column >= blocks)
          Invalid("block_col_indices holds {}, but there are {} blocks", column, blocks);
        outputs[0].values<bool>()[row * blocks + column] = true;
      }
    }
  }
};

// GroupQueryAttention in which head h sees the blocks of keys that layout h % layouts names.
class SparseAttentionOp final : public CompositeOp {
 public:
  explicit SparseAttentionOp(NodeDef& node)
      : query_heads_(node.GetInt("num_heads")),
        key_heads_(node.GetInt("kv_num_heads")),
        block_size_(node.GetInt("sparse_block_size")),
        rotary_(node.GetBool("do_rotary", false)) {
    if (block_size_ < 1) Invalid("sparse_block_size must be positive, not {}", block_size_);
    options_.op.interleaved = node.GetBool("rotary_interleaved", false);
    options_.op.right_window = 0;
    options_.op.without_keys = AttentionOp::WithoutKeys::kZeros;
    if (const float scale = node.GetFloat("scale", 0); scale != 0) options_.scale = scale;
  }

  bool ReadsValue(int input) const override { return input == kTotalLength; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const auto [query, key, value] = SplitGroupedHeads(builder, inputs, query_heads_, key_heads_);
    const int64_t batch = query.shape()[0];
    const int64_t fresh = query.shape()[2];
    const int64_t total = tensors.Int(kTotalLength, "total_sequence_length");
    if (total < fresh) Invalid("total_sequence_length is {}, but there are {} new tokens", total, fresh);
    tensors.Typed(kLengths, "key_total_sequence_lengths", kIndexTypes);
    RequireShape(tensors, kLengths, "key_total_sequence_lengths", {batch});

    AttentionOptions options = options_;
    tensors.Ranked(kPastKey, "past_key", 4);
    options.SetPast(inputs[kPastKey], inputs[kPastValue], key, value);
    options.key_count = inputs[kTotalLength];
    options.lengths = inputs[kLengths];
    if (rotary_) {
      tensors.Typed(kCosines, "cos_cache", {query.dtype()});
      options.cosines = inputs[kCosines];
      options.sines = inputs[kSines];
    }
    // A first prompt starts at 0 and may be padded on the right. Later tokens end at the last position.
    const bool first = fresh == total;
    options.op.alignment = first ? AttentionOp::Alignment::kFirst : AttentionOp::Alignment::kLastValid;
    Wire positions = Positions(builder, {1, fresh}, first ? 0 : -fresh);
    if (!first)
      positions = Plus(builder, positions, builder.Reshape(builder.Cast(inputs[kLengths], DType::kInt64), {batch, 1}));
    options.masks.push_back({SeenKeys(builder, inputs, positions, total), "the sparse layout"});
    const Attended attended = Attend(builder, query, key, value, options);
    return {MergeHeads(builder, attended.output), attended.present_key, attended.present_value};
  }

 private:
  enum Input : uint8_t { kPastKey = 3, kPastValue, kRows, kColumns, kTotalLength, kLengths, kCosines, kSines };

  // [batch or 1, heads or 1, queries, keys], for queries at these positions [batch or 1, queries].
  Wire SeenKeys(Builder& builder, const std::vector<Wire>& inputs, const Wire& positions, int64_t keys) const {
    Wire layouts = builder.AddOp(layout_, {inputs[kRows], inputs[kColumns]})[0];
    const int64_t count = layouts.shape()[0];
    if (query_heads_ % count != 0 || CeilDiv(keys, block_size_) > LastSize(layouts)) {
      Invalid("{} layouts of {} blocks of {} do not fit {} heads and {} keys", count, LastSize(layouts), block_size_,
              query_heads_, keys);
    }
    if (count > 1) layouts = builder.Add("Tile", {layouts, builder.IntList({query_heads_ / count, 1, 1})});
    const auto block_of = [&](const Wire& wire) { return builder.Add("Div", {wire, builder.IntList({block_size_})}); };
    const Wire rows =
        builder.Transpose(builder.Add("Gather", {layouts, block_of(positions)}, {{"axis", 1}}), {1, 0, 2, 3});
    return builder.Add("Gather", {rows, block_of(Positions(builder, {keys}))}, {{"axis", 3}});
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t block_size_;
  bool rotary_;
  AttentionOptions options_;
  OpPointer layout_ = std::make_shared<BlockLayoutOp>();
};

// A token sees those within the window on either side, and the global ones. A global token sees all, through
// projections of its own. The mask is added to the scores, and a token that it hides gives zeros.
class LongformerAttentionOp final : public CompositeOp {
 public:
  explicit LongformerAttentionOp(NodeDef& node) : heads_(node.GetInt("num_heads")), window_(node.GetInt("window")) {
    if (window_ < 1) Invalid("window must be positive, not {}", window_);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& shape = tensors.Ranked(kData, "input", 3).shape();
    RequireShape(tensors, kMask, "mask", {shape[0], shape[1]});
    RequireShape(tensors, kGlobal, "global", {shape[0], shape[1]});
    const Shape by_key = {shape[0], 1, 1, shape[1]};
    const Shape by_query = {shape[0], shape[1], 1};
    const auto [bias, global_bias] = Biases(builder, inputs);
    AttentionOptions options;
    options.masks.push_back(BiasMask(builder.Reshape(inputs[kMask], by_key), "mask"));
    const Wire of_global = AttendWith(builder, inputs[kData], inputs[kGlobalWeights], global_bias, options);

    const Wire global = builder.Cast(inputs[kGlobal], DType::kBool);
    const Wire keys = Positions(builder, {shape[1]});
    const int64_t reach = std::min(window_, shape[1]);
    const Wire near =
        builder.Add("And", {builder.Add("GreaterOrEqual", {keys, Positions(builder, {shape[1], 1}, -reach)}),
                            builder.Add("LessOrEqual", {keys, Positions(builder, {shape[1], 1}, reach)})});
    options.masks.push_back({builder.Add("Or", {near, builder.Reshape(global, by_key)}), "the window"});
    const Wire of_local = AttendWith(builder, inputs[kData], inputs[kWeights], bias, options);

    const Wire result = builder.Add("Where", {builder.Reshape(global, by_query), of_global, of_local});
    const Wire hidden = WithNumber(builder, "Less", builder.Reshape(inputs[kMask], by_query), 0);
    return {builder.Add("Where", {hidden, builder.Scalar(result.dtype(), 0), result})};
  }

 private:
  enum Input : uint8_t { kData, kWeights, kBias, kMask, kGlobalWeights, kGlobalBias, kGlobal };

  // Where the weights are stacked, [3, hidden, hidden], the global key's and value's biases follow the local three.
  static std::array<Wire, 2> Biases(Builder& builder, const std::vector<Wire>& inputs) {
    if (inputs[kWeights].rank() != 3) return {inputs[kBias], inputs[kGlobalBias]};
    const int64_t hidden = LastSize(inputs[kData]);
    RequireShape(TensorInputs(inputs), kBias, "beside stacked weights, bias", {CheckedMultiply(5, hidden)});
    const Wire rest = builder.Slice(inputs[kBias], 0, 3 * hidden, 5 * hidden);
    return {builder.Slice(inputs[kBias], 0, 0, 3 * hidden),
            builder.Add("Concat", {inputs[kGlobalBias], rest}, {{"axis", 0}})};
  }

  Wire AttendWith(Builder& builder, const Wire& x, Wire weights, const Wire& bias,
                  const AttentionOptions& options) const {
    if (weights.rank() == 3) weights = builder.Reshape(builder.Transpose(weights, {1, 0, 2}), {weights.shape()[1], -1});
    const Projections projections;
    projections.Validate(TensorInputs({x, weights, bias}), 3);
    const Wire projected = Plus(builder, builder.Add("MatMul", {x, weights}), bias);
    const auto [query, key, value] = projections.Split(builder, projected, heads_);
    return MergeHeads(builder, Attend(builder, query, key, value, options).output);
  }

  int64_t heads_;
  int64_t window_;
};

}  // namespace

void RegisterSparseAttention(Registry& registry) {
  registry.Add({"LongformerAttention", 1, {7, 7}, {}, kFloatTypes, Parse<LongformerAttentionOp>, kMicrosoftDomain});
  registry.Add({"SparseAttention", 1, {1, 11}, {1, 3}, kFloatTypes, Parse<SparseAttentionOp>, kMicrosoftDomain});
}

}  // namespace ortlite
