// Where the elements of a logical shape lie in memory. Strides and offsets count elements.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ortlite/tensor.h"

namespace ortlite {

using Strides = std::vector<int64_t>;

// Logical axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

struct Layout {
  int64_t offset = 0;
  Strides strides;  // May be zero or negative. That of an axis of size 1 means nothing.
};

AxisOrder RowMajorOrder(int rank);
AxisOrder ChannelsLastOrder(int rank);

// The axes by falling stride.
AxisOrder OrderOf(const Shape& shape, const Strides& strides);

Strides DenseStrides(const Shape& shape);
Strides DenseStrides(const Shape& shape, const AxisOrder& order);
bool IsDense(const Shape& shape, const Strides& strides, const AxisOrder& order);

// Strides that show an array as one of the shape `to` that it broadcasts to: zero along repeated axes.
Strides BroadcastStrides(const Shape& from, const Strides& strides, const Shape& to);
Strides BroadcastStrides(const Shape& from, const Shape& to);

// Strides that show an array under another shape of equal size, if that needs no copy.
std::optional<Strides> ReshapeStrides(const Shape& from, const Strides& strides, const Shape& to);

inline int64_t OffsetOf(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// The offset of the `position`th element, counted row-major.
inline int64_t OffsetAt(int64_t position, std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0 && position != 0;) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}

// A loop nest over several arrays of one shape.
struct LoopNest {
  Shape sizes;                   // Outermost first; never empty.
  std::vector<Strides> strides;  // For each array.
};

// The shortest nest that visits `shape` in `order`: axes of size 1 dropped, and neighbours merged where every array
// allows it.
LoopNest Coalesce(const Shape& shape, const AxisOrder& order, const std::vector<Strides>& strides);

}  // namespace ortlite
