// Makes the panels of panels.h from a row-major weight, one cache-sized block at a time.
#pragma once

#include <cstdint>

#include "backends/cpu/gemm/panels.h"
#include "core/function_ref.h"
#include "ortlite/model.h"

namespace ortlite {

namespace cpu {
struct Bfloat16Routines;
struct Routines;
struct StreamedRoutines;
}  // namespace cpu

class PanelPacker {
 public:
  // Fetches `count` elements of the original, from position `first` on.
  using Source = FunctionRef<void(int64_t first, int64_t count, void* to)>;

  // The columns lie along axis 0 or 1, the channels along the other, and the taps along any further ones. `dtype` is
  // float32 or a 16-bit float. With `pairs` it makes the memory of PairPanels instead, of a weight that has one tap.
  PanelPacker(Isa isa, DType dtype, const Shape& shape, int column_axis, MemoryMode memory = {}, bool pairs = false);

  // What the kernels for `isa` read.
  const PanelFormat& format() const { return format_; }

  DType storage() const { return storage_; }
  int64_t bytes() const { return bytes_; }  // Of all panels.
  int64_t blocks() const;
  int64_t scratch_floats() const;

  // Blocks may be packed in any order, and side by side.
  void Pack(int64_t block, Source source, float* scratch, void* panels) const;

 private:
  // A part of the columns, which starts at a panel's edge, and a part of the channels.
  struct Block {
    int64_t column = 0;
    int64_t columns = 0;
    int64_t channel = 0;
    int64_t channels = 0;
  };

  int64_t BlockFloats() const { return block_columns_ * block_channels_ * taps_; }
  void Fetch(const Block& block, Source source, float* to, float* spare) const;
  void PackFromColumns(const Block& block, const float* from, float* spare, void* panels) const;
  void PackFromChannels(const Block& block, const float* from, void* panels) const;
  void PackAsPairs(const Block& block, const float* from, void* panels) const;
  void PutRow(const float* from, int64_t count, void* panels, int64_t place) const;

  const cpu::Routines& simd_;
  DType dtype_;
  DType storage_;
  const cpu::StreamedRoutines* halves_;  // Null unless the panels keep 16 bits.
  const cpu::Bfloat16Routines* pairs_;   // Null unless they hold pairs.
  PanelFormat format_;
  int64_t columns_;
  int64_t channels_;
  int64_t taps_;
  int64_t bytes_ = 0;
  int64_t block_columns_ = 0;
  int64_t block_channels_ = 0;
};

}  // namespace ortlite
