// Small formulas that many composites of com.microsoft share.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/graph/builder.h"

namespace ortlite {

// A 16-bit float as float32. Any other wire, also an absent one, stays as it is.
Wire Widened(Builder& builder, const Wire& x);

// A binary operator whose second operand is a number, in the type of `x`.
Wire WithNumber(Builder& builder, std::string_view op_type, const Wire& x, double number);

// These add nothing for a factor of 1, or an absent term.
Wire Times(Builder& builder, const Wire& x, double factor);
Wire Plus(Builder& builder, const Wire& x, const Wire& term);

// x * sigmoid(x)
Wire Silu(Builder& builder, const Wire& x);

Wire SumAlong(Builder& builder, const Wire& x, int64_t axis, bool keeps_axis);
Wire Filled(Builder& builder, DType dtype, const Shape& shape, double number);

// Throws for a scalar.
int64_t LastSize(const Wire& x);

// The shape of `x`, with `sizes` in place of its last `count` axes.
Shape EndingIn(const Wire& x, int count, const Shape& sizes);

// The activations of the early operators of these names. An alpha and a beta of 1 leave Tanh and Softplus.
Wire ScaledTanh(Builder& builder, const Wire& x, float alpha, float beta);
Wire ParametricSoftplus(Builder& builder, const Wire& x, float alpha, float beta);

}  // namespace ortlite
