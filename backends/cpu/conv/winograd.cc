// How a WinogradConv cuts its work into blocks, and shares them out.
#include "backends/cpu/conv/winograd.h"

#include <utility>

#include "backends/cpu/gemm/gemm.h"

namespace ortlite::cpu {
namespace {

// How many neighbouring tiles of a line are transformed together, as a strip that shares their overlapping columns.
// Only 2-D layers without splits have strips; for others it is 1.
int64_t StripTiles(const ConvProblem& problem, const Tiling& tiling, int64_t chunk, int64_t most) {
  const bool plain = tiling.axes.size() == 3 && tiling.axes[1].transformed() && tiling.axes[2].transformed() &&
                     tiling.Splits() == 1 && tiling.filters != Tiling::Filters::kStreamed &&
                     problem.axes[2].dilation == 1;
  const int64_t channels = RoundUp(std::max(problem.inputs, problem.outputs), kMostLanes);
  return plain ? std::clamp<int64_t>(chunk * 3 / 2 / channels, 1, most) : 1;
}

std::vector<TileAxis> AxesOf(const ConvProblem& problem, const Tiling& tiling) {
  std::vector<TileAxis> axes;
  axes.reserve(problem.axes.size());
  for (size_t index = 0; index < problem.axes.size(); ++index)
    axes.emplace_back(tiling.axes[index], problem.axes[index]);
  return axes;
}

}  // namespace

WinogradConv::WinogradConv(const Cpu& cpu, const ConvProblem& problem, Tiling tiling, WeightCache& cache,
                           ScratchLayout& shared, ScratchLayout& worker)
    : cpu_(cpu),
      tiling_(std::move(tiling)),
      axes_(AxesOf(problem, tiling_)),
      inputs_(problem.inputs),
      outputs_(problem.outputs),
      output_start_(problem.output_start),
      residual_start_(problem.residual_start),
      has_prologue_(problem.has_prologue),
      tiles_(tiling_.Tiles(problem)),
      points_(tiling_.Points()),
      splits_(tiling_.Splits()),
      block_tiles_(std::min(tiling_.BlockTiles(cpu, problem), tiles_)),
      chunk_(std::max<int64_t>(cpu.caches.level1 / 3 / sizeof(float) / points_ / kMostLanes, 1) * kMostLanes),
      strip_tiles_(StripTiles(problem, tiling_, chunk_, kMostStripTiles)),
      input_pitch_(RoundUp((splits_ - 1) * inputs_ + RoundUp(inputs_, cpu.simd.lanes), cpu.simd.lanes)),
      product_pitch_(RoundUp(outputs_, cpu.simd.lanes)),
      point_pitch_(OddLines(block_tiles_ * std::max(input_pitch_, product_pitch_))),
      product_point_pitch_(point_pitch_),
      fill_(inputs_, problem.fill),
      filters_(cpu, problem, tiling_, cache, worker),
      buffer_(worker.Add<float>(points_ * chunk_ * 3 / 2)),
      quiet_windows_(cpu, problem, tiling_, axes_, cache, worker),
      direct_(cpu, problem, cache, shared, worker, kMostPoints) {
  if (tiling_.filters == Tiling::Filters::kStreamed) {
    block_tiles_ = CeilDiv(tiles_, CeilDiv(tiles_, block_tiles_));
    input_pitch_ = OddLines(input_pitch_);
    product_pitch_ = OddLines(product_pitch_);
    point_pitch_ = OddLines(block_tiles_ * input_pitch_);
    product_point_pitch_ = OddLines(block_tiles_ * product_pitch_);
    block_ = shared.Add<float>(points_ * (point_pitch_ + product_point_pitch_));
    energies_ = shared.Add<float>(block_tiles_);
    suspect_ = shared.Add<bool>(block_tiles_);
  } else {
    energies_ = worker.Add<float>(block_tiles_);
    suspect_ = worker.Add<bool>(block_tiles_);
    block_ = worker.Add<float>((points_ + 1) * point_pitch_);
    if (tiling_.filters == Tiling::Filters::kKept) {
      kept_filters_ = filters_.KeptWhole(cache, tiling_);
    } else {
      whole_filters_ = shared.Add<float>(filters_.whole_floats());
    }
  }
  for (size_t index = 0; index < problem.axes.size(); ++index) {
    if (axes_[index].transformed()) transformed_.push_back(static_cast<int>(index));
  }
  // The transforms prefetch for a tile that is far enough along the line to outlast a wait for memory.
  const TileAxis& last = axes_.back();
  constexpr int64_t kFloatsAhead = 2048;
  tiles_ahead_ = std::max({last.interleave, strip_tiles_, CeilDiv(kFloatsAhead, points_ * inputs_)});
  input_ahead_ = tiles_ahead_ * last.outputs * problem.axes.back().stride * problem.pixel_pitch;
}

std::string WinogradConv::name() const {
  return "winograd " + tiling_.ToString() + (tiling_.filters == Tiling::Filters::kStreamed ? " streamed" : "");
}

void WinogradConv::Run(const ConvRun& run) const {
  if (tiling_.filters == Tiling::Filters::kStreamed) return RunStreamed(run);
  const auto* filters = static_cast<const float*>(kept_filters_.get());
  if (filters == nullptr) {
    filters_.MakeWhole(run.context, whole_filters_.In(run.context.scratch));
    filters = whole_filters_.In(run.context.scratch);
  }
  if (run.summary != nullptr) return RunAndSummarize(run, filters);
  Threads& threads = run.context.threads();
  const int64_t blocks = std::min(RoundUp(CeilDiv(tiles_, block_tiles_), threads.count()), CeilDiv(tiles_, 2));
  // Low tiles of products are slower, but not as slow as threads that wait for the one with a larger block.
  const int64_t unit = threads.count() > 1 && blocks <= int64_t{2} * threads.count() ? 1 : cpu_.simd.tile_rows;
  const int64_t cycles = tiles_ / blocks * filters_.whole_floats() / cpu_.simd.lanes;
  threads.ParallelFor(blocks, cycles, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index)
      RunBlock(run, filters, PartOf(tiles_, blocks, index, unit), worker);
  });
}

