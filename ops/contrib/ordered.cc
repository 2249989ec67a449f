// The QOrdered operators, which onnxruntime's optimizer makes of a quantized BERT for CUDA. Each is a float operator
// between int8 tensors without zero points, whose matrices lie in an order that cuBLAS names.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/contrib/formulas.h"
#include "ops/quantization/parts.h"
#include "ops/refuse.h"
#include "ops/registry.h"
#include "ops/require_shape.h"
#include "ops/transformer/heads.h"

namespace ortlite {
namespace {

enum Order : uint8_t { kByColumns, kByRows };

void RequireOrder(const NodeDef& node, std::string_view name, Order order) {
  const int64_t given = node.GetInt(name, order);
  if (given != order) Unsupported("{} is {}, but only {} is supported", name, given, static_cast<int>(order));
}

Wire Scale(Builder& builder, const Wire& scale) {
  TensorInputs({scale}).Typed(0, "a scale", {DType::kFloat32});
  return PerTensor(builder, scale, "a scale");
}

Wire Dequantize(Builder& builder, const Wire& codes, const Wire& scale) {
  return builder.Add("DequantizeLinear", {codes, Scale(builder, scale)});
}

Wire Quantize(Builder& builder, const Wire& x, const Wire& scale) {
  return builder.Add("QuantizeLinear", {x, Scale(builder, scale)}, {{"output_dtype", DType::kInt8}});
}

Wire Rounded(Builder& builder, const Wire& x, const Wire& scale) {
  return Dequantize(builder, Quantize(builder, x, scale), scale);
}

// x times the weights, plus the optional bias. The codes have the shape [K, N], but lie column after column.
Wire Project(Builder& builder, const Wire& x, const Wire& codes, const Wire& scales, const Wire& bias) {
  const Inputs tensors = TensorInputs({codes, scales, bias});
  tensors.Typed(0, "a weight", {DType::kInt8});
  tensors.Typed(1, "a weight's scale", {DType::kFloat32});
  const Shape& shape = tensors.Ranked(0, "a weight", 2).shape();
  RequireShape(tensors, 2, "a bias", {shape[1]});
  const Wire columns =
      builder.Add("DequantizeLinear", {builder.Reshape(codes, {shape[1], shape[0]}), scales}, {{"axis", 0}});
  return Plus(builder, builder.Add("MatMul", {x, builder.Transpose(columns, {1, 0})}), bias);
}

// Inputs: data, its scale, that of the result.
class OrderedGeluOp final : public CompositeOp {
 public:
  explicit OrderedGeluOp(NodeDef& node) {
    const int64_t order = node.GetInt("order_X", node.GetInt("order_Y", kByRows));
    if (node.GetInt("order_Y", order) != order) Invalid("order_X and order_Y must be equal");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {Quantize(builder, builder.Add("Gelu", {Dequantize(builder, inputs[0], inputs[1])}), inputs[2])};
  }
};

// Inputs: data, its scale, gamma, the optional beta, the scale of the result.
class OrderedLayerNormalizationOp final : public CompositeOp {
 public:
  explicit OrderedLayerNormalizationOp(NodeDef& node)
      : attributes_{{"axis", node.GetInt("axis", -1)}, {"epsilon", node.GetFloat("epsilon", 1e-5F)}} {
    RequireOrder(node, "order_X", kByRows);
    RequireOrder(node, "order_Y", kByRows);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = Dequantize(builder, inputs[0], inputs[1]);
    const Wire result =
        builder.Add("LayerNormalization", {x, Widened(builder, inputs[2]), Widened(builder, inputs[3])}, attributes_);
    return {Quantize(builder, result, inputs[4])};
  }

