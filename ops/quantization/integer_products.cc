// Matrix products and convolutions of 8-bit operands. Sums of integers are exact, and wrap at 32 bits.
#include <algorithm>
#include <memory>

#include "ops/quantization/integer_sums.h"
#include "ops/quantization/parts.h"
#include "ops/registry.h"

namespace ortlite {
namespace {

constexpr TypeSet kOperandTypes = kInt8Types | kFloat8Types;

Wire ZeroOf(const Wire& x, const Wire& zero) {
  if (zero && zero.dtype() != x.dtype()) {
    Invalid("a zero point is {}, but its data is {}", Name(zero.dtype()), Name(x.dtype()));
  }
  return zero;
}

// x - zero, computed in `dtype`.
Wire Centred(Builder& builder, const Wire& x, const Wire& zero, DType dtype) {
  if (!ZeroOf(x, zero)) return builder.Cast(x, dtype);
  return builder.Add("Sub", {builder.Cast(x, dtype), builder.Cast(zero, dtype)});
}

Wire CentredProduct(Builder& builder, const Wire& a, const Wire& b, const Wire& a_zero, const Wire& b_zero,
                    DType dtype) {
  return builder.Add("MatMul", {Centred(builder, a, a_zero, dtype), Centred(builder, b, b_zero, dtype)});
}

Wire AsScale(Builder& builder, const Wire& scale) {
  if (!scale) Invalid("a scale is absent");
  if (!kFloatTypes.Has(scale.dtype())) Invalid("a scale must be a float, but is {}", Name(scale.dtype()));
  return builder.Cast(scale, DType::kFloat32);
}

Wire Scaled(Builder& builder, const Wire& sums, const Wire& scale) {
  return builder.Add("Mul", {builder.Cast(sums, DType::kFloat32), scale});
}

// Takes `sums` from their own `scale` to the result's.
Wire Requantize(Builder& builder, const Wire& sums, const Wire& scale, const Wire& result_scale,
                const Wire& result_zero) {
  const Wire factor =
      builder.Add("Div", {scale, AsScale(builder, PerTensor(builder, result_scale, "the result's scale"))});
  return builder.Add("QuantizeLinear", {Scaled(builder, sums, factor), builder.Scalar(DType::kFloat32, 1),
                                        PerTensor(builder, result_zero, "the result's zero point")});
}

// A * B, where the scale and zero point may vary with the rows of A and with the columns of B.
class Product {
 public:
  Product(Builder& builder, const Wire& a, const Wire& b, bool transpose_b = false)
      : builder_(builder),
        a_is_vector_(a.rank() == 1),
        b_is_vector_(b.rank() == 1),
        a_(a_is_vector_ ? builder.Reshape(a, {1, a.shape()[0]}) : a),
        b_(b_is_vector_ ? builder.Reshape(b, {b.shape()[0], 1}) : b) {
    if (transpose_b) b_ = builder.Transpose(b_, {1, 0});
    if (a_.rank() < 2 || b_.rank() < 2 || a_.shape().back() != b_.shape().end()[-2]) {
      Invalid("matrices of shapes {} and {} cannot be multiplied", ToString(a.shape()), ToString(b.shape()));
    }
  }

  // int32, or float32 if an operand holds floats.
  Wire Sums(const Wire& a_zero, const Wire& b_zero) const {
    const int64_t depth = a_.shape().back();
    const bool integers = kInt8Types.Has(a_.dtype()) && kInt8Types.Has(b_.dtype());
    const Wire row_zero = ZeroOf(a_, PerRow(a_zero));
    const Wire column_zero = ZeroOf(b_, PerColumn(b_zero));
    if (integers && depth > 0)
      return builder_.AddOp(std::make_shared<IntegerSumsOp>(), {a_, b_, row_zero, column_zero})[0];
    return CentredProduct(builder_, a_, b_, row_zero, column_zero, integers ? DType::kInt32 : DType::kFloat32);
  }

  // The scale of the sums.
  Wire Scale(const Wire& a_scale, const Wire& b_scale) const {
    return builder_.Add("Mul", {AsScale(builder_, PerRow(a_scale)), AsScale(builder_, PerColumn(b_scale))});
  }

  // The same for two factors in either order, each of which broadcasts to the sums. A list runs along the columns,
  // unless it fits only the rows.
  Wire ScaleInAnyOrder(const Wire& first, const Wire& second, const Shape& sums) const {
    const auto fitted = [&](const Wire& scale) {
      if (scale.tensor().size() == 1) return builder_.Reshape(scale, {});
      return BroadcastsTo(scale.shape(), sums) ? scale : PerRow(scale);
    };
    return builder_.Add("Mul", {AsScale(builder_, fitted(first)), AsScale(builder_, fitted(second))});
  }

  // Drops the axes that vectors were given.
  Wire Finish(const Wire& result) const {
    Shape shape = result.shape();
    if (a_is_vector_) shape.erase(shape.end() - 2);
    if (b_is_vector_) shape.pop_back();
    return builder_.Reshape(result, shape);
  }

