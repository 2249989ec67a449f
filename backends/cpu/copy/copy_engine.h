// The one strided copy, keyed on element size. It serves Slice, Transpose, Concat, Split, Expand, Tile and Pad.
#pragma once

#include <array>
#include <vector>

#include "backends/cpu/copy/sink.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/shuffle.h"
#include "ops/tensor/pad.h"

namespace ortlite::cpu {

struct CopyAxis {
  PadAxis extent;  // A plain copy keeps all and adds nothing.
  int64_t from_stride = 0;
  int64_t to_stride = 0;

  bool padded() const { return extent.before > 0 || extent.after > 0; }
};

class CopyEngine {
 public:
  static constexpr int64_t kWorkerScratchBytes = 8192;

  using Pattern = std::array<std::byte, 64>;  // The fill value, repeated.

  // Strides count elements.
  CopyEngine(const Cpu& cpu, std::vector<CopyAxis> axes, PadMode mode, int64_t element_bytes);

  // Whether it moves whole vectors at a time. If not, the kernel of narrow_copy.h may be faster.
  bool MovesVectors() const;

  void Run(const void* from, void* to, const Pattern& fill, const KernelContext& context) const;

 private:
  void Simplify(std::vector<CopyAxis> axes);
  void SplitOffRow();
  void CopyShortRows(const std::byte* from, Range rows, const RowCopy& copy, Sink& sink) const;
  void CopyLongRow(const std::byte* from, int64_t row, Range units, const RowCopy& copy, Sink& sink) const;
  void Transpose(const std::byte* from, std::byte* to, Threads& threads) const;
  void TransposeBlock(const std::byte* from, std::byte* to, int64_t rows, int64_t columns) const;
  bool UnitIsFloat() const { return unit_bytes_ == sizeof(float) && element_bytes_ == sizeof(float); }

  // The offset in bytes of the `position`th element, row-major, of the first `axes` axes of outer_.
  int64_t SourceOffset(int64_t position, size_t axes) const;
  int64_t TargetOffset(int64_t position, size_t axes) const;

  const Routines& simd_;
  const ShuffleRoutines& shuffles_;
  PadMode mode_;
  int64_t element_bytes_;
  int64_t first_byte_ = 0;
  std::vector<CopyAxis> outer_;  // The axes around a row, with strides in bytes. Never empty.
  int64_t rows_ = 1;
  std::vector<RowPiece> pieces_;
  int64_t unit_bytes_ = 0;
  int64_t row_units_ = 1;
  bool streams_ = false;     // The output is dense, and too large for the caches.
  bool transposes_ = false;  // The input is contiguous along outer_.back(), and the output along the row.
};

}  // namespace ortlite::cpu
