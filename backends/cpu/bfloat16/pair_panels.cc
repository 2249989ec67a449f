#include "backends/cpu/bfloat16/pair_panels.h"

#include <array>
#include <bit>
#include <utility>

#include "ops/tensor/cast.h"

namespace ortlite::cpu {

void PackPairs(const Bfloat16Routines& routines, const StridedMatrix& from, int64_t rows, int64_t columns,
               const PairTarget& to) {
  constexpr int64_t kRowsAtOnce = 64;
  const Routines& simd = routines.simd;
  alignas(kAlignment) std::array<float, kRowsAtOnce * kMostPanelColumns> floats;
  for (int64_t column = 0; column < columns; column += simd.panel_columns) {
    const int64_t count = std::min(simd.panel_columns, columns - column);
    const int64_t width = RoundUp(count, simd.lanes);
    for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
      const int64_t height = std::min(kRowsAtOnce, rows - row);
      const float* first = from.data + row * from.row_stride + column * from.column_stride;
      PackRows(simd, {first, from.row_stride, from.column_stride}, height, count, nullptr, floats.data(), width);
      routines.pair_rows(floats.data(), height, width, to.panels + column * to.rows + (to.first_row + row / 2) * width);
    }
  }
}

PairPanels::PairPanels(TensorType type, PanelFormat format, std::shared_ptr<void> memory)
    : Weight(std::move(type)), format_(std::move(format)), memory_(std::move(memory)) {}

std::shared_ptr<void> PairPanels::MemoryOf(const Operand& operand, const StridedMatrix& strides, int64_t rows,
                                           int64_t columns) {
  const auto* held = dynamic_cast<const PairPanels*>(operand.weight.get());
  const bool whole = held != nullptr && operand.offset == 0 && operand.tensor.size() == rows * columns &&
                     rows == held->rows() && columns == held->columns() && strides.row_stride == held->row_stride() &&
                     strides.column_stride == held->column_stride();
  return whole ? held->memory_ : nullptr;
}

void PairPanels::Read(int64_t row, int64_t column, int64_t count, float* to) const {
  const int64_t edge = column - column % format_.panel_columns;
  const int64_t width = std::min(format_.panel_columns, RoundUp(columns() - edge, format_.lanes));
  const uint32_t* pairs =
      static_cast<const uint32_t*>(memory_.get()) + edge * PairsOf(rows()) + row / 2 * width + column - edge;
  const int64_t step = column_stride();
  for (int64_t i = 0; i < count; ++i)
    to[i * step] = std::bit_cast<float>(row % 2 == 0 ? pairs[i] << 16 : pairs[i] & 0xffff0000);
}

float PairPanels::At(int64_t position) const {
  float element = 0;
  Read(position / row_stride() % rows(), position / column_stride() % columns(), 1, &element);
  return element;
}

Tensor PairPanels::Elements(DType dtype) const {
  Tensor floats = UninitializedTensor(DType::kFloat32, shape());
  for (int64_t column = 0; column < columns(); column += format_.panel_columns) {
    for (int64_t row = 0; row < rows(); ++row) {
      Read(row, column, std::min(format_.panel_columns, columns() - column),
           static_cast<float*>(floats.data()) + row * row_stride() + column * column_stride());
    }
  }
  return CastTensor(floats, dtype);
}

}  // namespace ortlite::cpu
