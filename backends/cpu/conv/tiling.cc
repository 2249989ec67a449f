#include "backends/cpu/conv/tiling.h"

#include <array>
#include <cmath>

#include "backends/cpu/simd/toom_cook.h"

namespace ortlite::cpu {
namespace {

constexpr double kFloat = sizeof(float);

// Rounding errors may grow 50-fold, which admits F(6x6,3x3) and F(4x4x4,3x3x3).
constexpr double kMostErrorGrowth = 50 * 50;

double ErrorGrowthAlong(const AxisTiling& tiling) {
  static const auto table = [] {
    std::array<std::array<double, kMostPoints>, kMostPoints + 1> growth{};
    for (int points = ToomCook::kFewestPoints; points <= kMostPoints; ++points) {
      for (int outputs = 2; outputs < points; ++outputs)
        growth[points][outputs] = ToomCook(points).ErrorGrowth(outputs);
    }
    return growth;
  }();
  return tiling.transformed() ? table[tiling.points()][tiling.outputs] : 1;
}

std::vector<AxisTiling> Candidates(const TapAxis& axis) {
  std::vector<AxisTiling> candidates = {{1, 1, axis.kernel}};
  if (axis.stride > 1 && axis.dilation > 1) return candidates;
  const int64_t phase_taps = CeilDiv(axis.kernel, axis.stride);
  for (int taps = 2; taps <= std::min<int64_t>(phase_taps, kMostTaps); ++taps) {
    const int64_t pieces = CeilDiv(phase_taps, taps);
    if (CeilDiv(phase_taps, pieces) != taps) continue;  // As many pieces of fewer taps would do.
    const int64_t splits = pieces * axis.stride;
    for (int outputs = 2; outputs + taps - 1 <= kMostPoints && outputs <= axis.outputs; ++outputs) {
      const AxisTiling tiling{outputs, taps, splits};
      if (tiling.Tiles(axis) * tiling.points() * splits < axis.outputs * axis.kernel) candidates.push_back(tiling);
    }
  }
  return candidates;
}

// All costs are in cycles of a core that does two vector multiply-adds in each.
constexpr double kRegisterTileCycles = 20;  // For each tile of the GEMM, beside its multiply-adds.
constexpr double kPanelCycles = 40;
constexpr double kTransformCycles = 60;  // To start transforming a tile.
constexpr double kLineCycles = 6;        // To start on each line of a tile.
constexpr double kMemoryBytesPerCycle = 6;
constexpr double kSharedCacheBytesPerCycle = 16;
constexpr double kSharedCacheBytes = 16e6;  // The part of the last-level cache that one model can count on.
constexpr double kExposedShare = 0.3;       // Computing and reading overlap, but for this share of the shorter one.
constexpr double kStreamedSlowdown = 1.05;  // Streamed products are shallower, and add to their outputs.
constexpr double kFarPointCycles = 4.5;     // To move a vector of a point through the last-level cache.

// Transformed weights are kept up to this size, beyond which making them anew takes no longer than reading them.
constexpr double kMostKeptBytes = 1 << 20;

// The limit for the filters that a run makes whole, and for a block of tiles that all threads share.
int64_t MostScratchBytes(const Cpu& cpu) { return cpu.memory == MemoryMode::kLow ? 2 << 20 : 8 << 20; }

// The cost of making one vector of transformed weights. It is mostly a matter of moving its bytes.
double FilterCycles(const Cpu& cpu) { return 1.5 + static_cast<double>(cpu.simd.lanes) * 0.22; }

double Overlapped(double compute, double traffic) {
  return std::max(compute, traffic) + kExposedShare * std::min(compute, traffic);
}

double ProductCycles(const Cpu& cpu, double products, double rows, double depth, int64_t columns, double blocks) {
  const auto vectors = static_cast<double>(CeilDiv(columns, cpu.simd.lanes));
  const auto panels = static_cast<double>(CeilDiv(columns, cpu.simd.panel_columns));
  const double row_tiles = std::ceil(rows / blocks / static_cast<double>(cpu.simd.tile_rows)) * blocks;
  // A register tile waits four cycles for each sum, however small it is.
  const double step = std::max(rows / row_tiles * vectors / panels / 2, 4.0);
  return products * panels * (row_tiles * (step * depth + kRegisterTileCycles) + blocks * kPanelCycles);
}

// The cost of reading weights of this size once more for each block after the first.
double RereadCycles(const Cpu& cpu, double bytes, double blocks) {
  if (bytes < static_cast<double>(cpu.caches.level2) / 2) return 0;
  return (blocks - 1) * bytes / (bytes > kSharedCacheBytes ? kMemoryBytesPerCycle : kSharedCacheBytesPerCycle);
}

double WeightBytes(const Cpu& cpu, const ConvProblem& problem) {
  return static_cast<double>(problem.PanelFloats(cpu.simd)) * kFloat;
}

double DirectCycles(const Cpu& cpu, const ConvProblem& problem) {
  const auto pixels = static_cast<double>(problem.Pixels());
  const auto taps = static_cast<double>(problem.Taps());
  const double blocks = std::ceil(pixels / 144);
  const double bytes = WeightBytes(cpu, problem);
  return Overlapped(ProductCycles(cpu, 1, pixels, taps * static_cast<double>(problem.inputs), problem.outputs, blocks),
                    bytes / kMemoryBytesPerCycle + RereadCycles(cpu, bytes, blocks)) +
         pixels * taps;
}

// The sizes of a tiling that do not depend on Tiling::filters.
struct Counts {
  Counts(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling)
      : tiles(static_cast<double>(tiling.Tiles(problem))),
        points(static_cast<double>(tiling.Points())),
        splits(static_cast<double>(tiling.Splits())),
        filter_bytes(points * splits * static_cast<double>(problem.inputs * RoundUp(problem.outputs, cpu.simd.lanes)) *
                     kFloat) {}

