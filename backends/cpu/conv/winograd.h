// Winograd convolution in one to three dimensions. A block of tiles is transformed, multiplied point by point, and
// transformed back while it is in the cache.
#pragma once

#include <span>

#include "backends/cpu/conv/direct.h"
#include "backends/cpu/conv/quiet_windows.h"
#include "backends/cpu/conv/tile_axis.h"
#include "backends/cpu/conv/winograd_filters.h"

namespace ortlite::cpu {

class WinogradConv final : public ConvMethod {
 public:
  WinogradConv(const Cpu& cpu, const ConvProblem& problem, Tiling tiling, WeightCache& cache, ScratchLayout& shared,
               ScratchLayout& worker);

  std::string name() const override;
  void Run(const ConvRun& run) const override;

 private:
  static constexpr int64_t kMostStripTiles = 8;

  // The transformed inputs and the products of a block: each [point][tile][channel]. So each point is a matrix with a
  // row for each tile, and point_pitch_ lies between two of them. For 2 tiles and 4 channels, without the padding:
  //              point 0    point 1
  //   tile 0     0 1 2 3    8  9 10 11
  //   tile 1     4 5 6 7   12 13 14 15
  struct Block {
    float* inputs;
    float* products;
    float* energies;  // By tile.
    bool* suspect;    // By tile: whether it may have quiet windows.
    int64_t first_tile;
  };

  void RunStreamed(const ConvRun& run) const;
  void RunBlock(const ConvRun& run, const float* filters, Range tiles, int worker) const;
  void RunAndSummarize(const ConvRun& run, const float* filters) const;

  // These are in winograd_tiles.cc.
  TileIndex IndexOf(int64_t tile) const;
  void Advance(TileIndex& tile, int64_t count) const;
  int64_t StripAt(const TileIndex& tile, int64_t most) const;
  void TransformInputs(const ConvRun& run, const Block& block, Range tiles, int worker) const;
  void Screen(const ConvRun& run, const Block& block, Range tiles) const;
  TileSource SourceOf(const ConvRun& run, const Affine& prologue) const;
  void TransformStrip(TileSource source, const TileIndex& tile, int64_t count, float* to, float* buffer,
                      float* tile_energies) const;
  void TransformAlongOneAxis(TileSource source, const TileIndex& tile, int64_t count, float* to,
                             float* tile_energies) const;
  bool TransformBackAlongOneAxis(const ConvRun& run, TileIndex tile, int64_t count, const float* products) const;
  bool TransformStripBack(const ConvRun& run, const TileIndex& tile, int64_t count, const float* products,
                          float* buffer) const;
  TileTarget TargetOf(const ConvRun& run, const TileIndex& tile) const;
  float TransformPiece(TileSource source, float* to, float* buffer) const;
  void TransformOutputs(const ConvRun& run, const Block& block, Range tiles, int worker) const;
  bool TransformBack(const ConvRun& run, const TileIndex& tile, const float* products, float* buffer) const;
  void Redo(const ConvRun& run, const TileIndex& tile, std::span<const bool> chosen, int worker) const;
  void ForEachOutput(const TileIndex& tile, FunctionRef<void(int64_t pixel, int64_t offset)> visit) const;

  Cpu cpu_;
  Tiling tiling_;
  std::vector<TileAxis> axes_;
  std::vector<int> transformed_;  // The indices in axes_ of those that are transformed.
  int64_t inputs_;
  int64_t outputs_;
  int64_t output_start_;
  int64_t residual_start_;
  bool has_prologue_;
  int64_t tiles_;
  int64_t points_;
  int64_t splits_;
  int64_t block_tiles_;
  int64_t chunk_;        // Channels that are transformed together, in the first-level cache.
  int64_t strip_tiles_;  // With few channels, this many tiles along a line are transformed together.
  int64_t input_pitch_;
  int64_t product_pitch_;
  int64_t point_pitch_;
  int64_t product_point_pitch_;
  int64_t tiles_ahead_ = 0;  // How far ahead the transforms fetch.
  int64_t input_ahead_ = 0;
  std::vector<float> fill_;
  WinogradFilters filters_;
  std::shared_ptr<void> kept_filters_;
  ScratchLayout::Part<float> whole_filters_;
  ScratchLayout::Part<float> block_;  // Shared if the filters are streamed, else a worker's own.
  ScratchLayout::Part<float> buffer_;
  ScratchLayout::Part<float> energies_;  // This and suspect_ lie in the same scratch as block_.
  ScratchLayout::Part<bool> suspect_;
  QuietWindows quiet_windows_;
  DirectConv direct_;  // For quiet windows, and for tiles with a NaN or an infinity, which the transforms would spread.
};

}  // namespace ortlite::cpu
