// Tiles along one axis: where they lie, and how their results are joined.
#pragma once

#include <cstdint>
#include <vector>

#include "ortlite/tensor.h"
#include "tools/tiling/reach.h"

namespace ortlite::cli {

// The first and the last tile are flush with the ends, where the model's own padding then acts as it does on the whole.
struct AxisGrid {
  int64_t length = 0;  // With any mirrored padding at the end.
  int64_t window = 0;  // What the model sees.
  std::vector<int64_t> origins;
};

// Tiles of equal size, each about `core` or less, plus `overlap` on both sides.
AxisGrid EvenGrid(int64_t length, int64_t core, int64_t overlap, int64_t stride);

// For a model that takes one size only. The length grows as far as that needs.
AxisGrid FixedGrid(int64_t length, int64_t window, int64_t overlap, int64_t stride);

// The part of a tile's output that counts.
struct Share {
  int64_t first = 0;            // In the tile.
  int64_t place = 0;            // In the whole.
  std::vector<double> weights;  // Those of all tiles add up to 1 at each place.
};

// For tiles whose output is `size` long, in a whole that is cut to `total`. Neighbours fade into each other if `blend`,
// and else meet midway between their margins.
std::vector<Share> Shares(const AxisGrid& grid, const OutputReach& output, int64_t size, int64_t total, bool blend);

// A box of a tensor along `axes`. Past their ends the tensor is mirrored.
Tensor Cut(const Tensor& tensor, const std::vector<int>& axes, const Shape& origin, const Shape& sizes);

// Copies a tile's shares along `axes` into the whole, or adds them by their weights if `blend`.
void Paste(const Tensor& tile, const std::vector<int>& axes, const std::vector<const Share*>& shares, bool blend,
           Tensor& whole);

}  // namespace ortlite::cli
