// Where Winograd's tiles lie along one axis of a convolution.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/conv/tiling.h"

namespace ortlite::cpu {

// A tile's position along each axis, the batch included.
using TileIndex = std::array<int64_t, 4>;

// The most tiles that are handled as a run of alike ones.
inline constexpr int64_t kMostAlikeTiles = 48;

class TileAxis : public AxisTiling {
 public:
  // The outputs of one tile, which lie `interleave` apart.
  struct Span {
    int64_t first = 0;
    int count = 0;  // Fewer than a whole tile's at the end of the axis.
  };

  // Point p of one split of a tile lies at the offset shift + points[p] in the input, unless that IsFill. The points of
  // the next split follow in the same array.
  struct Offsets {
    const int64_t* points = nullptr;
    int64_t shift = 0;
  };

  TileAxis(const AxisTiling& tiling, const TapAxis& axis);

  Span SpanOf(int64_t tile) const {
    if (interleave == 1) return {tile * outputs, static_cast<int>(std::min<int64_t>(size - tile * outputs, outputs))};
    const int64_t first = tile / interleave * interleave * outputs + tile % interleave;
    return {first, static_cast<int>(std::min<int64_t>(CeilDiv(size - first, interleave), outputs))};
  }

  Offsets OffsetsOf(int64_t tile, int64_t split) const {
    const bool inner = tile >= inner_.begin && tile < inner_.end;
    const int64_t row = inner ? 0 : 1 + (tile < inner_.begin ? tile : tile - inner_.size());
    return {&offsets_[(row * splits + split) * points()], inner ? SpanOf(tile).first * inner_pitch_ : 0};
  }

  // How many tiles from this one on differ in nothing but their shift.
  int64_t AlikeFrom(int64_t tile) const { return tile >= inner_.begin && tile < inner_.end ? inner_.end - tile : 1; }

  // For such tiles, how far each one's input lies beyond the first one's.
  void ShiftsFrom(int64_t tile, std::span<int64_t> shifts) const;

  int64_t size;  // The outputs along the axis.
  int64_t tiles;
  int64_t interleave;
  int64_t output_pitch;
  int64_t residual_pitch;

 private:
  Range inner_;  // The tiles away from the borders, which are all alike.
  int64_t inner_pitch_;
  std::vector<int64_t> offsets_;  // [row][split][point]: a row for all inner tiles, and then one for each other.
};

}  // namespace ortlite::cpu
