// An element-wise operator of one or two inputs, given by what it does to a single element.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "ops/math/elementwise.h"

namespace ortlite {

// Each function replaces a row of first arguments by the results. A type without a function of its own takes the next
// one: unsigned arithmetic wraps to the same bits that signed arithmetic would.
struct Formula {
  template <typename Wide>
  using Row = void (*)(std::span<Wide> x, std::span<const Wide> y, double alpha, double beta);

  Row<int64_t> on_signed = nullptr;
  Row<uint64_t> on_unsigned = nullptr;  // Also for bool.
  Row<double> on_real = nullptr;
  bool gives_bool = false;
};

// `Body` is a lambda without captures that takes (x), (x, y) or (x, alpha, beta).
template <typename Wide, typename Body>
void ApplyToRow(std::span<Wide> x, std::span<const Wide> y, double alpha, double beta) {
  for (size_t i = 0; i < x.size(); ++i) {
    if constexpr (std::is_invocable_v<Body, Wide>) {
      x[i] = static_cast<Wide>(Body()(x[i]));
    } else if constexpr (std::is_invocable_v<Body, Wide, Wide>) {
      x[i] = static_cast<Wide>(Body()(x[i], y[i]));
    } else {
      x[i] = static_cast<Wide>(Body()(x[i], alpha, beta));
    }
  }
}

// The formula that applies `Body` in each of the types `Wides`.
template <typename... Wides, typename Body>
Formula FormulaIn(Body /*body*/) {
  Formula formula;
  if constexpr ((std::is_same_v<Wides, int64_t> || ...)) formula.on_signed = ApplyToRow<int64_t, Body>;
  if constexpr ((std::is_same_v<Wides, uint64_t> || ...)) formula.on_unsigned = ApplyToRow<uint64_t, Body>;
  if constexpr ((std::is_same_v<Wides, double> || ...)) formula.on_real = ApplyToRow<double, Body>;
  return formula;
}

// For a body that depends on signs or on order.
template <typename Body>
Formula OrderedFormula(Body body) {
  return FormulaIn<double, int64_t, uint64_t>(body);
}

inline Formula Predicate(Formula formula) {
  formula.gives_bool = true;
  return formula;
}

class FormulaOp : public ElementwiseOp {
 public:
  FormulaOp(Function function, const Formula& formula, float alpha = 0, float beta = 0)
      : ElementwiseOp(function, alpha, beta), formula_(formula) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  Formula formula_;
};

OpPointer MakeFormulaOp(Function function, const Formula& formula, float alpha = 0, float beta = 0);

// Arithmetic on wide types in which integers wrap and NaN spreads.

template <typename Wide>
Wide WrappingAdd(Wide a, Wide b) {
  if constexpr (std::is_same_v<Wide, int64_t>) return static_cast<Wide>(WrappingAdd<uint64_t>(a, b));
  return a + b;
}

template <typename Wide>
Wide WrappingMultiply(Wide a, Wide b) {
  if constexpr (std::is_same_v<Wide, int64_t>) return static_cast<Wide>(WrappingMultiply<uint64_t>(a, b));
  return a * b;
}

inline double Magnitude(double x) { return std::abs(x); }
inline int64_t Magnitude(int64_t x) { return x < 0 ? WrappingMultiply<int64_t>(x, -1) : x; }
inline uint64_t Magnitude(uint64_t x) { return x; }

template <typename Wide>
Wide Larger(Wide a, Wide b) {
  return a >= b || std::isnan(a) ? a : b;
}

template <typename Wide>
Wide Smaller(Wide a, Wide b) {
  return a <= b || std::isnan(a) ? a : b;
}

}  // namespace ortlite
