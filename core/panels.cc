#include "core/panels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/weight_cache.h"

namespace ortlite {
namespace {

// The size and stride of the column axis, and then of each row axis that is longer than 1.
std::vector<std::pair<int64_t, int64_t>> Walk(const Shape& shape, const Strides& strides, const PanelFormat& format) {
  const int64_t columns = shape[format.column_axis];
  std::vector<std::pair<int64_t, int64_t>> walk = {{columns, columns > 1 ? strides[format.column_axis] : 0}};
  for (const int axis : format.row_axes) {
    if (shape[axis] > 1) walk.emplace_back(shape[axis], strides[axis]);
  }
  return walk;
}

}  // namespace

int64_t Panels::Floats(const Shape& shape, const PanelFormat& format) {
  const int64_t columns = shape[format.column_axis];
  return CheckedMultiply(ElementCount(shape) / columns, RoundUp(columns, format.lanes));
}

Panels::Panels(Shape shape, PanelFormat format, std::shared_ptr<void> memory)
    : shape_(std::move(shape)), format_(std::move(format)), memory_(std::move(memory)) {}

Tensor Panels::Restored() const {
  Tensor original = UninitializedTensor(DType::kFloat32, shape_);
  const Strides strides = DenseStrides(shape_);
  Shape row_sizes;
  Strides row_strides;
  for (const int axis : format_.row_axes) {
    row_sizes.push_back(shape_[axis]);
    row_strides.push_back(strides[axis]);
  }
  const int64_t rows = ElementCount(row_sizes);
  const int64_t columns = shape_[format_.column_axis];
  const int64_t step = strides[format_.column_axis];
  const float* from = data();
  for (int64_t first = 0; first < columns; first += format_.panel_columns) {
    const int64_t count = std::min(format_.panel_columns, columns - first);
    for (int64_t row = 0; row < rows; ++row, from += RoundUp(count, format_.lanes)) {
      float* to = static_cast<float*>(original.data()) + OffsetAt(row, row_sizes, row_strides) + first * step;
      for (int64_t column = 0; column < count; ++column) to[column * step] = from[column];
    }
  }
  return original;
}

Tensor Panels::Restored(WeightCache& cache) const {
  const std::shared_ptr<void> memory = cache.Get(memory_, data(), "restored", [&] { return Restored().owner(); });
  return Tensor::Borrow(DType::kFloat32, shape_, memory.get(), Device::kCpu, memory);
}

bool Panels::Holds(const Shape& shape, const Strides& strides, int64_t offset, const PanelFormat& format) const {
  return offset == 0 && format.panel_columns == format_.panel_columns && format.lanes == format_.lanes &&
         Walk(shape, strides, format) == Walk(shape_, DenseStrides(shape_), format_);
}

Tensor Panels::AsTensor() const {
  return Tensor::Borrow(DType::kFloat32, shape_, nullptr, Device::kCpu,
                        std::const_pointer_cast<Panels>(shared_from_this()));
}

}  // namespace ortlite
