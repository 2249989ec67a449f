// The gates, routers and mixed residual streams of recent language models. 16-bit floats are computed in float32.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "ops/contrib/formulas.h"
#include "ops/quantization/parts.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// Along the last axis. The optional `scale` broadcasts to `x`.
Wire RmsNorm(Builder& builder, const Wire& x, const Wire& scale, float epsilon) {
  const Wire wide = Widened(builder, x);
  const bool by_column = scale && scale.rank() == 1;
  const Wire own = by_column ? Widened(builder, scale) : Filled(builder, wide.dtype(), {LastSize(x)}, 1);
  const Wire result = builder.Add("RMSNormalization", {wide, own}, {{"epsilon", epsilon}});
  return scale && !by_column ? builder.Add("Mul", {result, Widened(builder, scale)}) : result;
}

// X + Y * gate. With a fourth input, the gate is first projected to one column and passed through a sigmoid.
class GatedAddOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    RequireShape(tensors, 1, "Y", inputs[0].shape());
    Wire gate = inputs[2];
    if (inputs[3]) {
      RequireShape(tensors, 3, "gate_weight", {LastSize(gate), 1});
      gate = builder.Add("Sigmoid", {builder.Add("MatMul", {gate, inputs[3]})});
    }
    RequireShape(TensorInputs({gate}), 0, "gate", EndingIn(inputs[0], 1, {1}));
    return {Plus(builder, inputs[0], builder.Add("Mul", {inputs[1], gate}))};
  }
};

// Inputs: data, scale, gate. Each run of as many elements as the scale has is normalized on its own.
class GatedRmsNormOp final : public CompositeOp {
 public:
  explicit GatedRmsNormOp(NodeDef& node)
      : epsilon_(node.GetFloat("epsilon", 1e-5F)),
        silu_(node.GetChoice("activation", {"sigmoid", "silu", "swish"}, 1) != 0) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Wire& x = inputs[0];
    const int64_t size = tensors.Ranked(1, "scale", 1).size();
    if (size == 0 || LastSize(x) % size != 0)
      Invalid("a scale of {} elements does not divide the rows of X {}", size, ToString(x.shape()));
    RequireShape(tensors, 2, "gate", x.shape());
    const Wire runs = builder.Reshape(x, EndingIn(x, 1, {LastSize(x) / size, size}));
    const Wire normalized = builder.Reshape(RmsNorm(builder, runs, inputs[1], epsilon_), x.shape());
    const Wire gate = Widened(builder, inputs[2]);
    const Wire opening = silu_ ? Silu(builder, gate) : builder.Add("Sigmoid", {gate});
    return {builder.Cast(builder.Add("Mul", {normalized, opening}), x.dtype())};
  }

 private:
  float epsilon_;
  bool silu_;
};

// Outputs: decay_scale * softplus(a + dt_bias), and sigmoid(b).
class LinearAttentionGateOp final : public CompositeOp {
 public:
  explicit LinearAttentionGateOp(NodeDef& node) {
    if (node.HasOutput(1) && !node.HasInput(kB)) Invalid("the output beta needs the input b");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    RequireShape(tensors, kBias, "dt_bias", {LastSize(inputs[kA])});
    RequireShape(tensors, kScale, "decay_scale", {LastSize(inputs[kA])});
    RequireShape(tensors, kB, "b", inputs[kA].shape());
    const Wire rate = builder.Add("Softplus", {Plus(builder, Widened(builder, inputs[kA]), inputs[kBias])});
    const Wire decay = builder.Cast(builder.Add("Mul", {rate, inputs[kScale]}), inputs[kA].dtype());
    if (!inputs[kB]) return {decay};
    return {decay, builder.Add("Sigmoid", {inputs[kB]})};
  }

 private:
  enum Input : uint8_t { kA, kBias, kScale, kB };
};

