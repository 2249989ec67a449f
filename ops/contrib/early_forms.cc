// Operators whose work others of ONNX have since taken over: the experimental ones that it retired from the default
// domain, and those that com.microsoft had first.
#include <algorithm>
#include <string>
#include <utility>

#include "ops/contrib/formulas.h"
#include "ops/forwarded_attributes.h"
#include "ops/parse_as.h"
#include "ops/refuse.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

OpPointer ParseNamesake(NodeDef& node) {
  return ParseAs(node, "", node.op_type, ForwardedAttributes(node, node.op_type));
}
OpPointer ParseGatherNd(NodeDef& node) { return ParseAs(node, "", "GatherND"); }
OpPointer ParseDynamicSlice(NodeDef& node) { return ParseAs(node, "", "Slice"); }
OpPointer ParseIdentity(NodeDef& node) { return ParseAs(node, "", "Identity"); }

// ScaledTanh and ParametricSoftplus.
class ScaledActivationOp final : public CompositeOp {
 public:
  explicit ScaledActivationOp(NodeDef& node)
      : formula_(node.op_type == "ScaledTanh" ? ScaledTanh : ParametricSoftplus),
        alpha_(node.GetFloat("alpha", 1)),
        beta_(node.GetFloat("beta", 1)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Cast(formula_(builder, Widened(builder, inputs[0]), alpha_, beta_), inputs[0].dtype())};
  }

 private:
  Wire (*formula_)(Builder&, const Wire&, float, float);
  float alpha_;
  float beta_;
};

// Affine, and Scale, which has no term.
class AffineOp final : public CompositeOp {
 public:
  explicit AffineOp(NodeDef& node)
      : factor_(node.GetFloat(node.op_type == "Affine" ? "alpha" : "scale", 1)),
        term_(node.op_type == "Affine" ? node.GetFloat("beta", 0) : 0) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire scaled = Times(builder, Widened(builder, inputs[0]), factor_);
    return {builder.Cast(term_ == 0 ? scaled : WithNumber(builder, "Add", scaled, term_), inputs[0].dtype())};
  }

 private:
  float factor_;
  float term_;
};

class ImageScalerOp final : public CompositeOp {
 public:
  explicit ImageScalerOp(NodeDef& node) : scale_(node.GetFloat("scale", 1)), biases_(node.GetFloats("bias")) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const int64_t channels = TensorInputs(inputs).Ranked(0, "the picture", 4).shape()[1];
    Wire result = Times(builder, Widened(builder, inputs[0]), scale_);
    if (!biases_.empty()) {
      if (std::ssize(biases_) != channels) Invalid("bias has {} values for {} channels", biases_.size(), channels);
      const Wire biases = builder.Constant(Tensor::From<float>({channels, 1, 1}, biases_));
      result = Plus(builder, result, builder.Cast(biases, result.dtype()));
    }
    return {builder.Cast(result, inputs[0].dtype())};
  }

 private:
  float scale_;
  std::vector<float> biases_;
};

class CropOp final : public CompositeOp {
 public:
  explicit CropOp(NodeDef& node) : border_(node.GetInts("border")), sizes_(node.GetInts("scale")) {
    if (border_.size() != 4 || std::ranges::min(border_) < 0)
      Invalid("border must be the four widths left, top, right and bottom, not {}", ToString(border_));
    if (!sizes_.empty() && (sizes_.size() != 2 || std::ranges::min(sizes_) < 0))
      Invalid("scale must be a height and a width, not {}", ToString(sizes_));
  }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Shape& shape = TensorInputs(inputs).Ranked(0, "the picture", 4).shape();
    Wire result = inputs[0];
    for (const int axis : {2, 3}) {
      const int64_t begin = border_[3 - axis];
      const int64_t end = sizes_.empty() ? shape[axis] - border_[5 - axis] : CheckedAdd(begin, sizes_[axis - 2]);
      if (begin > end || end > shape[axis])
        Invalid("border {} and scale {} do not fit the picture {}", ToString(border_), ToString(sizes_),
                ToString(shape));
      result = builder.Slice(result, axis, begin, end);
    }
    return {result};
  }

 private:
  Ints border_;
  Ints sizes_;
};

// Its amounts may have a leading axis of 1.
class MicrosoftPadOp final : public CompositeOp {
 public:
  explicit MicrosoftPadOp(NodeDef& node) : mode_(node.GetString("mode", "constant")) {}

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Pad", {inputs[0], builder.Reshape(inputs[1], {-1}), inputs[2]}, {{"mode", mode_}})};
  }

 private:
  std::string mode_;
};

// Its step is optional.
class MicrosoftRangeOp final : public CompositeOp {
 public:
  bool ReadsValue(int /*input*/) const override { return true; }
  bool IsSharp() const override { return true; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Range", {inputs[0], inputs[1], inputs[2] ? inputs[2] : builder.Scalar(inputs[0].dtype(), 1)})};
  }
};

