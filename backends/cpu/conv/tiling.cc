#include "backends/cpu/conv/tiling.h"

#include <array>
#include <cmath>

#include "backends/cpu/simd/toom_cook.h"

namespace ortlite::cpu {
namespace {

constexpr double kFloat = sizeof(float);

// Rounding errors may grow 50-fold, which admits F(6x6,3x3) and F(4x4x4,3x3x3).
constexpr double kMostErrorGrowth = 50 * 50;

double ErrorGrowth(const AxisTiling& tiling) {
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
  for (int taps = 2; taps <= std::min<int64_t>(phase_taps, ToomCook::kMostTaps); ++taps) {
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
constexpr double kRegisterTileCycles = 20;  // Beside its multiply-adds.
constexpr double kPanelCycles = 40;
constexpr double kTransformCycles = 60;  // To start on a tile...
constexpr double kLineCycles = 6;        // ...and on each of its lines.
constexpr double kMemoryBytesPerCycle = 6;
constexpr double kSharedCacheBytesPerCycle = 16;
constexpr double kSharedCacheBytes = 16e6;  // What one model can count on.
constexpr double kExposedShare = 0.3;       // Of the shorter of computing and reading.

// Reading weights that do not stay in the second-level cache goes on beside the products, but only in part.
double ProductCycles(const Cpu& cpu, double products, double rows, double depth, int64_t columns, double blocks) {
  const auto vectors = static_cast<double>(CeilDiv(columns, cpu.simd.lanes));
  const auto panels = static_cast<double>(CeilDiv(columns, cpu.simd.panel_columns));
  const double row_tiles = std::ceil(rows / blocks / static_cast<double>(cpu.simd.tile_rows)) * blocks;
  // A register tile waits four cycles for each sum, however small it is.
  const double step = std::max(rows / row_tiles * vectors / panels / 2, 4.0);
  const double compute = products * panels * (row_tiles * (step * depth + kRegisterTileCycles) + blocks * kPanelCycles);
  const double bytes = products * depth * vectors * static_cast<double>(cpu.simd.lanes) * kFloat;
  const bool stays = bytes < static_cast<double>(cpu.caches.level2) / 2;
  const double traffic =
      bytes / kMemoryBytesPerCycle +
      (stays ? 0
             : (blocks - 1) * bytes / (bytes > kSharedCacheBytes ? kMemoryBytesPerCycle : kSharedCacheBytesPerCycle));
  return std::max(compute, traffic) + kExposedShare * std::min(compute, traffic);
}

double DirectCycles(const Cpu& cpu, const ConvProblem& problem) {
  const auto pixels = static_cast<double>(problem.Pixels());
  const auto taps = static_cast<double>(ElementCount(problem.Kernel()));
  return ProductCycles(cpu, 1, pixels, taps * static_cast<double>(problem.inputs), problem.outputs,
                       std::ceil(pixels / 144)) +
         pixels * taps;
}

double WinogradCycles(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling) {
  const auto tiles = static_cast<double>(tiling.Tiles(problem));
  const auto points = static_cast<double>(tiling.Points());
  const auto splits = static_cast<double>(tiling.Splits());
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
  const double memory = points;  // Each point also passes through the second-level cache.
  const double overhead = kTransformCycles + lines * kLineCycles;
  const double input =
      splits * (static_cast<double>(CeilDiv(problem.inputs, cpu.simd.lanes)) * (input_work + memory) + overhead);
  const double output =
      static_cast<double>(CeilDiv(problem.outputs, cpu.simd.lanes)) * (output_work + memory) + overhead;
  const double blocks = std::ceil(tiles / static_cast<double>(tiling.BlockTiles(cpu, problem)));
  return tiles * (input + output) +
         ProductCycles(cpu, points, tiles, splits * static_cast<double>(problem.inputs), problem.outputs, blocks);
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

// Each block reads all weights. Small ones stay in the second-level cache if the block leaves them room; large ones
// come from further away, and need more tiles to hide that.
int64_t Tiling::BlockTiles(const Cpu& cpu, const ConvProblem& problem) const {
  const int64_t depth = Splits() * problem.inputs;
  const int64_t tile_bytes = Points() * std::max(depth, problem.outputs) * static_cast<int64_t>(kFloat);
  const int64_t weight_bytes = Points() * depth * problem.outputs * static_cast<int64_t>(kFloat);
  const int64_t unit = cpu.simd.tile_rows;
  if (weight_bytes > 4 * cpu.caches.level2) return 8 * unit;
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

std::optional<Tiling> ChooseTiling(const Cpu& cpu, const ConvProblem& problem) {
  constexpr size_t kMostAxes = 4;  // With the batch.
  constexpr int64_t kFewestChannels = 8;
  if (cpu.conv == ConvAlgorithm::kDirect || problem.weights.constant == nullptr || problem.groups > 1 ||
      problem.axes.size() > kMostAxes || std::min(problem.inputs, problem.outputs) < kFewestChannels) {
    return std::nullopt;
  }
  std::vector<std::vector<AxisTiling>> candidates;
  Shape counts;
  for (const TapAxis& axis : problem.axes) counts.push_back(std::ssize(candidates.emplace_back(Candidates(axis))));
  std::optional<Tiling> best;
  double least = DirectCycles(cpu, problem) * 0.95;  // A small gain is not worth the larger weights.
  Tiling tiling{std::vector<AxisTiling>(counts.size())};
  for (std::vector<int64_t> choice(counts.size(), 0); NextIndex(choice, counts);) {
    double growth = 1;
    for (size_t axis = 0; axis < choice.size(); ++axis) {
      tiling.axes[axis] = candidates[axis][choice[axis]];
      growth *= ErrorGrowth(tiling.axes[axis]);
    }
    if (growth > kMostErrorGrowth) continue;
    const double cycles = WinogradCycles(cpu, problem, tiling);
    if (cycles >= least) continue;
    least = cycles;
    best = tiling;
  }
  return best;
}

}  // namespace ortlite::cpu
