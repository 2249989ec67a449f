// Norms with what precedes them in a transformer or a diffusion model. "Simplified" ones are RMS norms.
#include "ops/contrib/formulas.h"
#include "ops/quantization/parts.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/stash_type.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

constexpr float kBertEpsilon = 1e-12F;

// 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis` on.
Wire InverseRootMeanSquare(Builder& builder, const Wire& x, int64_t axis, float epsilon, DType dtype) {
  Ints axes;
  for (int each = NormalizeAxis(axis, x.rank()); each < x.rank(); ++each) axes.push_back(each);
  const Wire wide = builder.Cast(x, dtype);
  const Wire mean = builder.Add("ReduceMean", {builder.Add("Mul", {wide, wide}), builder.IntList(axes)});
  return builder.Add("Reciprocal", {builder.Add("Sqrt", {builder.Add("Add", {mean, builder.Scalar(dtype, epsilon)})})});
}

class SimplifiedLayerNormalizationOp final : public CompositeOp {
 public:
  explicit SimplifiedLayerNormalizationOp(NodeDef& node)
      : axis_(node.GetInt("axis", -1)), epsilon_(node.GetFloat("epsilon", 1e-5F)), stash_dtype_(StashType(node)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("RMSNormalization", inputs, {{"axis", axis_}, {"epsilon", epsilon_}}),
            InverseRootMeanSquare(builder, inputs[0], axis_, epsilon_, stash_dtype_)};
  }

 private:
  int64_t axis_;
  float epsilon_;
  DType stash_dtype_;
};

// Inputs: data, skip, gamma, beta unless simplified, bias. Outputs: the result, the mean, the inverse deviation, the
// sum.
class SkipNormalizationOp final : public CompositeOp {
 public:
  explicit SkipNormalizationOp(NodeDef& node)
      : simplified_(node.op_type != "SkipLayerNormalization"), epsilon_(node.GetFloat("epsilon", kBertEpsilon)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.RequireSameType(0, tensors.size());
    Shape shape = inputs[0].shape();
    const int64_t hidden = shape[NormalizeAxis(-1, inputs[0].rank())];
    if (!BroadcastsTo(inputs[1].shape(), shape)) {
      Invalid("skip {} does not broadcast to the input {}", ToString(inputs[1].shape()), ToString(shape));
    }
    for (int i = 2; i < tensors.size(); ++i) RequireShape(tensors, i, "each of gamma, beta and bias", {hidden});

    // The bias goes first, so that it joins the product that usually made the input.
    const Wire& bias = inputs.back();
    const Wire sum = builder.Add("Add", {bias ? builder.Add("Add", {inputs[0], bias}) : inputs[0], inputs[1]});
    if (simplified_) {
      shape.back() = 1;
      return {builder.Add("RMSNormalization", {sum, inputs[2]}, {{"epsilon", epsilon_}}),
              builder.Add("Expand", {builder.Scalar(DType::kFloat32, 0), builder.IntList(shape)}),
              InverseRootMeanSquare(builder, sum, -1, epsilon_, DType::kFloat32), sum};
    }
    std::vector<Wire> results =
        builder.AddMany("LayerNormalization", 3, {sum, inputs[2], inputs[3]}, {{"epsilon", epsilon_}});
    return {results[0], results[1], results[2], sum};
  }

 private:
  bool simplified_;
  float epsilon_;
};

// Outputs: the result, how many tokens of each sequence the mask keeps, the sum ahead of the norm.
class EmbedLayerNormalizationOp final : public CompositeOp {
 public:
  explicit EmbedLayerNormalizationOp(NodeDef& node) : epsilon_(node.GetFloat("epsilon", kBertEpsilon)) {
    node.Ignore({"mask_index_type"});  // It guides onnxruntime's shape inference.
    if (node.HasInput(kSegmentIds) != node.HasInput(kSegments)) {
      Invalid("segment_ids and segment_embedding must come together");
    }
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& tokens = tensors.Ranked(kIds, "input_ids", 2).shape();
    const int64_t hidden = tensors.Ranked(kWords, "word_embedding", 2).shape()[1];
    tensors.RequireSameType(kWords, kMask);
    tensors.Ranked(kBeta, "beta", 1);
    RequireShape(tensors, kGamma, "gamma", {hidden});
    RequireShape(tensors, kBeta, "beta", {hidden});
    RequireShape(tensors, kSegmentIds, "segment_ids", tokens);
    RequireShape(tensors, kMask, "mask", tokens);
    if (tensors.has(kPositionIds) && tensors[kPositionIds].shape() != Shape{1, tokens[1]}) {
      RequireShape(tensors, kPositionIds, "position_ids", tokens);
    }
    const auto look_up = [&](Input table, std::string_view what, const Wire& ids) {
      RequireShape(tensors, table, what, {tensors.Ranked(table, what, 2).shape()[0], hidden});
      return builder.Add("Gather", {inputs[table], ids});
    };

    const Wire positions = inputs[kPositionIds] ? inputs[kPositionIds] : Positions(builder, {tokens[1]});
    Wire sum = builder.Add(
        "Add", {look_up(kWords, "word_embedding", inputs[kIds]), look_up(kPositions, "position_embedding", positions)});
    if (inputs[kSegments])
      sum = builder.Add("Add", {sum, look_up(kSegments, "segment_embedding", inputs[kSegmentIds])});
    return {builder.Add("LayerNormalization", {sum, inputs[kGamma], inputs[kBeta]}, {{"epsilon", epsilon_}}),
            CountKept(builder, inputs[kMask], tokens[0]), sum};
  }