// The optional second input takes the place of alpha.
class ScaledSiluOp final : public CompositeOp {
 public:
  explicit ScaledSiluOp(NodeDef& node) : alpha_(node.GetFloat("alpha", 1)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = Widened(builder, inputs[0]);
    const Wire scale = Widened(builder, PerTensor(builder, inputs[1], "scale"));
    const Wire scaled = scale ? builder.Add("Mul", {x, scale}) : Times(builder, x, alpha_);
    return {Silu(builder, builder.Cast(scaled, inputs[0].dtype()))};
  }

 private:
  float alpha_;
};

// gate = sigmoid(sign(d) * sqrt(max(|d|, 1e-6))), where d = norm(key) . norm(query) / sqrt(hidden).
// Outputs: gate * value for each stream, and the norm of that.
class EngramGateOp final : public CompositeOp {
 public:
  explicit EngramGateOp(NodeDef& node) : epsilon_(node.GetFloat("epsilon", 1e-5F)) {
    if (node.HasOutput(1) && !node.HasInput(kResultScale)) Invalid("gated_value_normed needs conv_norm_scale");
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const Shape& shape = tensors.Ranked(kKey, "key", 4).shape();
    RequireShape(tensors, kQuery, "query", shape);
    RequireShape(tensors, kValue, "value", {shape[0], shape[1], shape[3]});
    for (const Input scale : {kKeyScale, kQueryScale, kResultScale})
      RequireShape(tensors, scale, "each norm's scale", {shape[2], shape[3]});
    const Wire products = builder.Add("Mul", {RmsNorm(builder, inputs[kKey], inputs[kKeyScale], epsilon_),
                                              RmsNorm(builder, inputs[kQuery], inputs[kQueryScale], epsilon_)});
    const Wire dot = WithNumber(builder, "Div", SumAlong(builder, products, -1, true), std::sqrt(shape[3]));
    const Wire root = builder.Add("Sqrt", {WithNumber(builder, "Max", builder.Add("Abs", {dot}), 1e-6)});
    const Wire gate = builder.Add("Sigmoid", {builder.Add("Mul", {builder.Add("Sign", {dot}), root})});
    const Wire value = builder.Reshape(Widened(builder, inputs[kValue]), {shape[0], shape[1], 1, shape[3]});
    const Wire result = builder.Cast(builder.Add("Mul", {gate, value}), inputs[kKey].dtype());
    return {result, builder.Cast(RmsNorm(builder, result, inputs[kResultScale], epsilon_), result.dtype())};
  }

 private:
  enum Input : uint8_t { kKey, kQuery, kValue, kKeyScale, kQueryScale, kResultScale };

  float epsilon_;
};

// The first input holds C residual streams of H features: [..., C, H], or [..., C * H] if num_branches is C.
class StreamsOp : public CompositeOp {
 protected:
  explicit StreamsOp(const NodeDef& node) : count_(node.GetInt("num_branches", 0)) {
    if (count_ < 0) Invalid("num_branches is negative: {}", count_);
  }

  // As float32 [..., C, H].
  Wire Streams(Builder& builder, const Wire& x) const {
    if (count_ == 0 ? x.rank() < 2 : LastSize(x) % count_ != 0)
      Invalid("the streams {} do not fit num_branches={}", ToString(x.shape()), count_);
    const Wire wide = Widened(builder, x);
    return count_ == 0 ? wide : builder.Reshape(wide, EndingIn(x, 1, {count_, LastSize(x) / count_}));
  }

  // One for each stream or for each of its features, in a shape that broadcasts to the streams.
  static Wire Gates(Builder& builder, const Wire& gates, const Wire& streams, std::string_view what) {
    const int64_t count = streams.shape().end()[-2];
    const Shape by_stream = EndingIn(streams, 1, {1});
    const Shape& shape = gates.shape();
    const bool shared = shape == by_stream || shape == EndingIn(streams, 1, {});
    if (!shared && shape != streams.shape() && shape != EndingIn(streams, 2, {count * LastSize(streams)}))
      Invalid("{} {} does not fit the streams {}", what, ToString(shape), ToString(streams.shape()));
    return builder.Reshape(Widened(builder, gates), shared ? by_stream : streams.shape());
  }

  static Wire Like(Builder& builder, const Wire& streams, const Wire& x) {
    return builder.Cast(builder.Reshape(streams, x.shape()), x.dtype());
  }

