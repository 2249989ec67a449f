// Elements of any real type, compared without rounding.
#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/dtype.h"
#include "ortlite/tensor.h"

namespace ortlite::cli {

// Holds every double and every 64-bit integer, on x86-64 and on 64-bit Arm under Linux.
using Exact = long double;

// Tensors are widened this many elements at a time, so that a large one needs no larger copy.
inline constexpr int64_t kBlockSize = 4096;

inline constexpr TypeSet kWholeTypes = kIntegerTypes | kTinyIntegerTypes | kBoolType;
inline constexpr TypeSet kRealTypes = kWholeTypes | kFloatTypes | kTinyFloatTypes;

// Up to kBlockSize elements from `first` on.
std::vector<Exact> ExactBlock(const Tensor& tensor, int64_t first);

struct Range {
  int64_t least = -1;  // Positions; negative unless the tensor holds a real number.
  int64_t most = -1;
  int64_t nans = 0;
};
Range RangeOf(const Tensor& tensor);

// A tensor of one real type as one of another, by the rules of Narrow.
Tensor ConvertTensor(const Tensor& tensor, DType dtype);

}  // namespace ortlite::cli
