#include "backends/cuda/tiling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "core/error.h"
#include "core/tensor/shape.h"

namespace ortlite::cuda {
namespace {

constexpr int kTileCount = std::size(kTiles);
constexpr std::array kSplits = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};

// The most that leave room for `blocks`; fewer than 2 if there is none.
int StagesFor(const Gpu& gpu, const Tile& tile, int blocks) {
  // Without asynchronous copies, more stages would hide nothing.
  int stages = gpu.capability() >= 80 ? kMostStages : 2;
  while (stages >= 2 && tile.SharedBytes(stages) > gpu.SharedBytesForEachOf(blocks)) --stages;
  return stages;
}

// A rough estimate for an H100: the blocks that take turns on a multiprocessor, the waits of each wave, and the sum of
// the splits.
double Microseconds(const Gpu& gpu, Arithmetic arithmetic, const GemmSize& size, const Tiling& tiling) {
  const Tile& tile = kTiles[tiling.tile];
  const int64_t blocks =
      size.products * CeilDiv(size.rows, tile.rows) * CeilDiv(size.columns, tile.columns) * tiling.splits;
  const double turns = CeilDiv(blocks, gpu.multiprocessors());
  const double chunks = CeilDiv(CeilDiv(size.depth, tile.depth), tiling.splits) * tile.depth;
  const double arithmetic_cost = tile.rows * tile.columns * (arithmetic == Arithmetic::kFloat32 ? 2.4e-5 : 3.6e-6);
  const double chunk_cost = arithmetic_cost + (tile.rows + tile.columns) * 1.5e-4;
  const double waves = std::ceil(turns / (tile.columns == 128 ? 2 : 3));
  double time = turns * chunks * chunk_cost + waves * (chunks * 0.02 + 2 + tile.rows * tile.columns * 1.5e-4);
  if (tiling.splits > 1) time += 2.5 + 2e-6 * tiling.splits * size.products * size.rows * size.columns;
  return time;
}

}  // namespace

Tiling ChooseTiling(const Gpu& gpu, Arithmetic arithmetic, const GemmSize& size) {
  Tiling best;
  if (const char* forced = std::getenv("ORTLITE_CUDA_TILING")) {
    if (std::sscanf(forced, "%3d,%3d", &best.tile, &best.splits) != 2 || best.tile < 0 || best.tile >= kTileCount ||
        best.splits < 1) {
      Invalid("ORTLITE_CUDA_TILING is {}, but must be a tile below {}, a comma and a number of splits", Quoted(forced),
              kTileCount);
    }
    best.stages = std::max(2, StagesFor(gpu, kTiles[best.tile], 2));
    return best;
  }
  double least = std::numeric_limits<double>::infinity();
  for (int tile = 0; tile < kTileCount; ++tile) {
    const int stages = StagesFor(gpu, kTiles[tile], 2);
    for (const int splits : kSplits) {
      if (stages < 2 || (splits > 1 && size.depth < 8 * splits)) break;
      const double time = Microseconds(gpu, arithmetic, size, {tile, stages, splits});
      if (time >= least) continue;
      least = time;
      best = {tile, stages, splits};
    }
  }
  return best;
}

}  // namespace ortlite::cuda