 private:
  Wire PerRow(const Wire& parameter) const {
    const bool list = parameter && parameter.rank() == 1;
    return Checked(list ? builder_.Reshape(parameter, {parameter.shape()[0], 1}) : parameter, a_.shape(),
                   a_.rank() - 1);
  }

  Wire PerColumn(const Wire& parameter) const { return Checked(parameter, b_.shape(), b_.rank() - 2); }

  Wire Checked(const Wire& parameter, Shape shape, int summed_axis) const {
    if (!parameter) return parameter;
    if (parameter.tensor().size() == 1) return builder_.Reshape(parameter, {});
    shape[summed_axis] = 1;
    if (!BroadcastsTo(parameter.shape(), shape)) {
      Invalid("a scale or zero point of shape {} does not broadcast to {}", ToString(parameter.shape()),
              ToString(shape));
    }
    return parameter;
  }

  Builder& builder_;
  bool a_is_vector_;
  bool b_is_vector_;
  Wire a_;
  Wire b_;
};

Wire AddBias(Builder& builder, const Wire& x, const Wire& bias) {
  if (!bias) return x;
  if (!BroadcastsTo(bias.shape(), x.shape())) {
    Invalid("a bias of shape {} does not broadcast to the product's {}", ToString(bias.shape()), ToString(x.shape()));
  }
  return builder.Add("Add", {x, bias});
}

// Inputs: A, B, and their optional zero points.
class MatMulIntegerOp final : public IntegerMatMulOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).Typed(1, "B", kInt8Types);
    const Product product(builder, inputs[0], inputs[1]);
    return {product.Finish(product.Sums(inputs[2], inputs[3]))};
  }
};

// Inputs: A and B, each followed by its scale and zero point, then those of the result.
class QLinearMatMulOp final : public IntegerMatMulOp {
 public:
  bool IsRightOperand(int input) const override { return input == 3; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).Typed(3, "B", kOperandTypes);
    const Product product(builder, inputs[0], inputs[3]);
    const Wire sums = product.Sums(inputs[2], inputs[5]);
    return {product.Finish(Requantize(builder, sums, product.Scale(inputs[1], inputs[4]), inputs[6], inputs[7]))};
  }
};

// Inputs: A, B, their scales, their optional zero points, the optional bias.
class MatMulIntegerToFloatOp final : public IntegerMatMulOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    TensorInputs(inputs).Typed(1, "B", kInt8Types);
    const Product product(builder, inputs[0], inputs[1]);
    const Wire sums = product.Sums(inputs[4], inputs[5]);
    // onnxruntime's optimizer takes the scales from a Mul, and cannot tell which is whose.
    const Wire result = Scaled(builder, sums, product.ScaleInAnyOrder(inputs[2], inputs[3], sums.shape()));
    const Wire bias = inputs[6] ? builder.Cast(inputs[6], DType::kFloat32) : Wire();
    return {product.Finish(builder.Cast(AddBias(builder, result, bias), inputs[2].dtype()))};
  }
};

// Inputs: A as floats, B, its scale, its optional zero point, the optional bias.
class DynamicQuantizeMatMulOp final : public IntegerMatMulOp {
 public:
  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const std::vector<Wire> a = builder.AddMany("DynamicQuantizeLinear", 3, {inputs[0]}, {});
    return MatMulIntegerToFloatOp().Expand(builder, {a[0], inputs[1], a[1], inputs[2], a[2], inputs[3], inputs[4]});
  }
};

// Inputs: A and B, each followed by its scale and zero point, the optional int32 C, and the result's scale and zero
// point, without which it is float32.
class QGemmOp final : public IntegerMatMulOp {
 public:
  explicit QGemmOp(NodeDef& node)
      : alpha_(node.GetFloat("alpha", 1)),
        transpose_a_(node.GetBool("transA", false)),
        transpose_b_(node.GetBool("transB", false)) {
    if (node.HasInput(8) && !node.HasInput(7)) Invalid("y_zero_point is given without y_scale");
  }

  bool IsRightOperand(int input) const override { return input == 3 && !transpose_b_; }

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Inputs tensors = TensorInputs(inputs);
    tensors.Ranked(0, "A", 2);
    tensors.Ranked(3, "B", 2);
    tensors.Typed(3, "B", kInt8Types);
    const Product product(builder, transpose_a_ ? builder.Transpose(inputs[0], {1, 0}) : inputs[0], inputs[3],
                          transpose_b_);
    const Wire sums = AddBias(builder, product.Sums(inputs[2], inputs[5]), inputs[6]);
    const Wire scale =
        builder.Add("Mul", {product.Scale(inputs[1], inputs[4]), builder.Scalar(DType::kFloat32, alpha_)});
    return {inputs[7] ? Requantize(builder, sums, scale, inputs[7], inputs[8]) : Scaled(builder, sums, scale)};
  }

 private:
  double alpha_;
  bool transpose_a_;
  bool transpose_b_;
};