 private:
  int64_t count_;
};

class BranchwiseRmsNormOp final : public StreamsOp {
 public:
  explicit BranchwiseRmsNormOp(NodeDef& node) : StreamsOp(node), epsilon_(node.GetFloat("epsilon", 1e-5F)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire streams = Streams(builder, inputs[0]);
    const Shape whole(streams.shape().end() - 2, streams.shape().end());
    Wire scale = inputs[1];
    if (scale && scale.shape() != Shape{whole[1]}) {
      if (scale.shape() != Shape{ElementCount(whole)}) RequireShape(TensorInputs(inputs), 1, "scale", whole);
      scale = builder.Reshape(scale, whole);
    }
    return {Like(builder, RmsNorm(builder, streams, scale, epsilon_), inputs[0])};
  }

 private:
  float epsilon_;
};

// The weighted sum of the streams.
class PreMixOp final : public StreamsOp {
 public:
  explicit PreMixOp(NodeDef& node) : StreamsOp(node), scale_(node.GetFloat("reduction_scale", 1)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire streams = Streams(builder, inputs[0]);
    const Wire weighted = builder.Add("Mul", {streams, Gates(builder, inputs[1], streams, "pre_mix")});
    return {builder.Cast(Times(builder, SumAlong(builder, weighted, -2, false), scale_), inputs[0].dtype())};
  }

 private:
  float scale_;
};

// result[k] = sum over c of stream_mix[c][k] * streams[c], plus post_mix[k] * block_output.
class PostMixOp final : public StreamsOp {
 public:
  explicit PostMixOp(NodeDef& node) : StreamsOp(node) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    Wire streams = Streams(builder, inputs[kStreams]);
    const int64_t count = streams.shape().end()[-2];
    RequireShape(tensors, kBlockOutput, "block_output", EndingIn(streams, 2, {LastSize(streams)}));
    RequireShape(tensors, kMix, "stream_mix", EndingIn(streams, 1, {count}));
    if (inputs[kMix]) {
      Ints order(streams.rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order.back(), order.end()[-2]);
      streams = builder.Add("MatMul", {builder.Transpose(Widened(builder, inputs[kMix]), order), streams});
    }
    const Wire block =
        builder.Reshape(Widened(builder, inputs[kBlockOutput]), EndingIn(streams, 2, {1, LastSize(streams)}));
    const Wire added = builder.Add("Mul", {Gates(builder, inputs[kGates], streams, "post_mix"), block});
    return {Like(builder, Plus(builder, streams, added), inputs[kStreams])};
  }

 private:
  enum Input : uint8_t { kStreams, kBlockOutput, kGates, kMix };
};

// DeepSeek-V3's router. A weight is the sigmoid of a logit, and a score is that plus the expert's bias. Each token
// chooses the best experts of its best groups.
// Outputs: the logarithms of the chosen weights among sentinels, all scores, all weights.
class GroupRouterOp final : public CompositeOp {
 public:
  explicit GroupRouterOp(NodeDef& node)
      : groups_(node.GetInt("n_group", 1)),
        chosen_groups_(node.GetInt("topk_group", 1)),
        summed_(node.GetInt("group_topk", 2)),
        chosen_(node.GetInt("top_k")),
        sentinel_(node.GetFloat("router_sentinel", -10000)) {
    if (std::min({groups_, chosen_groups_, summed_, chosen_}) < 1 || chosen_groups_ > groups_)
      Invalid("n_group={}, topk_group={}, group_topk={} and top_k={} must be positive, with topk_group <= n_group",
              groups_, chosen_groups_, summed_, chosen_);
  }

  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    const int64_t experts = tensors.Ranked(kBias, "expert_bias", 1).size();
    const int64_t tokens = ElementCount(EndingIn(inputs[kLogits], 1, {}));
    if (experts % groups_ != 0 || chosen_ > experts / groups_ * chosen_groups_)
      Invalid("{} experts do not fit n_group={}, topk_group={} and top_k={}", experts, groups_, chosen_groups_,
              chosen_);
    Wire logits = builder.Reshape(Widened(builder, inputs[kLogits]), {tokens, LastSize(inputs[kLogits])});
    RequireShape(tensors, kProjection, "projection_weight", {experts, LastSize(logits)});
    if (inputs[kProjection])
      logits = builder.Add("Gemm", {logits, Widened(builder, inputs[kProjection])}, {{"transB", 1}});
    RequireShape(tensors, kBias, "expert_bias", {LastSize(logits)});
    const Wire weights = builder.Add("Sigmoid", {logits});
    const Wire scores = Plus(builder, weights, inputs[kBias]);

