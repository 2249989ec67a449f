// The vector routines that resample planar data, or pixels of few channels, with an output in each lane.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

// The taps of a line's outputs. Those of one vector lie close together, so they are picked out of a few whole vectors,
// which is several times as fast as a gather. Halving a line, for 4 lanes and 2 taps:
//                     start   picks     weights
//   vector 0, tap 0     0     0 2 4 6   .5 .5 .5 .5
//             tap 1     1     0 2 4 6   .5 .5 .5 .5    Vector 1 has the starts 8 and 9.
struct LaneTaps {
  int64_t taps = 1;
  int64_t windows = 0;              // How many vectors from each start on are loaded. With 0, lanes are gathered.
  const int32_t* starts = nullptr;  // [vector][tap]
  const int32_t* picks = nullptr;   // [vector][tap][lane]
  const float* weights = nullptr;   // The same. A tap of weight 0 adds nothing, though it be infinite.
};

// How the coordinates of a grid find their elements, in any mode and with up to three axes.
struct LaneGrid {
  static constexpr int kMostAxes = 3;
  static constexpr int kMostTaps = 4;

  int rank = 0;
  int taps = 1;                                         // Along each axis: 1, 2 or 4.
  std::array<BilinearRule::Axis, kMostAxes> axes = {};  // Innermost first, as in the grid.
  bool align_corners = false;
  bool clamps = false;
};

// The taps of some points along each axis, as [axis][tap][point]. All offsets lie in the image.
struct PointLanes {
  static constexpr int64_t kMostPoints = 4 * kMostLanes;

  template <typename T>
  using Table = std::array<std::array<std::array<T, kMostPoints>, LaneGrid::kMostTaps>, LaneGrid::kMostAxes>;

  Table<int32_t> offsets;
  Table<float> weights;
};

struct ResampleRoutines {
  void (*resample_line)(const LaneTaps& taps, const float* line, float* output, int64_t outputs);

  // output[i] = the sum over the taps of weights[tap] * input[offsets[tap] + i], for uint8 or int8.
  void (*blend_bytes)(const uint8_t* input, bool is_signed, const int64_t* offsets, const float* weights, int64_t taps,
                      float* output, int64_t count);

  // Rounds padded floats to nearest even, and saturates. Lists the positions of those that lie closer than `margin` to
  // a tie, and returns how many they are.
  int64_t (*round_to_bytes)(const float* values, bool is_signed, float margin, uint8_t* output, int64_t count,
                            int32_t* doubtful);

  void (*find_taps)(const LaneGrid& rule, const float* grid, int64_t points, PointLanes& lanes);
  void (*blend_taps)(const LaneGrid& rule, const PointLanes& lanes, const float* plane, float* output, int64_t points);
};

const ResampleRoutines& ResampleRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
