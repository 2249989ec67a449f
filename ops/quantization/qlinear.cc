// The com.microsoft operators that stand for a float operator between DequantizeLinear and QuantizeLinear.
// Each quantized input is followed by its scale and its optional zero point.
#include <string>
#include <utility>

#include "ops/forwarded_attributes.h"
#include "ops/quantization/parts.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

Wire Dequantize(Builder& builder, const std::vector<Wire>& inputs, int data) {
  const Inputs tensors = TensorInputs(inputs);
  tensors.Typed(data, "the quantized input", kInt8Types);
  tensors.Typed(data + 1, "the scale", {DType::kFloat32});
  return builder.Add("DequantizeLinear", {inputs[data], PerTensor(builder, inputs[data + 1], "the scale"),
                                          PerTensor(builder, inputs[data + 2], "the zero point")});
}

Wire Quantize(Builder& builder, const Wire& x, const std::vector<Wire>& inputs, int scale, DType dtype) {
  TensorInputs(inputs).Typed(scale, "the result's scale", {DType::kFloat32});
  return builder.Add("QuantizeLinear",
                     {x, PerTensor(builder, inputs[scale], "the result's scale"),
                      PerTensor(builder, inputs[scale + 1], "the result's zero point")},
                     {{"output_dtype", dtype}});
}

// The float operator is named by what follows "QLinear", and takes the same attributes. The result's scale and zero
// point come last.
template <int kOperands>
class QLinearOp final : public CompositeOp {
 public:
  explicit QLinearOp(NodeDef& node)
      : op_type_(node.op_type.substr(std::string_view("QLinear").size())),
        attributes_(ForwardedAttributes(node, op_type_)),
        channels_last_(op_type_.ends_with("Pool") && node.GetBool("channels_last", false)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> operands(kOperands);
    for (int operand = 0; operand < kOperands; ++operand) operands[operand] = Dequantize(builder, inputs, 3 * operand);
    if (channels_last_) operands[0] = ToChannelsFirst(builder, operands[0]);
    const Wire result = builder.Add(op_type_, operands, attributes_);
    return {Quantize(builder, channels_last_ ? ToChannelsLast(builder, result) : result, inputs, 3 * kOperands,
                     inputs[0].dtype())};
  }

 private:
  std::string op_type_;
  Attributes attributes_;
  bool channels_last_;
};

// The attribute `opset` names the version of Softmax.
class QLinearSoftmaxOp final : public CompositeOp {
 public:
  explicit QLinearSoftmaxOp(NodeDef& node) : axis_(node.GetInt("axis", -1)), flattens_(node.GetInt("opset") < 13) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = Dequantize(builder, inputs, 0);
    const Wire result = flattens_ ? builder.Add("Softmax", {builder.Add("Flatten", {x}, {{"axis", axis_}})})
                                  : builder.Add("Softmax", {x}, {{"axis", axis_}});
    return {Quantize(builder, builder.Reshape(result, x.shape()), inputs, 3, inputs[0].dtype())};
  }

 private:
  int64_t axis_;
  bool flattens_;
};

// The condition comes first.
class QLinearWhereOp final : public CompositeOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire result =
        builder.Add("Where", {inputs[0], Dequantize(builder, inputs, 1), Dequantize(builder, inputs, 4)});
    return {Quantize(builder, result, inputs, 7, inputs[1].dtype())};
  }
};

// The result's scale and zero point come first.
class QLinearConcatOp final : public CompositeOp {
 public:
  explicit QLinearConcatOp(NodeDef& node) : axis_(node.GetInt("axis")) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const int count = static_cast<int>(inputs.size());
    if (count % 3 != 2) Invalid("it takes two inputs and three more for each part, but has {}", count);
    std::vector<Wire> parts;
    for (int data = 2; data < count; data += 3) parts.push_back(Dequantize(builder, inputs, data));
    return {Quantize(builder, builder.Add("Concat", parts, {{"axis", axis_}}), inputs, 0, inputs[2].dtype())};
  }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterQLinear(Registry& registry) {
  for (const std::string_view name :
       {"QLinearSigmoid", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean"}) {
    registry.Add({name, 1, {2, 5}, {}, kInt8Types, Parse<QLinearOp<1>>, kMicrosoftDomain});
  }
  registry.Add({"QLinearAdd", 1, {2, 8}, {}, kInt8Types, Parse<QLinearOp<2>>, kMicrosoftDomain});
  registry.Add({"QLinearMul", 1, {2, 8}, {}, kInt8Types, Parse<QLinearOp<2>>, kMicrosoftDomain});
  registry.Add({"QLinearSoftmax", 1, {2, 5}, {}, kInt8Types, Parse<QLinearSoftmaxOp>, kMicrosoftDomain});
  registry.Add({"QLinearWhere", 1, {9, 9}, {}, kBoolType, Parse<QLinearWhereOp>, kMicrosoftDomain});
  registry.Add({"QLinearConcat", 1, {5, kVariadic}, {}, {DType::kFloat32}, Parse<QLinearConcatOp>, kMicrosoftDomain});
}

}  // namespace ortlite