  double tiles;
  double points;
  double splits;
  double filter_bytes;
};

// The cost of the products at all points, with the making and reading of their weights.
double PointCycles(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling, const Counts& counts,
                   double blocks) {
  const double compute = ProductCycles(cpu, counts.points, counts.tiles,
                                       counts.splits * static_cast<double>(problem.inputs), problem.outputs, blocks);
  const double bytes = counts.filter_bytes;
  const double original = WeightBytes(cpu, problem);
  const double making = bytes / kFloat / static_cast<double>(cpu.simd.lanes) * FilterCycles(cpu);
  switch (tiling.filters) {
    case Tiling::Filters::kKept:
      return Overlapped(compute, bytes / kMemoryBytesPerCycle + RereadCycles(cpu, bytes, blocks));
    case Tiling::Filters::kPerRun:
      return making + (original / kMemoryBytesPerCycle + bytes / kSharedCacheBytesPerCycle) +
             Overlapped(compute, RereadCycles(cpu, bytes, blocks));
    case Tiling::Filters::kStreamed:
      break;
  }
  return Overlapped(compute * kStreamedSlowdown + blocks * making,
                    original / kMemoryBytesPerCycle + RereadCycles(cpu, original, blocks));
}

// The cost of the input and output transforms, if moving a vector of a point through the caches takes `point_cycles`.
double TransformCycles(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling, const Counts& counts,
                       double point_cycles) {
  const double points = counts.points;
  // In each pass of a transform, a point costs about one store; the passes back shrink the tile as they go.
  double input_work = 0;
  double output_work = 0;
  double lines = 0;
  double remaining = points;
  for (const AxisTiling& axis : tiling.axes) {
    if (!axis.transformed()) continue;
    const double per_point = 0.6 + 0.1 * axis.points();
    input_work += points * per_point;
    output_work += remaining * per_point;
    lines += points / axis.points();
    remaining = remaining / axis.points() * axis.outputs;
  }
  const double memory = points * point_cycles;
  const double overhead = kTransformCycles + lines * kLineCycles;
  const double input =
      counts.splits * (static_cast<double>(CeilDiv(problem.inputs, cpu.simd.lanes)) * (input_work + memory) + overhead);
  const double output =
      static_cast<double>(CeilDiv(problem.outputs, cpu.simd.lanes)) * (output_work + memory) + overhead;
  return counts.tiles * (input + output);
}

// The whole cost. `near_transforms` is that of the transforms while a block fits the second-level cache; a larger block
// has them counted again.
double WinogradCycles(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling, const Counts& counts,
                      double near_transforms) {
  const auto block_tiles = static_cast<double>(tiling.BlockTiles(cpu, problem));
  const double block_bytes =
      std::min(counts.tiles, block_tiles) * counts.points *
      (counts.splits * static_cast<double>(problem.inputs) + static_cast<double>(problem.outputs)) * kFloat;
  const bool far = tiling.filters == Tiling::Filters::kStreamed && block_bytes > static_cast<double>(cpu.caches.level2);
  return (far ? TransformCycles(cpu, problem, tiling, counts, kFarPointCycles) : near_transforms) +
         PointCycles(cpu, problem, tiling, counts, std::ceil(counts.tiles / block_tiles));
}

}  // namespace

int64_t AxisTiling::Tiles(const TapAxis& axis) const {
  const int64_t span = Interleave(axis) * outputs;
  return axis.outputs / span * Interleave(axis) + std::min(axis.outputs % span, Interleave(axis));
}

int64_t Tiling::Points() const {
  int64_t points = 1;
  for (const AxisTiling& axis : axes) points *= axis.points();
  return points;
}

int64_t Tiling::Splits() const {
  int64_t splits = 1;
  for (const AxisTiling& axis : axes) splits *= axis.splits;
  return splits;
}

int64_t Tiling::Tiles(const ConvProblem& problem) const {
  int64_t tiles = 1;
  for (size_t index = 0; index < axes.size(); ++index) tiles *= axes[index].Tiles(problem.axes[index]);
  return tiles;
}

double Tiling::ErrorGrowth() const {
  double growth = 1;
  for (const AxisTiling& axis : axes) growth *= ErrorGrowthAlong(axis);
  return growth;
}

// Each block reads all weights. Small ones stay in the second-level cache if the block leaves them room; large ones
// come from further away, and need more tiles to hide that.
int64_t Tiling::BlockTiles(const Cpu& cpu, const ConvProblem& problem) const {
  const int64_t depth = Splits() * problem.inputs;
  const int64_t tile_bytes = Points() * std::max(depth, problem.outputs) * static_cast<int64_t>(kFloat);
  const int64_t weight_bytes = Points() * depth * problem.outputs * static_cast<int64_t>(kFloat);
  const int64_t unit = cpu.simd.tile_rows;
  if (filters == Filters::kStreamed) {
    return std::max(MostScratchBytes(cpu) / (Points() * (depth + problem.outputs) * static_cast<int64_t>(kFloat)),
                    8 * unit);
  }
  return std::clamp<int64_t>(cpu.caches.level2 / 2 / tile_bytes / unit, weight_bytes > cpu.caches.level2 / 2 ? 4 : 2,
                             8) *
         unit;
}

std::string Tiling::ToString() const {
  std::string outputs;
  std::string taps;
  for (size_t index = 1; index < axes.size(); ++index) {
    outputs += fmt::format("{}{}", index > 1 ? "x" : "", axes[index].outputs);
    taps += fmt::format("{}{}", index > 1 ? "x" : "", axes[index].taps);
  }
  return fmt::format("F({},{})", outputs, taps);
}

double ExpectedCycles(const Cpu& cpu, const ConvProblem& problem, const std::optional<Tiling>& tiling) {
  if (!tiling) return DirectCycles(cpu, problem);
  const Counts counts(cpu, problem, *tiling);
  return WinogradCycles(cpu, problem, *tiling, counts, TransformCycles(cpu, problem, *tiling, counts, 1));
}

std::optional<Tiling> ChooseTiling(const Cpu& cpu, const ConvProblem& problem) {
  constexpr size_t kMostAxes = 4;  // With the batch.
  constexpr int64_t kFewestChannels = 8;
  if (cpu.conv == ConvAlgorithm::kDirect || problem.plain_sums || !problem.weights.is_constant() ||
      problem.groups > 1 || problem.axes.size() > kMostAxes ||
      std::min(problem.inputs, problem.outputs) < kFewestChannels) {
    return std::nullopt;
  }
  std::vector<std::vector<AxisTiling>> candidates;
  Shape counts;
  for (const TapAxis& axis : problem.axes) counts.push_back(std::ssize(candidates.emplace_back(Candidates(axis))));
  std::optional<Tiling> best;
  double least = DirectCycles(cpu, problem) * 0.95;  // A small gain is not worth the larger error.
  Tiling tiling{std::vector<AxisTiling>(counts.size())};
  for (std::vector<int64_t> choice(counts.size(), 0); NextIndex(choice, counts);) {
    for (size_t axis = 0; axis < choice.size(); ++axis) tiling.axes[axis] = candidates[axis][choice[axis]];
    if (tiling.ErrorGrowth() > kMostErrorGrowth) continue;
    const Counts sizes(cpu, problem, tiling);
    const double transforms = TransformCycles(cpu, problem, tiling, sizes, 1);
    // Most choices lose by their transforms and multiply-adds alone.
    if (transforms + sizes.tiles * sizes.filter_bytes / kFloat / static_cast<double>(2 * cpu.simd.lanes) >= least)
      continue;
    const double bytes = sizes.filter_bytes;
    const bool keeps = cpu.memory == MemoryMode::kFast && bytes <= kMostKeptBytes;
    for (const auto filters : {keeps ? Tiling::Filters::kKept : Tiling::Filters::kPerRun, Tiling::Filters::kStreamed}) {
      if (filters == Tiling::Filters::kPerRun && bytes > static_cast<double>(MostScratchBytes(cpu))) continue;
      tiling.filters = filters;
      const double cycles = WinogradCycles(cpu, problem, tiling, sizes, transforms);
      if (cycles >= least) continue;
      least = cycles;
      best = tiling;
    }
  }
  return best;
}

}  // namespace ortlite::cpu
