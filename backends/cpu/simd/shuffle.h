// The vector routines that rearrange units of any size, 16 bytes at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ortlite/model.h"

namespace ortlite::cpu {

// 16 bytes of an output, picked from up to four windows of 16 bytes in the input. The first block that turns three
// planes of bytes into pixels, with . for kSkip:
//   window 0, red      0 . . 1 . . 2 . . 3 . . 4 . . 5
//   window 1, green    . 0 . . 1 . . 2 . . 3 . . 4 . .
//   window 2, blue     . . 0 . . 1 . . 2 . . 3 . . 4 .
struct ShuffleBlock {
  static constexpr int64_t kBytes = 16;
  static constexpr int kMostWindows = 4;
  static constexpr uint8_t kSkip = 0x80;

  int windows = 0;
  std::array<int64_t, kMostWindows> starts = {};
  std::array<std::array<uint8_t, kBytes>, kMostWindows> picks = {};
};

// Steps and pitches count bytes.
struct ShuffleRoutines {
  // Makes `count` blocks: block i at to + i * to_step, from the windows at from + i * from_step + starts[window].
  void (*shuffle)(const ShuffleBlock& block, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                  int64_t count);

  // to[column][row] = from[row][column], for units of 1, 2, 4 or 8 bytes.
  void (*transpose)(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                    int64_t columns, int64_t unit_bytes);
};

const ShuffleRoutines& ShuffleRoutinesFor(Isa isa);

}  // namespace ortlite::cpu
