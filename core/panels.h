// A float32 weight in the arrangement that products read. It loses nothing, so no other copy need be kept.
#pragma once

#include <cstdint>
#include <memory>

#include "core/elements.h"
#include "core/shape.h"

namespace ortlite {

class WeightCache;

// The weight as a matrix: its columns lie along one axis, and its rows run through all the others. That is cut into
// panels of `panel_columns` columns, each stored row after row. The last panel may be narrower: its width is rounded
// up to a multiple of `lanes`, with zeros.
struct PanelFormat {
  int column_axis = 0;
  AxisOrder row_axes;  // Outermost first. For a convolution, the taps and then the input channels.
  int64_t panel_columns = 0;
  int64_t lanes = 0;

  bool operator==(const PanelFormat&) const = default;
};

class Panels : public std::enable_shared_from_this<Panels> {
 public:
  static int64_t Floats(const Shape& shape, const PanelFormat& format);

  // `memory` holds Floats() floats.
  Panels(Shape shape, PanelFormat format, std::shared_ptr<void> memory);

  const Shape& shape() const { return shape_; }
  const PanelFormat& format() const { return format_; }
  const std::shared_ptr<void>& memory() const { return memory_; }
  const float* data() const { return static_cast<const float*>(memory_.get()); }

  // The row-major original: made anew, or once for all that share `cache`.
  Tensor Restored() const;
  Tensor Restored(WeightCache& cache) const;

  // Whether the view of the original with `shape`, `strides` and `offset` is all of it, and would have these panels
  // in `format`, whose axes are those of the view.
  bool Holds(const Shape& shape, const Strides& strides, int64_t offset, const PanelFormat& format) const;

  // How a graph holds it: as a placeholder that owns it. Shape functions treat it like data of the run.
  Tensor AsTensor() const;

 private:
  Shape shape_;
  PanelFormat format_;
  std::shared_ptr<void> memory_;
};

// Null unless the tensor came from Panels::AsTensor.
inline std::shared_ptr<const Panels> PanelsOf(const Tensor& tensor) {
  return HasElements(tensor) ? nullptr : std::static_pointer_cast<const Panels>(tensor.owner());
}

inline bool IsConstant(const Tensor& tensor) { return HasElements(tensor) || tensor.owner() != nullptr; }

}  // namespace ortlite
