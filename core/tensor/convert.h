// Numbers of any element type as one of a few wide C++ types, and back. Reference kernels widen, compute and narrow,
// so that each is written once for floats and at most once for integers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite {

// Wide is double, float, int64_t or uint64_t. Any real or bool tensor may be read as any of them: integers wrap into
// integers, and floats are truncated into integers, saturating, with NaN as 0.
// Elements [first, first + out.size()), or all of them.
template <typename Wide>
void Widen(const Tensor& tensor, int64_t first, std::span<Wide> out);
template <typename Wide>
std::vector<Wide> Widen(const Tensor& tensor);

// Writes elements from `first` on. Floats round to nearest even, those of 8 bits or fewer saturating; integers
// wrap; bool is "not zero".
template <typename Wide>
void Narrow(std::span<const Wide> values, Tensor& tensor, int64_t first = 0);
template <typename Wide>
void Narrow(const std::vector<Wide>& values, Tensor& tensor) {
  Narrow(std::span<const Wide>(values), tensor);
}

// One float of 8 bits or fewer, as the Cast operator defines them. float8e8m0 is rounded up here.
uint8_t EncodeTinyFloat(DType dtype, double value, bool saturate);
double DecodeTinyFloat(DType dtype, uint8_t bits);

// A rank-0 tensor of any real type, and a rank-1 int64 tensor.
Tensor ScalarTensor(DType dtype, double value);
Tensor IntsTensor(const std::vector<int64_t>& values);

}  // namespace ortlite
