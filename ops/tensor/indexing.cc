#include "ops/tensor/indexing.h"

#include <cstddef>
#include <utility>

#include "core/system/allocator.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "core/tensor/units.h"

namespace ortlite {

void GatherBlocks(const Tensor& from, int64_t base, std::span<const int64_t> offsets, int64_t block, Tensor& to,
                  int64_t to_position) {
  if (IsPlain(from.dtype())) {
    const int64_t bytes = BitWidth(from.dtype()) / 8;
    return GatherUnits(static_cast<const std::byte*>(from.data()) + base * bytes, offsets, bytes, block * bytes,
                       static_cast<std::byte*>(to.data()) + to_position * bytes);
  }
  for (const int64_t offset : offsets) {
    CopyElements(from, base + offset, to, to_position, block);
    to_position += block;
  }
}

void TakeSlices(const Tensor& from, int axis, std::vector<int64_t> indices, Tensor& to) {
  if (to.size() == 0) return;
  const auto [outer, size, inner] = AroundAxis(from.shape(), axis);
  for (int64_t& index : indices) index *= inner;
  const int64_t taken = std::ssize(indices) * inner;
  for (int64_t row = 0; row < outer; ++row) GatherBlocks(from, row * size * inner, indices, inner, to, row * taken);
}

Tensor TakeSlices(const Tensor& from, int axis, std::vector<int64_t> indices) {
  Shape shape = from.shape();
  shape[axis] = std::ssize(indices);
  Tensor result = UninitializedTensor(from.dtype(), std::move(shape));
  TakeSlices(from, axis, std::move(indices), result);
  return result;
}

void CheckElementIndices(const Tensor& data, const Tensor& indices, int axis) {
  if (indices.rank() != data.rank()) {
    Invalid("indices {} must have the rank of the data {}", ToString(indices.shape()), ToString(data.shape()));
  }
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis && indices.shape()[other] > data.shape()[other]) {
      Invalid("indices {} exceed the data {} on axis {}", ToString(indices.shape()), ToString(data.shape()), other);
    }
  }
}

std::vector<int64_t> ElementOffsets(const Tensor& data, const Tensor& indices, int axis) {
  std::vector<int64_t> offsets = Widen<int64_t>(indices);
  if (offsets.empty()) return offsets;
  Strides strides = DenseStrides(data.shape());
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  const int64_t axis_size = data.shape()[axis];
  const int64_t columns = indices.shape().back();
  std::vector<int64_t> row(indices.rank() - 1);
  auto offset = offsets.begin();
  do {
    const int64_t base = OffsetOf(row, strides);
    for (int64_t column = 0; column < columns; ++column, ++offset) {
      *offset = base + column * strides.back() + CheckedIndex(*offset, axis_size, axis) * axis_stride;
    }
  } while (NextIndex(row, indices.shape()));
  return offsets;
}

Shape SlicesShape(const Tensor& data, const Tensor& indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= indices.rank() || batch_axes > data.rank()) {
    Invalid("the data {} and indices {} have too few axes for batch_dims={}", ToString(data.shape()),
            ToString(indices.shape()), batch_axes);
  }
  for (int axis = 0; axis < batch_axes; ++axis) {
    if (data.shape()[axis] != indices.shape()[axis]) {
      Invalid("the data {} and indices {} differ on batch axis {}", ToString(data.shape()), ToString(indices.shape()),
              axis);
    }
  }
  const int64_t coordinates = indices.shape().back();
  if (coordinates > data.rank() - batch_axes) {
    Invalid("indices {} hold {} coordinates each, but the data {} has only {} axes to index", ToString(indices.shape()),
            coordinates, ToString(data.shape()), data.rank() - batch_axes);
  }
  Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  shape.insert(shape.end(), data.shape().begin() + batch_axes + coordinates, data.shape().end());
  return shape;
}

std::vector<int64_t> SliceOffsets(const Tensor& data, const Tensor& indices, int batch_axes) {
  const std::vector<int64_t> coordinates = Widen<int64_t>(indices);
  const Strides strides = DenseStrides(data.shape());
  const int end_axis = batch_axes + static_cast<int>(indices.shape().back());
  const int64_t batches = ElementCount(data.shape(), 0, batch_axes);
  const int64_t batch_size = ElementCount(data.shape(), batch_axes, data.rank());
  const int64_t slices = ElementCount(indices.shape(), batch_axes, indices.rank() - 1);
  std::vector<int64_t> offsets;
  RequireRoom(batches * slices, sizeof(int64_t));
  offsets.reserve(batches * slices);
  auto coordinate = coordinates.begin();
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      int64_t offset = batch * batch_size;
      for (int axis = batch_axes; axis < end_axis; ++axis) {
        offset += CheckedIndex(*coordinate++, data.shape()[axis], axis) * strides[axis];
      }
      offsets.push_back(offset);
    }
  }
  return offsets;
}

Tensor RealParts(const Tensor& tensor) {
  if (!kComplexTypes.Has(tensor.dtype())) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  return Tensor::Borrow(part, std::move(shape), tensor.data(), tensor.device(), tensor.owner());
}

}  // namespace ortlite
