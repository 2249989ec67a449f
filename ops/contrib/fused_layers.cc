// Parts of a decoder's layer that onnxruntime fuses for a GPU, and so saves in a model that it has optimized for one.
#include <memory>
#include <string>

#include "ops/contrib/formulas.h"
#include "ops/quantization/matmul_nbits.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

// gate * sigmoid(alpha * gate) * (up + beta). A positive limit bounds the gate from above, and `up` on both sides.
// Without a second input, the first holds both, one after the other along its last axis.
class MicrosoftSwiGluOp final : public CompositeOp {
 public:
  explicit MicrosoftSwiGluOp(NodeDef& node)
      : alpha_(node.GetFloat("activation_alpha", 1)),
        beta_(node.GetFloat("activation_beta", 0)),
        limit_(node.GetFloat("limit", 0)),
        rounds_(node.GetInt("round_activation", 0) != 0) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    RequireShape(TensorInputs(inputs), 1, "up", inputs[0].shape());
    Wire gate = Widened(builder, inputs[0]);
    Wire up = Widened(builder, inputs[1]);
    if (!up) {
      const int64_t width = LastSize(gate);
      if (width % 2 != 0) Invalid("without up, the rows of gate {} must have two halves", ToString(gate.shape()));
      up = builder.Slice(gate, -1, width / 2, width);
      gate = builder.Slice(gate, -1, 0, width / 2);
    }
    if (limit_ > 0) {
      gate = WithNumber(builder, "Min", gate, limit_);
      up = WithNumber(builder, "Max", WithNumber(builder, "Min", up, limit_), -limit_);
    }
    gate = builder.Add("Mul", {gate, builder.Add("Sigmoid", {Times(builder, gate, alpha_)})});
    if (rounds_) gate = Widened(builder, builder.Cast(gate, inputs[0].dtype()));
    if (beta_ != 0) up = WithNumber(builder, "Add", up, beta_);
    return {builder.Cast(builder.Add("Mul", {gate, up}), inputs[0].dtype())};
  }

 private:
  float alpha_;
  float beta_;
  float limit_;
  bool rounds_;
};

// A MatMulNBits with as many columns as the attribute `columns` says.
OpPointer ParseProjection(const NodeDef& node, std::string_view columns) {
  return std::make_shared<MatMulNBitsOp>(NodeDef{.attributes = {{"N", node.GetInt(columns)},
                                                                {"K", node.GetInt("K")},
                                                                {"bits", node.GetInt("bits", 4)},
                                                                {"block_size", node.GetInt("block_size", 32)},
                                                                {"accuracy_level", node.GetInt("accuracy_level", 0)}}});
}

// Inputs: data, the optional skip that is added to it, the optional scale of an RMS norm of their sum; and then the
// codes, scales and optional bias of each projection of that. The sum is the last output.
class NormalizedProjectionsOp : public CompositeOp {
 protected:
  NormalizedProjectionsOp(const NodeDef& node, float epsilon, std::initializer_list<std::string_view> columns)
      : epsilon_(node.GetFloat("epsilon", epsilon)) {
    for (const std::string_view name : columns) projections_.push_back(ParseProjection(node, name));
  }

  std::vector<Wire> Project(Builder& builder, const std::vector<Wire>& inputs) const {
    RequireShape(TensorInputs(inputs), 2, "norm_scale", {LastSize(inputs[0])});
    const Wire sum = Plus(builder, inputs[0], inputs[1]);
    const Wire data = inputs[2] ? builder.Add("RMSNormalization", {sum, inputs[2]}, {{"epsilon", epsilon_}}) : sum;
    std::vector<Wire> results;
    for (const OpPointer& projection : projections_) {
      const Wire* own = &inputs[3 + 3 * results.size()];
      TensorInputs({own[0]}).Typed(0, "each projection's B", {DType::kUint8});
      results.push_back(builder.AddOp(projection, {data, own[0], own[1], {}, {}, own[2]})[0]);
    }
    results.push_back(sum);
    return results;
  }

 private:
  float epsilon_;
  std::vector<OpPointer> projections_;
};

class QueryKeyValueOp final : public NormalizedProjectionsOp {
 public:
  explicit QueryKeyValueOp(NodeDef& node) : NormalizedProjectionsOp(node, 1e-6F, {"Nq", "Nkv", "Nkv"}) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return Project(builder, inputs);
  }
};

// silu(gate) * up
class GatedPerceptronOp final : public NormalizedProjectionsOp {
 public:
  explicit GatedPerceptronOp(NodeDef& node) : NormalizedProjectionsOp(node, 1e-5F, {"N", "N"}) {
    const std::string activation = node.GetString("activation");
    if (activation != "silu") Unsupported("the activation {} is not supported", Quoted(activation));
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const std::vector<Wire> results = Project(builder, inputs);
    return {builder.Add("Mul", {Silu(builder, results[0]), results[1]}), results[2]};
  }
};

}  // namespace

void RegisterFusedLayers(Registry& registry) {
  constexpr TypeSet kTypes = kHalfTypes | TypeSet{DType::kFloat32};
  registry.Add({"MatMulNBitsMlp", 1, {1, 9}, {1, 2}, kTypes, Parse<GatedPerceptronOp>, kMicrosoftDomain});
  registry.Add({"MatMulNBitsQkv", 1, {1, 12}, {3, 4}, kTypes, Parse<QueryKeyValueOp>, kMicrosoftDomain});
  registry.Add({"SwiGLU", 1, {1, 2}, {}, kTypes, Parse<MicrosoftSwiGluOp>, kMicrosoftDomain});
}

}  // namespace ortlite
