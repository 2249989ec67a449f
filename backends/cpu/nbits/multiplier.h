// Rows of floats times NBitsPanels. A few rows take the codes straight from memory, and unpack them in registers. For
// more, a panel is unpacked once into the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "backends/cpu/cpu.h"
#include "backends/cpu/nbits/panels.h"

namespace ortlite::cpu {

// A product goes in passes of up to most_rows() rows. Prepare makes the rows of a pass ready, once for all matrices of
// one depth, bits and block size. Multiply then takes any groups of columns. Threads may share out either.
class NBitsMultiplier {
 public:
  // The fastest dot product for such weights, or null if they, the model or the options need floats.
  static const NBitsDots* DotsFor(const Cpu& cpu, const NBitsLayout& layout, bool allows_int8);

  // Without `dots`, the data stays float32. `rows` is the most that the whole product has.
  NBitsMultiplier(const Cpu& cpu, const NBitsLayout& layout, const NBitsDots* dots, int64_t rows);

  struct Pass {
    ConstRows data;
    int64_t rows = 0;
    std::byte* prepared = nullptr;  // Of prepared_bytes().
  };

  // output = epilogue(product + addend), each from the first of the columns on. The addend is optional.
  struct Result {
    Rows output;
    ConstRows addend;
    RegisterEpilogue epilogue;

    Result From(int64_t column) const { return {output.From(column), addend.From(column), epilogue.From(column)}; }
  };

  std::string variant() const;  // For a kernel's name.
  int64_t most_rows() const { return most_rows_; }
  int64_t prepared_bytes() const;
  int64_t worker_scratch_bytes() const;

  // Passes, and the ranges of Prepare, are best cut at multiples of this.
  int64_t tile_rows() const { return dots_ != nullptr ? dots_->tile_rows : cpu_.simd.tile_rows; }
  int64_t group_columns() const;

  // For ParallelFor.
  int64_t CyclesToPrepareRow() const { return layout_.depth / 2; }
  int64_t CyclesOfGroup(int64_t rows) const;

  void Prepare(const Pass& pass, Range rows) const;

  // `columns` starts at a multiple of group_columns().
  void Multiply(const Pass& pass, const NBitsPanels& panels, Range columns, const Result& result,
                std::byte* worker_scratch) const;

 private:
  NBitsLayout Spread(NBitsLayout layout) const;
  int64_t RowsInTiles(int64_t rows) const { return rows / dots_->tile_rows * dots_->tile_rows; }
  void MultiplyPanel(const Pass& pass, const NBitsPanels& panels, Range columns, const Result& result,
                     std::byte* scratch) const;
  void MultiplyDequantized(const Pass& pass, const NBitsPanels& panels, Range columns, const Result& result,
                           float* scratch) const;

  Cpu cpu_;
  const NBitsRoutines& routines_;
  NBitsLayout layout_;
  const NBitsDots* dots_;
  QuantizedRows form_;
  int64_t row_bytes_ = 0;  // Of a prepared row.
  int64_t most_rows_ = 0;
  int64_t chunk_depth_ = 0;  // Of the floats that are made at a time; 0 if none are.
};

}  // namespace ortlite::cpu
