// Packs blocks of memory that each live for a stretch of steps into as little space as it can find.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ortlite {

struct Block {
  int64_t bytes = 0;
  int first = 0;  // Steps, both inclusive.
  int last = 0;
};

struct Packing {
  std::vector<int64_t> offsets;  // By block: a sum of the sizes of others, and so as aligned as those.
  int64_t bytes = 0;
  int64_t least_bytes = 0;  // The largest sum of the blocks alive at one step, which no packing can beat.
};

// `blocks` come in the order of their first steps. For n of them it takes time in proportion to n log n.
Packing Pack(std::span<const Block> blocks);

}  // namespace ortlite
