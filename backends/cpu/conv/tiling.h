// The cost model that decides whether a convolution runs by Winograd's method, and with which tiles.
// It counts; nothing is timed, and the number of threads plays no part, so results are the same in every run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/conv/problem.h"

namespace ortlite::cpu {

// Along one axis the kernel is cut into `splits` pieces of `taps` taps, the last filled up with zeros, and each piece
// is computed by F(outputs, taps). With a stride, a piece holds taps that are one stride apart.
// An axis that is not transformed has F(1, 1), once for each tap.
struct AxisTiling {
  int outputs = 1;
  int taps = 1;
  int64_t splits = 1;

  int points() const { return outputs + taps - 1; }
  bool transformed() const { return outputs > 1; }

  // The index in the kernel of a piece's tap; those past its end are zeros.
  int64_t TapOf(const TapAxis& axis, int64_t split, int64_t tap) const {
    return transformed() ? split % axis.stride + (split / axis.stride * taps + tap) * axis.stride : split;
  }

  // With dilation, outputs that lie one dilation apart share a tile.
  int64_t Interleave(const TapAxis& axis) const { return transformed() ? axis.dilation : 1; }
  int64_t Tiles(const TapAxis& axis) const;
};

// An AxisTiling for each of the problem's axes, the batch included. One to three of them are transformed.
struct Tiling {
  // When the weights are transformed.
  enum class Filters : uint8_t {
    kKept,      // Once, and held by the model.
    kPerRun,    // Whole, at the start of each run.
    kStreamed,  // Bit by bit, for each block of tiles.
  };

  std::vector<AxisTiling> axes;
  Filters filters = Filters::kKept;

  int64_t Points() const;
  int64_t Splits() const;
  int64_t Tiles(const ConvProblem& problem) const;

  // The square of the factor by which its rounding errors exceed those of a direct sum.
  double ErrorGrowth() const;

  // How many tiles are transformed, multiplied and transformed back together.
  int64_t BlockTiles(const Cpu& cpu, const ConvProblem& problem) const;

  // "F(4x4,3x3)"
  std::string ToString() const;
};

// What the model expects of a tiling, or without one of the direct method.
double ExpectedCycles(const Cpu& cpu, const ConvProblem& problem, const std::optional<Tiling>& tiling);

// Nothing if the direct method is expected to be faster.
std::optional<Tiling> ChooseTiling(const Cpu& cpu, const ConvProblem& problem);

}  // namespace ortlite::cpu
