// The one strided copy, keyed on element size. It serves Slice, Transpose, Concat, Split, Expand, Tile and Pad.
#pragma once

#include <array>
#include <vector>

#include "backends/cpu/copy/sink.h"
#include "backends/cpu/cpu.h"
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

  void Run(const void* from, void* to, const Pattern& fill, const KernelContext& context) const;

 private:
  void Simplify(std::vector<CopyAxis> axes);
  void SplitOffRow();
  void CopyShortRows(const std::byte* from, Range rows, const RowCopy& copy, Sink& sink) const;
  void CopyLongRow(const std::byte* from, int64_t row, Range units, const RowCopy& copy, Sink& sink) const;
  void Transpose(const std::byte* from, std::byte* to, Threads& threads) const;

  // Of a row, or of a line of the innermost outer axis, where only the first `axes` axes count. In bytes.
  int64_t SourceOffset(int64_t position, size_t axes) const;
  int64_t TargetOffset(int64_t position, size_t axes) const;

  const Routines& simd_;
  PadMode mode_;
  int64_t element_bytes_;
  int64_t first_byte_ = 0;
  std::vector<CopyAxis> outer_;  // Strides in bytes. Never empty.
  int64_t rows_ = 1;
  std::vector<RowPiece> pieces_;
  int64_t unit_bytes_ = 0;
  int64_t row_units_ = 1;
  bool streams_ = false;     // The output is dense, and too large for the caches.
  bool transposes_ = false;  // The innermost outer axis is contiguous in the input, and there is one more.
};

}  // namespace ortlite::cpu
