// The vector routines for element-wise functions and casts of any type. The usual functions of float32 are those of
// Routines::apply. Each of these look-ups gives null where there is no routine.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/simd/routines.h"
#include "ops/math/rare_function.h"

namespace ortlite::cpu {

// An argument, whose element i is at data[i & mask]. A scalar has mask 0, and lies there kScalarCopies times.
struct Elements {
  const void* data = nullptr;
  int64_t mask = -1;
};
inline constexpr int64_t kScalarCopies = 64;

// The output is either one of the arguments, or apart from them all.
struct ElementCall {
  std::array<Elements, 3> arguments;
  void* output = nullptr;
  int64_t count = 0;
  float alpha = 0;
  float beta = 0;
};

using ElementRoutine = void(const ElementCall& call);

// Functions whose results are the reference kernels', to the last bit. A division of integers by zero throws.
// kGreater and kGreaterOrEqual are kLess and kLessOrEqual with swapped arguments, and have no routines. Nor do the less
// usual functions of 8- and 16-bit integers, which give the same in int32.
ElementRoutine* ArithmeticRoutine(Isa isa, Function function, RareFunction rare, DType dtype);

// Min(Max(x, y), z).
ElementRoutine* ClampRoutine(Isa isa, DType dtype);

// x > y ? x : z, of float32.
ElementRoutine* ThresholdRoutine(Isa isa);

// Roots, powers, roundings and transcendental functions of float32 and float64.
ElementRoutine* MathRoutine(Isa isa, Function function, RareFunction rare, DType dtype);

// As CastOp. A 16-bit float is made only from float32 and float64, and becomes only float32.
ElementRoutine* CastRoutine(Isa isa, DType from, DType to);

// Fills each row of a dense output with from[row * pitch]. It may write up to kSpreadExcess bytes past the end.
using SpreadRoutine = void(const void* from, int64_t pitch, void* output, int64_t rows, int64_t columns);
inline constexpr int64_t kSpreadExcess = 64;
SpreadRoutine* SpreadRoutineFor(Isa isa, int64_t element_bytes);

}  // namespace ortlite::cpu