    const Wire best = Best(builder, InBestGroups(builder, scores), chosen_)[1];
    const Wire kept = WithNumber(builder, "Max", builder.Add("GatherElements", {weights, best}, {{"axis", 1}}), 1e-20);
    const Wire routes = builder.Add(
        "ScatterElements", {Filled(builder, kept.dtype(), scores.shape(), sentinel_), best, builder.Add("Log", {kept})},
        {{"axis", 1}});
    return {builder.Cast(routes, inputs[kLogits].dtype()), scores, weights};
  }

 private:
  enum Input : uint8_t { kLogits, kBias, kProjection };

  // The values and their indices.
  static std::vector<Wire> Best(Builder& builder, const Wire& scores, int64_t count) {
    return builder.AddMany("TopK", 2, {scores, builder.IntList({count})}, {});
  }

  // The scores, with minus infinity for the experts of the other groups.
  Wire InBestGroups(Builder& builder, const Wire& scores) const {
    if (chosen_groups_ == groups_) return scores;
    const DType dtype = scores.dtype();
    const int64_t tokens = scores.shape()[0];
    const Wire grouped = builder.Reshape(scores, {tokens, groups_, LastSize(scores) / groups_});
    const Wire sums = SumAlong(builder, Best(builder, grouped, std::min(summed_, LastSize(grouped)))[0], -1, false);
    const Wire best = Best(builder, sums, chosen_groups_)[1];
    const Wire closed = Filled(builder, dtype, sums.shape(), -std::numeric_limits<double>::infinity());
    const Wire terms =
        builder.Add("ScatterElements", {closed, best, Filled(builder, dtype, best.shape(), 0)}, {{"axis", 1}});
    return builder.Reshape(Plus(builder, grouped, builder.Reshape(terms, {tokens, groups_, 1})), scores.shape());
  }

  int64_t groups_;
  int64_t chosen_groups_;
  int64_t summed_;  // So many of a group's best scores make its own.
  int64_t chosen_;
  float sentinel_;
};

}  // namespace

void RegisterGates(Registry& registry) {
  constexpr TypeSet kTypes = kHalfTypes | TypeSet{DType::kFloat32};
  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add({"BranchwiseRMSNorm", 1, {1, 2}, {}, kTypes, Parse<BranchwiseRmsNormOp>, kDomain});
  registry.Add({"EngramGate", 1, {5, 6}, {1, 2}, kTypes, Parse<EngramGateOp>, kDomain});
  registry.Add({"GatedAdd", 1, {3, 4}, {}, kTypes, Parse<GatedAddOp>, kDomain});
  registry.Add({"GatedRMSNorm", 1, {3, 3}, {}, kTypes, Parse<GatedRmsNormOp>, kDomain});
  registry.Add({"HyperConnectionPostMix", 1, {3, 4}, {}, kTypes, Parse<PostMixOp>, kDomain});
  registry.Add({"HyperConnectionPreMix", 1, {2, 2}, {}, kTypes, Parse<PreMixOp>, kDomain});
  registry.Add({"LinearAttentionGate", 1, {3, 4}, {1, 2}, kTypes, Parse<LinearAttentionGateOp>, kDomain});
  registry.Add({"MoEGroupRouter", 1, {2, 3}, {0, 3}, kTypes, Parse<GroupRouterOp>, kDomain});
  registry.Add({"ScaledSiLU", 1, {1, 2}, {}, kTypes, Parse<ScaledSiluOp>, kDomain});
}

}  // namespace ortlite