// Making the filters is paid for each block, so blocks are large, and all threads work on one.
void WinogradConv::RunStreamed(const ConvRun& run) const {
  Threads& threads = run.context.threads();
  float* memory = block_.In(run.context.scratch);
  for (int64_t first = 0; first < tiles_; first += block_tiles_) {
    const int64_t tiles = std::min(block_tiles_, tiles_ - first);
    const Block block{memory, memory + points_ * point_pitch_, energies_.In(run.context.scratch),
                      suspect_.In(run.context.scratch), first};
    threads.ParallelFor(tiles, points_ * input_pitch_ / 4, [&](int64_t begin, int64_t end, int worker) {
      TransformInputs(run, block, {first + begin, first + end}, worker);
    });
    filters_.MultiplyStreamed(run.context, tiles, {block.inputs, input_pitch_, point_pitch_},
                              {block.products, product_pitch_, product_point_pitch_});
    threads.ParallelFor(tiles, points_ * product_pitch_ / 4, [&](int64_t begin, int64_t end, int worker) {
      TransformOutputs(run, block, {first + begin, first + end}, worker);
    });
  }
}

void WinogradConv::RunBlock(const ConvRun& run, const float* filters, Range tiles, int worker) const {
  // The products of each point replace the inputs of the one before, which are still in the nearest cache.
  std::byte* scratch = run.context.scratch_of(worker);
  float* memory = block_.In(scratch);
  const Block block{memory + point_pitch_, memory, energies_.In(scratch), suspect_.In(scratch), tiles.begin};
  TransformInputs(run, block, tiles, worker);
  cpu_.simd.multiply_plain({points_,
                            tiles.size(),
                            splits_ * inputs_,
                            product_pitch_,
                            {block.inputs, input_pitch_, point_pitch_},
                            filters,
                            splits_ * inputs_ * product_pitch_,
                            {block.products, product_pitch_, point_pitch_}});
  TransformOutputs(run, block, tiles, worker);
}

void WinogradConv::RunAndSummarize(const ConvRun& run, const float* filters) const {
  const int64_t images = axes_[0].size;
  const TileAxis& last = axes_.back();
  run.ForEachSummaryPart(images, tiles_ / images, cpu_.simd.tile_rows,
                         [&](int64_t image, Range share, double* part, int worker) {
                           const int64_t blocks = CeilDiv(share.size(), block_tiles_);
                           const int64_t first = image * (tiles_ / images) + share.begin;
                           for (int64_t index = 0; index < blocks; ++index) {
                             const Range block = PartOf(share.size(), blocks, index, cpu_.simd.tile_rows);
                             RunBlock(run, filters, {first + block.begin, first + block.end}, worker);
                             // Neighbouring tiles make long runs of pixels.
                             for (int64_t done = block.begin, count = 0; done < block.end; done += count) {
                               const TileIndex tile = IndexOf(first + done);
                               const int64_t column = tile[axes_.size() - 1];
                               count = std::min(block.end - done, last.tiles - column);
                               const int64_t start = last.SpanOf(column).first;
                               const int64_t pixels = std::min(count * last.outputs, last.size - start);
                               ForEachOutput(tile, [&](int64_t pixel, int64_t offset) {
                                 if (pixel % last.size != start) return;
                                 run.summary->Add(run.context.output<float>() + offset, last.output_pitch, pixels, part,
                                                  run.context.scratch_of(worker));
                               });
                             }
                           }
                         });
}

}  // namespace ortlite::cpu
