#include "ops/contrib/formulas.h"

namespace ortlite {

Wire Widened(Builder& builder, const Wire& x) {
  return x && kHalfTypes.Has(x.dtype()) ? builder.Cast(x, DType::kFloat32) : x;
}

Wire WithNumber(Builder& builder, std::string_view op_type, const Wire& x, double number) {
  return builder.Add(op_type, {x, builder.Scalar(x.dtype(), number)});
}

Wire Times(Builder& builder, const Wire& x, double factor) {
  return factor == 1 ? x : WithNumber(builder, "Mul", x, factor);
}

Wire Plus(Builder& builder, const Wire& x, const Wire& term) { return term ? builder.Add("Add", {x, term}) : x; }

Wire Silu(Builder& builder, const Wire& x) { return builder.Add("Mul", {x, builder.Add("Sigmoid", {x})}); }

Wire SumAlong(Builder& builder, const Wire& x, int64_t axis, bool keeps_axis) {
  return builder.Add("ReduceSum", {x, builder.IntList({axis})}, {{"keepdims", keeps_axis ? 1 : 0}});
}

Wire Filled(Builder& builder, DType dtype, const Shape& shape, double number) {
  return builder.Add("Expand", {builder.Scalar(dtype, number), builder.IntList(shape)});
}

int64_t LastSize(const Wire& x) { return x.shape()[NormalizeAxis(-1, x.rank())]; }

Shape EndingIn(const Wire& x, int count, const Shape& sizes) {
  if (x.rank() < count) Invalid("an input needs {} axes or more, but has the shape {}", count, ToString(x.shape()));
  Shape shape(x.shape().begin(), x.shape().end() - count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return shape;
}

Wire ScaledTanh(Builder& builder, const Wire& x, float alpha, float beta) {
  return Times(builder, builder.Add("Tanh", {Times(builder, x, beta)}), alpha);
}

Wire ParametricSoftplus(Builder& builder, const Wire& x, float alpha, float beta) {
  return Times(builder, builder.Add("Softplus", {Times(builder, x, beta)}), alpha);
}

}  // namespace ortlite