 private:
  Attributes attributes_;
};

class OrderedMatMulOp final : public CompositeOp {
 public:
  explicit OrderedMatMulOp(NodeDef& node) {
    RequireOrder(node, "order_A", kByRows);
    RequireOrder(node, "order_B", kByColumns);
    RequireOrder(node, "order_Y", kByRows);
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Wire result =
        Project(builder, Dequantize(builder, inputs[kA], inputs[kScaleA]), inputs[kB], inputs[kScaleB], inputs[kBias]);
    if (inputs[kC]) result = Plus(builder, result, Dequantize(builder, inputs[kC], inputs[kScaleC]));
    return {Quantize(builder, result, inputs[kScaleY])};
  }

 private:
  enum Input : uint8_t { kA, kScaleA, kB, kScaleB, kScaleY, kBias, kC, kScaleC };
};

// The scores and the probabilities are quantized too, so this is no AttentionOp.
class OrderedAttentionOp final : public CompositeOp {
 public:
  explicit OrderedAttentionOp(NodeDef& node) : heads_(node.GetInt("num_heads")) {
    node.Ignore({"qkv_hidden_sizes"});  // They repeat the sizes of the weights.
    RequireOrder(node, "order_input", kByRows);
    RequireOrder(node, "order_weight", kByColumns);
    RequireOrder(node, "order_output", kByRows);
    RefuseFlag(node, "unidirectional");
    RefuseInput(node, kPast, "past");
    RefuseInput(node, kScoreBias, "attention_bias");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& shape = tensors.Ranked(kData, "input", 3).shape();
    const Wire x = Dequantize(builder, inputs[kData], inputs[kDataScale]);
    std::array<Wire, 3> parts;
    for (int i = 0; i < 3; ++i) {
      const Wire part = Project(builder, x, inputs[kWeights + i], inputs[kWeightScales + i], inputs[kBiases + i]);
      parts[i] = SplitHeads(builder, Rounded(builder, part, inputs[kPartScales + i]), heads_, "a projection");
    }
    const auto& [query, key, value] = parts;
    const Wire products = builder.Add("MatMul", {query, builder.Transpose(key, {0, 1, 3, 2})});
    Wire scores = Times(builder, Rounded(builder, products, inputs[kScoreScale]),
                        1 / std::sqrt(std::max<int64_t>(LastSize(query), 1)));
    if (inputs[kMask]) {
      RequireShape(tensors, kMask, "mask_index", {shape[0], shape[1]});
      const Wire kept = WithNumber(builder, "Greater", builder.Reshape(inputs[kMask], {shape[0], 1, 1, shape[1]}), 0);
      scores = builder.Add("Where", {kept, scores, builder.Scalar(x.dtype(), std::numeric_limits<float>::lowest())});
    }
    const Wire weights = Rounded(builder, builder.Add("Softmax", {scores}), inputs[kProbabilityScale]);
    return {Quantize(builder, MergeHeads(builder, builder.Add("MatMul", {weights, value})), inputs[kResultScale])};
  }

 private:
  // The plural ones are three each: for the query, the key and the value.
  enum Input : uint8_t {
    kData,
    kDataScale,
    kPartScales,
    kWeights = 5,
    kWeightScales = 8,
    kBiases = 11,
    kScoreScale = 14,
    kProbabilityScale,
    kResultScale,
    kMask,
    kPast,
    kScoreBias
  };

  int64_t heads_;
};

}  // namespace

void RegisterOrdered(Registry& registry) {
  constexpr TypeSet kTypes = {DType::kInt8};
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"QOrderedAttention", 1, {14, 20}, {}, kTypes, Parse<OrderedAttentionOp>, kDomain});
  registry.Add({"QOrderedGelu", 1, {3, 3}, {}, kTypes, Parse<OrderedGeluOp>, kDomain});
  registry.Add({"QOrderedLayerNormalization", 1, {3, 5}, {}, kTypes, Parse<OrderedLayerNormalizationOp>, kDomain});
  registry.Add({"QOrderedMatMul", 1, {5, 8}, {}, kTypes, Parse<OrderedMatMulOp>, kDomain});
}

}  // namespace ortlite
