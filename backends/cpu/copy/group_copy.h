// Copies many small groups of units that all look alike, such as the colours of each pixel.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/simd/shuffle.h"

namespace ortlite::cpu {

// Unit u of group g goes from `g * from_step + units[u].from` to `g * to_step + units[u].to`, all in bytes.
// Where the units fill the output without gaps and lie close together in the input, the pattern repeats after a few
// groups, and is worked out as shuffles. It allocates nothing, so a kernel may make one in a run.
class GroupCopy {
 public:
  static constexpr int64_t kMostUnits = 64;

  struct Unit {
    int64_t from = 0;
    int64_t to = 0;
  };

  // The units are in the order of the output.
  GroupCopy(const ShuffleRoutines& simd, std::span<const Unit> units, int64_t unit_bytes, int64_t from_step,
            int64_t to_step);

  // It reads nothing before the first unit or behind the last, and writes only the units.
  void Run(const std::byte* from, std::byte* to, int64_t groups) const;

 private:
  static constexpr int64_t kMostBlocks = 16;

  bool PlanShuffles();
  void Shuffle(const std::byte* from, std::byte* to, int64_t periods) const;

  const ShuffleRoutines& simd_;
  std::array<Unit, kMostUnits> units_;
  int64_t unit_count_;
  int64_t unit_bytes_;
  int64_t from_step_;
  int64_t to_step_;
  int64_t period_ = 0;  // The groups that blocks_ make, or 0 without shuffles.
  std::array<ShuffleBlock, kMostBlocks> blocks_;
};

}  // namespace ortlite::cpu
