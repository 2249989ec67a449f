// DynamicQuantizeLSTM: an LSTM with 8-bit weights, whose data and hidden state are quantized as they meet them.
// The products are taken in float32 from the dequantized operands.
#include "ops/recurrent/layer.h"
#include "ops/registry.h"
#include "ops/require_shape.h"

namespace ortlite {
namespace {

class DynamicQuantizeLstmOp final : public RecurrentLayerOp {
 public:
  explicit DynamicQuantizeLstmOp(NodeDef& node) : RecurrentLayerOp(node, Cell::kLstm, /*quantizes_state=*/true) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    std::vector<Wire> plain(inputs.begin(), inputs.begin() + kWeightsScale);
    plain[kData] = builder.Add("DequantizeLinear", builder.AddMany("DynamicQuantizeLinear", 3, {inputs[kData]}, {}));
    plain[kWeights] = Dequantize(builder, inputs, kWeights, kWeightsScale);
    plain[kRecurrentWeights] = Dequantize(builder, inputs, kRecurrentWeights, kRecurrentScale);
    return RecurrentLayerOp::Expand(builder, plain);
  }

 private:
  // Each scale is followed by its zero point.
  static constexpr int kWeightsScale = 8;
  static constexpr int kRecurrentScale = 10;

  // The weights are stored transposed, [directions, inputs, gates * hidden], with a scale for each direction or column.
  static Wire Dequantize(Builder& builder, const std::vector<Wire>& inputs, int weights, int scale) {
    const Inputs tensors = TensorInputs(inputs);
    const DType dtype = tensors.Typed(weights, "each of W and R", {DType::kInt8, DType::kUint8}).dtype();
    const Shape& shape = tensors.Ranked(weights, "each of W and R", 3).shape();
    tensors.Typed(scale, "a scale", {DType::kFloat32});
    tensors.Typed(scale + 1, "a zero point", {dtype});
    const auto parameter = [&](int index) {
      const bool per_column = inputs[index].rank() == 2;
      RequireShape(tensors, index, "a scale or zero point", per_column ? Shape{shape[0], shape[2]} : Shape{shape[0]});
      return builder.Reshape(builder.Cast(inputs[index], DType::kFloat32), {shape[0], 1, per_column ? shape[2] : 1});
    };
    const Wire centred = builder.Add("Sub", {builder.Cast(inputs[weights], DType::kFloat32), parameter(scale + 1)});
    return builder.Transpose(builder.Add("Mul", {centred, parameter(scale)}), {0, 2, 1});
  }
};

}  // namespace

void RegisterQuantizedLstm(Registry& registry) {
  registry.Add(
      {"DynamicQuantizeLSTM", 1, {3, 12}, {0, 3}, {DType::kFloat32}, Parse<DynamicQuantizeLstmOp>, kMicrosoftDomain});
}

}  // namespace ortlite
