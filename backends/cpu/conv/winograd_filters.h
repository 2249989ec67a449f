// A convolution's weights at Winograd's points, made from its panels. They are several times as large as those, so a
// large layer never has them whole: a few lines of points at a time are made, and multiplied while they are in the
// cache.
#pragma once

#include <array>

#include "backends/cpu/conv/tiling.h"

namespace ortlite::cpu {

class WinogradFilters {
 public:
  WinogradFilters(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling, WeightCache& cache,
                  ScratchLayout& worker);

  // The whole form is a packed matrix (gemm/gemm.h) for each point, with a row for each split and input channel and a
  // column for each output channel. The points are row-major over the transformed axes, and a line is those along the
  // last. The matrices of F(2x2,3x3) lie in this order:
  //   line 0     0  1  2  3
  //   line 1     4  5  6  7
  //   line 2     8  9 10 11
  //   line 3    12 13 14 15
  int64_t whole_floats() const { return lines_ * last_points_ * matrix_floats_; }
  void MakeWhole(const KernelContext& context, float* whole) const;
  std::shared_ptr<void> KeptWhole(WeightCache& cache, const Tiling& tiling) const;

  // products = inputs x filters at each point, without the whole form. The lines of both are the tiles.
  void MultiplyStreamed(const KernelContext& context, int64_t tiles, const ConstLines& inputs,
                        const Lines& products) const;

 private:
  // A transformed axis before the last. With fewer than three, the missing ones have one point and one tap.
  struct OuterAxis {
    int points = 1;
    int taps = 1;
    std::array<std::array<float, kMostTaps>, kMostPoints> factors = {{{1}}};  // G of toom_cook.h: [point][tap].
  };

  // Some input channels of one split of one panel: what stays in the second-level cache while all lines are made.
  struct Chunk {
    const float* panel;
    const int64_t* tap_rows;  // By tap of the split; negative for one past the kernel's end.
    Range columns;
    int64_t width;
    Range inputs;
    int64_t depth_begin;
  };

  Chunk ChunkAt(int64_t index) const;
  void MakePlane(const Chunk& chunk, int64_t point, Range part, float* plane) const;
  FilterLine TapsOfLine(const Chunk& chunk, int64_t point, const float* plane) const;

  // Makes `floats` of the chunk at lines that share their point along a third axis, with a row of `to` for each point.
  void MakeLines(const Chunk& chunk, Range lines, Range floats, float* plane, const Rows& to) const;
  void MakeChunks(Range chunks, float* plane, float* whole) const;
  void MultiplyChunk(int64_t index, Range lines, PlainProducts block, std::byte* scratch) const;

  Cpu cpu_;
  ConvPanels panels_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t splits_;
  int64_t matrix_floats_;
  OuterAxis first_;
  OuterAxis middle_;
  int last_points_;
  int last_taps_;
  int64_t lines_ = 0;
  int64_t taps_ = 0;               // Of one split.
  std::vector<int64_t> tap_rows_;  // [split][tap]
  int64_t split_chunks_ = 0;
  int64_t chunks_ = 0;
  int64_t step_ = 0;        // Input channels that are multiplied at a time.
  int64_t band_lines_ = 1;  // Lines that are made at a time.
  int64_t plane_pitch_ = 0;
  int64_t plane_floats_ = 0;
  int64_t line_pitch_ = 0;
  ScratchLayout::Part<float> plane_;
  ScratchLayout::Part<float> line_;
};

}  // namespace ortlite::cpu