class ExpandDimsOp final : public CompositeOp {
 public:
  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {builder.Add("Unsqueeze", {inputs[0], builder.IntList({TensorInputs(inputs).Int(1, "axis")})})};
  }
};

// Outputs: the values in the order of their first appearance, the place of each element among those, their counts.
class MicrosoftUniqueOp final : public DynamicOp {
 public:
  MicrosoftUniqueOp()
      : unique_(ParseAs({.inputs_present = {true}, .outputs_present = {true, true, true, true}}, "", "Unique",
                        {{"sorted", 0}})) {}

  bool IsSharp() const override { return true; }

  std::vector<Value> Evaluate(std::vector<Value>& inputs, DynamicContext& context) const override {
    TensorInputs(inputs).Ranked(0, "x", 1);
    std::vector<Value> outputs = static_cast<const DynamicOp&>(*unique_).Evaluate(inputs, context);
    outputs.erase(outputs.begin() + 1);
    return outputs;
  }

 private:
  OpPointer unique_;
};

// The sums wrap at 32 bits, and are unsigned only if both operands are.
class MatMulInteger16Op final : public CompositeOp {
 public:
  static constexpr TypeSet kTypes = {DType::kInt16, DType::kUint16};

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const DType right = TensorInputs(inputs).Typed(1, "B", kTypes).dtype();
    const DType dtype = right == DType::kUint16 && inputs[0].dtype() == right ? DType::kUint32 : DType::kInt32;
    return {builder.Add("MatMul", {builder.Cast(inputs[0], dtype), builder.Cast(inputs[1], dtype)})};
  }
};

// Inputs: data, weights, the optional pads, the optional bias.
class DynamicPadsConvTransposeOp final : public CompositeOp {
 public:
  explicit DynamicPadsConvTransposeOp(NodeDef& node) {
    RefuseAttributes(node, {"pads", "output_shape"});
    attributes_ = ForwardedAttributes(node, "ConvTranspose");
  }

  bool ReadsValue(int input) const override { return input == 2; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    Attributes attributes = attributes_;
    if (inputs[2]) attributes.emplace_back("pads", TensorInputs(inputs).Ints(2, "Pads"));
    return {builder.Add("ConvTranspose", {inputs[0], inputs[1], inputs[3]}, std::move(attributes))};
  }

 private:
  Attributes attributes_;
};

}  // namespace

void RegisterEarlyForms(Registry& registry) {
  registry.Add({"Affine", 1, {}, {}, kFloatTypes, Parse<AffineOp>});
  registry.Add({"Crop", 1, {}, {}, kFloatTypes, Parse<CropOp>});
  registry.Add({"DynamicSlice", 1, {3, 4}, {}, kAllTypes, ParseDynamicSlice});
  registry.Add({"ImageScaler", 1, {}, {}, kFloatTypes, Parse<ImageScalerOp>});
  registry.Add({"ParametricSoftplus", 1, {}, {}, kFloatTypes, Parse<ScaledActivationOp>});
  registry.Add({"Scale", 1, {}, {}, kFloatTypes, Parse<AffineOp>});
  registry.Add({"ScaledTanh", 1, {}, {}, kFloatTypes, Parse<ScaledActivationOp>});
  // onnxruntime saves these where a value changes devices. Placement decides that anew.
  registry.Add({"MemcpyFromHost", 1, {}, {}, kAllTypes, ParseIdentity});
  registry.Add({"MemcpyToHost", 1, {}, {}, kAllTypes, ParseIdentity});

  constexpr std::string_view kDomain = kMicrosoftDomain;
  registry.Add(
      {"ConvTransposeWithDynamicPads", 1, {2, 4}, {}, kFloatTypes, Parse<DynamicPadsConvTransposeOp>, kDomain});
  registry.Add({"ExpandDims", 1, {2, 2}, {}, kAllTypes, Parse<ExpandDimsOp>, kDomain});
  registry.Add({"GatherND", 1, {2, 2}, {}, kAllTypes, ParseGatherNd, kDomain});
  registry.Add({"GridSample", 1, {2, 2}, {}, kNumericTypes, ParseNamesake, kDomain});
  registry.Add({"MatMulInteger16", 1, {2, 2}, {}, MatMulInteger16Op::kTypes, Parse<MatMulInteger16Op>, kDomain});
  registry.Add({"Pad", 1, {2, 3}, {}, kFloatTypes, Parse<MicrosoftPadOp>, kDomain});
  registry.Add({"Range", 1, {2, 3}, {}, kFloatTypes | kSignedTypes, Parse<MicrosoftRangeOp>, kDomain});
  registry.Add({"SampleOp", 1, {}, {}, kNumericTypes, ParseIdentity, kDomain});
  registry.Add({"Trilu", 1, {1, 2}, {}, kAllTypes, ParseNamesake, kDomain});
  registry.Add({"Unique", 1, {}, {3, 3}, kNumericTypes | kBoolType | kStringType, Parse<MicrosoftUniqueOp>, kDomain});
}

}  // namespace ortlite
