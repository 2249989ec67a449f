// Choosing how the GEMM cuts up a product.
#pragma once

#include <cstdint>

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/product.h"

namespace ortlite::cuda {

struct GemmSize {
  int64_t products = 1;  // Batches times phases.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // In chunks.
};

struct Tiling {
  int tile = 0;  // In kTiles.
  int stages = 2;
  int splits = 1;
};

// The one that a cost model expects to be fastest, of those that let two blocks share a multiprocessor. For tests and
// tuning, the environment variable ORTLITE_CUDA_TILING=TILE,SPLITS overrides it.
Tiling ChooseTiling(const Gpu& gpu, Arithmetic arithmetic, const GemmSize& size);

}  // namespace ortlite::cuda
