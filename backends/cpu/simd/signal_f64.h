// The vector routines that compute signals in float64: Fourier transforms and normal noise.
#pragma once

#include <complex>
#include <cstdint>

#include "ortlite/model.h"

namespace ortlite::cpu {

// A pass of Stockham's transform, which needs no reordering. Each lane has a transform of its own, and a sample is a
// vector of real parts and one of imaginary parts. With m = length / radix / stride, for p < m, q < stride and k <
// radix:
//   to[q + stride * (radix * p + k)] = roots[stride * p * k] * the kth frequency of from[q + stride * (p + m * j)]
struct FourierPass {
  static constexpr int64_t kLargestRadix = 31;

  const std::complex<double>* roots = nullptr;  // roots[n] = exp(-2 pi i n / length)
  int64_t length = 1;
  int64_t radix = 1;
  int64_t stride = 1;  // The product of the earlier passes' radices.
};

// The functions are null where Highway has no vectors of float64.
struct SignalRoutines {
  int64_t lanes = 0;

  void (*fourier_pass)(const FourierPass& pass, const double* from, double* to) = nullptr;

  // output = offset + scale * Generator::Normal of the uniform numbers `first` and `second`, for whole vectors. Its
  // logarithm and cosine differ from the C library's in the last bits, so it gives NaN wherever that could change the
  // float. Returns whether it did.
  bool (*box_muller)(const double* first, const double* second, double offset, double scale, float* output,
                     int64_t count) = nullptr;
};

const SignalRoutines& SignalRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
