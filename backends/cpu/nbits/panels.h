// MatMulNBits' weights in the arrangement that the CPU's products read, which is drawn at NBitsLayout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/cpu/simd/nbits_routines.h"
#include "core/backend/backend.h"
#include "core/backend/weight.h"
#include "ops/quantization/matmul_nbits.h"

namespace ortlite::cpu {

class NBitsPanels {
 public:
  // Nothing for scales or zero points of float64. Absent zero points have the type kUndefined.
  static std::optional<NBitsLayout> LayoutFor(const NBitsFormat& format, DType scales, DType zero_points);
  static int64_t Bytes(const NBitsFormat& format, const NBitsLayout& layout);

  // `memory` has Bytes(), which Pack fills. `zero_points` are the model's, or undefined.
  NBitsPanels(const NBitsFormat& format, const NBitsLayout& layout, Tensor zero_points, std::shared_ptr<void> memory);

  // `codes` and `scales` lie as in the model, from the first of these panels' columns on, but the scales have the
  // layout's type. Threads may pack different panels.
  void Pack(Range panels, const uint8_t* codes, const std::byte* scales);

  const NBitsFormat& format() const { return format_; }
  const NBitsLayout& layout() const { return layout_; }
  const Tensor& zero_points() const { return zero_points_; }

  // The last is filled up with columns of zeros.
  int64_t count() const { return CeilDiv(format_.columns, NBitsLayout::kColumns); }
  const std::byte* panel(int64_t index) const { return data_ + index * panel_bytes_; }

  // One column's row of the model's tensor, with scales in the layout's type.
  void ReadCodes(int64_t column, uint8_t* to) const;
  void ReadScales(int64_t column, std::byte* to) const;

 private:
  void PackZeroPoints(int64_t column, std::byte* panel) const;

  NBitsFormat format_;
  NBitsLayout layout_;
  Tensor zero_points_;
  std::shared_ptr<void> memory_;
  std::byte* data_;
  int64_t panel_bytes_;
};

// The codes or the scales of a model, held only in panels.
class NBitsPart final : public Weight {
 public:
  // `type` is that of the model's tensor, and tells which of the two it is.
  NBitsPart(TensorType type, std::shared_ptr<const NBitsPanels> panels)
      : Weight(std::move(type)), panels_(std::move(panels)) {}

  const std::shared_ptr<const NBitsPanels>& panels() const { return panels_; }

  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

 private:
  Tensor Rows(Range columns) const;

  std::shared_ptr<const NBitsPanels> panels_;
};

// Codes, scales and optional zero points, as operands of a kernel.
struct NBitsOperands {
  const Operand& codes;
  const Operand& scales;
  const Operand& zero_points;

  // Nothing unless they are row-major constants of types that panels hold.
  std::optional<NBitsLayout> Layout(const NBitsFormat& format) const;

  // The panels that the model was loaded into, if those hold just these operands.
  std::shared_ptr<const NBitsPanels> Loaded(const NBitsFormat& format) const;

  // Those, or else panels that are made once for the model. Layout must have an answer.
  std::shared_ptr<const NBitsPanels> Panels(const NBitsFormat& format, WeightCache& cache) const;
};

}  // namespace ortlite::cpu
