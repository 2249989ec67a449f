// Checked size arithmetic, axes and broadcasting. Whatever can fail throws an Error that holds the values.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite {

inline TensorType TypeOf(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

int64_t CheckedAdd(int64_t a, int64_t b);
int64_t CheckedMultiply(int64_t a, int64_t b);

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// For b > 0.
constexpr int64_t FloorMod(int64_t a, int64_t b) { return a % b < 0 ? a % b + b : a % b; }
constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// The number of elements of a shape, or of its axes [begin, end). Refuses negative sizes and overflow.
int64_t ElementCount(std::span<const int64_t> shape);
int64_t ElementCount(const Shape& shape, int begin, int end);
int64_t ByteCount(DType dtype, int64_t elements);

// An axis in [-rank, rank) as one in [0, rank).
int NormalizeAxis(int64_t axis, int rank);

// The same for a list, in its order. A repeated axis is an error.
std::vector<int> NormalizeAxes(std::span<const int64_t> axes, int rank);

// numpy's broadcasting.
Shape BroadcastShapes(const Shape& a, const Shape& b);
bool BroadcastsTo(const Shape& from, const Shape& to);

// Steps a row-major index through `shape`. Returns false once it wraps around to zeros.
inline bool NextIndex(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// "[1,3,224,224]" and "float32[1,3,224,224]".
std::string ToString(std::span<const int64_t> shape);
std::string ToString(const TensorType& type);

}  // namespace ortlite