// One number, or one for each filter, in a shape of `rank` axes that broadcasts along the others.
Wire PerFilter(Builder& builder, const Wire& parameter, const Wire& weights, int rank) {
  if (!parameter) return parameter;
  if (parameter.tensor().size() == 1) return builder.Reshape(parameter, {});
  if (parameter.shape() != Shape{weights.shape()[0]}) {
    Invalid("a scale, zero point or bias of shape {} does not fit weights {}", ToString(parameter.shape()),
            ToString(weights.shape()));
  }
  Shape shape(rank, 1);
  shape[0] = weights.shape()[0];
  return builder.Reshape(parameter, shape);
}

Wire Convolve(Builder& builder, const OpPointer& sums, const Wire& x, const Wire& x_zero, const Wire& weights,
              const Wire& weights_zero) {
  if (!kInt8Types.Has(weights.dtype()) || weights.rank() < 3) {
    Invalid("the weights must be 8-bit integers with three axes or more, but are {}",
            ToString(TypeOf(weights.tensor())));
  }
  return builder.AddOp(sums, {x, weights, ZeroOf(x, PerTensor(builder, x_zero, "the input's zero point")),
                              ZeroOf(weights, PerFilter(builder, weights_zero, weights, 1))})[0];
}

// Inputs: data, weights, and their optional zero points.
class ConvIntegerOp final : public CompositeOp {
 public:
  explicit ConvIntegerOp(NodeDef& node) : sums_(std::make_shared<IntegerSumsOp>(std::make_shared<ConvOp>(node))) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    return {Convolve(builder, sums_, inputs[0], inputs[2], inputs[1], inputs[3])};
  }

 private:
  OpPointer sums_;
};

// Inputs: data and weights, each followed by its scale and zero point, those of the result, the optional int32 bias.
class QLinearConvOp final : public CompositeOp {
 public:
  explicit QLinearConvOp(NodeDef& node)
      : sums_(std::make_shared<IntegerSumsOp>(std::make_shared<ConvOp>(node))),
        channels_last_(node.GetBool("channels_last", false)) {}

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override {
    const Wire x = channels_last_ ? ToChannelsFirst(builder, inputs[0]) : inputs[0];
    const Wire& weights = inputs[3];
    const Wire products = Convolve(builder, sums_, x, inputs[2], weights, inputs[5]);
    const Wire sums = AddBias(builder, products, PerFilter(builder, inputs[8], weights, x.rank() - 1));
    const Wire scale = builder.Add("Mul", {AsScale(builder, PerTensor(builder, inputs[1], "the input's scale")),
                                           AsScale(builder, PerFilter(builder, inputs[4], weights, x.rank() - 1))});
    const Wire result = Requantize(builder, sums, scale, inputs[6], inputs[7]);
    return {channels_last_ ? ToChannelsLast(builder, result) : result};
  }

 private:
  OpPointer sums_;
  bool channels_last_;
};

}  // namespace

Wire SpellOutIntegerSums(Builder& builder, const Wire& a, const Wire& b, const Wire& a_zero, const Wire& b_zero) {
  constexpr int64_t kExactDepth = 256;  // 256 * 255 * 255 < 2^24, so float32 sums that many products exactly.
  constexpr int64_t kMostSlices = 128;
  const int64_t depth = a.shape().back();
  if (depth > kExactDepth * kMostSlices) return CentredProduct(builder, a, b, a_zero, b_zero, DType::kInt32);
  const Wire left = Centred(builder, a, a_zero, DType::kFloat32);
  const Wire right = Centred(builder, b, b_zero, DType::kFloat32);
  Wire total;
  for (int64_t begin = 0; begin < depth; begin += kExactDepth) {
    const int64_t end = std::min(depth, begin + kExactDepth);
    const Wire part = builder.Cast(builder.Add("MatMul", {builder.Slice(left, a.rank() - 1, begin, end),
                                                          builder.Slice(right, b.rank() - 2, begin, end)}),
                                   DType::kInt32);
    total = total ? builder.Add("Add", {total, part}) : part;
  }
  return total;
}

void RegisterIntegerProducts(Registry& registry) {
  registry.Add({"MatMulInteger", 10, {2, 4}, {}, kInt8Types, Parse<MatMulIntegerOp>});
  registry.Add({"QLinearMatMul", 10, {8, 8}, {}, kOperandTypes, Parse<QLinearMatMulOp>});
  registry.Add({"ConvInteger", 10, {2, 4}, {}, kInt8Types, Parse<ConvIntegerOp>});
  registry.Add({"QLinearConv", 10, {8, 9}, {}, kInt8Types, Parse<QLinearConvOp>});
  registry.Add({"QLinearConv", 1, {8, 9}, {}, kInt8Types, Parse<QLinearConvOp>, kMicrosoftDomain});
  registry.Add({"QGemm", 1, {5, 9}, {}, kInt8Types, Parse<QGemmOp>, kMicrosoftDomain});
  registry.Add({"MatMulIntegerToFloat", 1, {4, 7}, {}, kInt8Types, Parse<MatMulIntegerToFloatOp>, kMicrosoftDomain});
  registry.Add(
      {"DynamicQuantizeMatMul", 1, {3, 5}, {}, {DType::kFloat32}, Parse<DynamicQuantizeMatMulOp>, kMicrosoftDomain});
}

}  // namespace ortlite