 private:
  enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask, kPositionIds };

  static Wire CountKept(Builder& builder, const Wire& mask, int64_t batch) {
    if (!mask) return builder.Constant(Tensor(DType::kInt32, {batch}));
    const Wire kept = builder.Cast(builder.Add("Equal", {mask, builder.Scalar(mask.dtype(), 1)}), DType::kInt32);
    return builder.Add("ReduceSum", {kept, builder.IntList({1})}, {{"keepdims", 0}});
  }

  float epsilon_;
};

// The inputs of EmbedLayerNormalization up to the mask, with its five tables and vectors as bytes. Then their scales,
// and their zero points.
class QuantizedEmbedOp final : public CompositeOp {
 public:
  explicit QuantizedEmbedOp(NodeDef& node) : embed_(node) { RefuseAttributes(node, {"mask_index_type"}); }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    std::vector<Wire> plain(inputs.begin(), inputs.begin() + kScales);
    plain.emplace_back();  // There are no position_ids.
    for (int i = 0; i < kZeroPoints - kScales; ++i) {
      Wire& table = plain[kTables + i];
      if (!table) continue;
      tensors.Typed(kScales + i, "a table's scale", {DType::kFloat32});
      table = builder.Add("DequantizeLinear", {table, PerTensor(builder, inputs[kScales + i], "a scale"),
                                               PerTensor(builder, inputs[kZeroPoints + i], "a zero point")});
    }
    return embed_.Expand(builder, plain);
  }

 private:
  enum Input : uint8_t { kTables = 2, kScales = 8, kZeroPoints = 13 };

  EmbedLayerNormalizationOp embed_;
};

// GroupNorm and SkipGroupNorm. The latter first adds a skip and a bias, and gives that sum too.
class GroupNormOp final : public CompositeOp {
 public:
  explicit GroupNormOp(NodeDef& node)
      : attributes_{{"num_groups", node.GetInt("groups")}, {"epsilon", node.GetFloat("epsilon", 1e-5F)}},
        channels_last_(node.GetBool("channels_last", true)),
        silu_(node.GetBool("activation", false)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.Ranked(kData, "X", 4);
    // All is computed with the channels first, so that the transposes between neighbouring layers cancel.
    const auto arriving = [&](const Wire& wire) { return channels_last_ ? ToChannelsFirst(builder, wire) : wire; };
    const auto leaving = [&](const Wire& wire) { return channels_last_ ? ToChannelsLast(builder, wire) : wire; };
    Wire sum = arriving(inputs[kData]);
    const int64_t batch = sum.shape()[0];
    const int64_t channels = sum.shape()[1];
    for (const Input input : {kGamma, kBeta, kBias})
      RequireShape(tensors, input, "each of gamma, beta and bias", {channels});
    if (tensors.has(kBias)) sum = Plus(builder, sum, builder.Reshape(inputs[kBias], {channels, 1, 1}));
    if (tensors.has(kSkip)) {
      const Wire& given = inputs[kSkip];
      const Shape by_channel = {batch, channels, 1, 1};
      const Wire skip = given.shape() == Shape{batch, channels} ? builder.Reshape(given, by_channel) : arriving(given);
      if (skip.shape() != sum.shape() && skip.shape() != by_channel)
        Invalid("skip {} does not fit X {}", ToString(given.shape()), ToString(inputs[kData].shape()));
      sum = Plus(builder, sum, skip);
    }
    const Wire result = builder.Add("GroupNormalization", {sum, inputs[kGamma], inputs[kBeta]}, attributes_);
    return {leaving(silu_ ? Silu(builder, result) : result), leaving(sum)};
  }

 private:
  enum Input : uint8_t { kData, kGamma, kBeta, kSkip, kBias };

  Attributes attributes_;
  bool channels_last_;
  bool silu_;
};

}  // namespace

void RegisterFusedNorms(Registry& registry) {
  registry.Add(
      {"EmbedLayerNormalization", 1, {1, 9}, {1, 3}, kIndexTypes, Parse<EmbedLayerNormalizationOp>, kMicrosoftDomain});
  registry.Add({"GroupNorm", 1, {3, 3}, {1, 1}, kFloatTypes, Parse<GroupNormOp>, kMicrosoftDomain});
  registry.Add(
      {"QEmbedLayerNormalization", 1, {1, 18}, {1, 2}, kIndexTypes, Parse<QuantizedEmbedOp>, kMicrosoftDomain});
  registry.Add({"SkipGroupNorm", 1, {4, 5}, {1, 2}, kFloatTypes, Parse<GroupNormOp>, kMicrosoftDomain});
  registry.Add(
      {"SkipLayerNormalization", 1, {3, 5}, {1, 4}, kFloatTypes, Parse<SkipNormalizationOp>, kMicrosoftDomain});
  registry.Add({"SkipSimplifiedLayerNormalization",
                1,
                {3, 4},
                {1, 4},
                kFloatTypes,
                Parse<SkipNormalizationOp>,
                kMicrosoftDomain});
  // No part of ONNX, yet onnxruntime writes it in the default domain.
  registry.Add({"SimplifiedLayerNormalization", 1, {2, 2}, {1, 2}, kFloatTypes, Parse<SimplifiedLayerNormalizationOp>});
}

}  // namespace ortlite
