// What operators that pick elements by position share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/graph/op.h"

namespace ortlite {

// An index in [-size, size) of `axis` as one in [0, size).
inline int64_t CheckedIndex(int64_t index, int64_t size, int axis) {
  if (index < -size || index >= size) Invalid("index {} is out of range for axis {} of size {}", index, axis, size);
  return index < 0 ? index + size : index;
}

// A shape as [outer, size, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis)
      : outer(ElementCount(shape, 0, axis)),
        size(shape[axis]),
        inner(ElementCount(shape, axis + 1, static_cast<int>(shape.size()))) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Copies the `block` elements at base + offset, for each offset, one after another to `to_position`.
void GatherBlocks(const Tensor& from, int64_t base, std::span<const int64_t> offsets, int64_t block, Tensor& to,
                  int64_t to_position);

// Writes the slices of `from` at valid `indices` of `axis` to `to`, or to a new tensor.
void TakeSlices(const Tensor& from, int axis, std::vector<int64_t> indices, Tensor& to);
Tensor TakeSlices(const Tensor& from, int axis, std::vector<int64_t> indices);

// GatherElements and ScatterElements: the check of the shapes, and the position in `data` that each index names.
void CheckElementIndices(const Tensor& data, const Tensor& indices, int axis);
std::vector<int64_t> ElementOffsets(const Tensor& data, const Tensor& indices, int axis);

// GatherND and ScatterND, where the last axis of `indices` holds coordinates: the checked shape of all slices that
// they name, and the position of each slice in `data`.
Shape SlicesShape(const Tensor& data, const Tensor& indices, int64_t batch_axes);
std::vector<int64_t> SliceOffsets(const Tensor& data, const Tensor& indices, int batch_axes);

// A complex tensor's elements as real ones, with a last axis of 2. Any other tensor as it is.
Tensor RealParts(const Tensor& tensor);

}  // namespace ortlite
