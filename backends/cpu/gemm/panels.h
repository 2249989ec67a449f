// A weight of floats, in the arrangement that products read. It loses nothing, so no other copy need be kept.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "core/backend/weight.h"

namespace ortlite {

// The weight as a matrix: its columns lie along one axis, and its rows run through all the others. That is cut into
// panels of `panel_columns` columns, each stored row after row. The last panel may be narrower: its width is rounded
// up to a multiple of `lanes`, with zeros. Here the numbers are places in memory, for 2 rows and 5 columns, with
// panel_columns = 4 and lanes = 2:
//   0 1 2 3 |  8  (9)
//   4 5 6 7 | 10 (11)
struct PanelFormat {
  int column_axis = 0;
  AxisOrder row_axes;  // Outermost first. For a convolution, the taps and then the input channels.
  int64_t panel_columns = 0;
  int64_t lanes = 0;

  bool operator==(const PanelFormat&) const = default;
};

class Panels final : public Weight {
 public:
  // With the padding.
  static int64_t Count(const Shape& shape, const PanelFormat& format);

  // `memory` holds Count() elements of `storage`, a float type that has the weight's numbers exactly.
  Panels(TensorType type, PanelFormat format, DType storage, const std::shared_ptr<void>& memory);

  const PanelFormat& format() const { return format_; }
  const std::shared_ptr<void>& memory() const { return elements_.owner(); }
  DType storage() const { return elements_.dtype(); }

  // The elements of one row of the panel that holds `column`, with the padding.
  int64_t WidthAt(int64_t column) const;
  int64_t PlaceOf(int64_t row, int64_t column) const;

  std::optional<int> channel_axis() const override { return format_.column_axis; }
  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

 private:
  PanelFormat format_;
  int64_t rows_;
  Tensor elements_;
};

// The panels of an operand that is all of a weight in `format`, whose axes are those of the operand. Otherwise null.
const Panels* PanelsOf(const Operand& operand, const PanelFormat& format);

}  // namespace ortlite
