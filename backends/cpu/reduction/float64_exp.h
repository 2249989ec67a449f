#pragma once

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/element_routines.h"

namespace ortlite::cpu {

// The exponential of an array of float64. WebAssembly has no vector routine for it.
inline ElementRoutine* Float64ExpRoutine(Isa isa) {
  if (ElementRoutine* routine = MathRoutine(isa, Function::kExp, {}, DType::kFloat64)) return routine;
  return [](const ElementCall& call) {
    const auto* input = static_cast<const double*>(call.arguments[0].data);
    std::transform(input, input + call.count, static_cast<double*>(call.output), [](double x) { return std::exp(x); });
  };
}

}  // namespace ortlite::cpu
