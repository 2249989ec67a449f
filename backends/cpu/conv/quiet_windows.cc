#include "backends/cpu/conv/quiet_windows.h"

#include <cmath>

#include "backends/cpu/gemm/gemm.h"
#include "core/backend/weight_cache.h"

namespace ortlite::cpu {
namespace {

struct GainsKey {
  bool operator==(const GainsKey&) const = default;
};

// The square of the factor by which a window's error may exceed that of a direct sum, through the tiling and the
// loudness of the tile together.
constexpr double kMostErrorGrowth = 300 * 300;
constexpr double kMostEnergyRatio = 1024;

// A tile's energy can be trusted between these: squares that underflow do not matter, and none has overflowed.
constexpr float kLeastEnergy = 1e-24F;
constexpr float kMostEnergy = 1e37F;

// Adds one panel's part to the gains: gains[input] += weight^2 / (the sum of all squared weights of its output), over
// its taps and outputs. So each output counts alike, however large its weights are.
void AddGains(const Routines& simd, const ConstRows& panel, int64_t rows, std::span<float> gains) {
  const int64_t inputs = std::ssize(gains);
  const int64_t width = panel.pitch;
  std::vector<const float*> table(rows);
  for (int64_t row = 0; row < rows; ++row) table[row] = panel.Row(row);
  const std::array<float, kMostPanelColumns> zeros{};
  std::array<float, kMostPanelColumns> scales{};
  simd.combine_taps(Combination::kSumOfSquares, {.table = table.data(), .pitch = 1, .taps = rows, .depth = width},
                    nullptr, {scales.data()}, 1);
  for (float& scale : scales) scale = scale > 0 ? 1 / std::sqrt(scale) : 0;
  std::vector<float> scaled(inputs * width);
  std::vector<float> squares(inputs);
  for (int64_t first = 0; first < rows; first += inputs) {
    simd.affine_rows({panel.Row(first), width}, {}, {scaled.data(), width}, inputs, width,
                     {zeros.data(), scales.data()});
    simd.square_short_rows(scaled.data(), inputs, width, false, squares.data());
    for (int64_t input = 0; input < inputs; ++input) gains[input] += squares[input];
  }
}

// The gain of each input channel, scaled so that the largest is 1.
std::shared_ptr<const float> GainsOf(const Routines& simd, const ConvProblem& problem, WeightCache& cache) {
  const ConvPanels panels = problem.ConstantPanels(simd, cache);
  const int64_t inputs = problem.inputs;
  return std::static_pointer_cast<const float>(cache.Get(panels.owner, panels.data, FormKey(GainsKey()), [&] {
    std::shared_ptr<void> memory = cache.Allocate(ByteCount(DType::kFloat32, inputs + kMostLanes));
    const std::span gains(static_cast<float*>(memory.get()), inputs + kMostLanes);
    std::ranges::fill(gains, 0.0F);
    for (int64_t column = 0; column < problem.outputs; column += simd.panel_columns) {
      const int64_t width = std::min(simd.panel_columns, RoundUp(problem.outputs - column, simd.lanes));
      AddGains(simd, {panels.data + column * panels.rows, width}, panels.rows, gains.first(inputs));
    }
    // Weights whose squares float32 cannot hold leave NaN, with which all windows count as quiet.
    const float largest = std::ranges::max(gains);
    for (float& gain : gains.first(inputs)) gain /= largest;
    return memory;
  }));
}

// Adds an inner axis in place: {a, b} and {0, 1} give {a, a + 1, b, b + 1}. Returns the new count.
int64_t Spread(int64_t* offsets, int64_t count, std::span<const int64_t> added) {
  for (int64_t outer = count; outer-- > 0;) {
    const int64_t offset = offsets[outer];
    for (int64_t inner = 0; inner < std::ssize(added); ++inner)
      offsets[outer * std::ssize(added) + inner] = offset + added[inner];
  }
  return count * std::ssize(added);
}

}  // namespace

QuietWindows::QuietWindows(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling,
                           std::span<const TileAxis> axes, WeightCache& cache, ScratchLayout& worker)
    : simd_(cpu.simd),
      tile_axes_(axes),
      channels_(problem.inputs),
      pixels_(tiling.Points() * tiling.Splits()),
      quiet_share_(static_cast<float>(
          1 / (std::min(kMostErrorGrowth / tiling.ErrorGrowth(), kMostEnergyRatio) * static_cast<double>(pixels_)))),
      gains_(GainsOf(cpu.simd, problem, cache)),
      offsets_(worker.Add<int64_t>(2 * pixels_)),
      energies_(worker.Add<float>(2 * pixels_)),
      quiet_(worker.Add<bool>(tiling.Points())) {
  for (size_t index = 0; index < axes.size(); ++index) axes_.push_back(AxisOf(axes[index], problem.axes[index]));
}

// Witnesses lie as near the middle of their windows as they can, since padding would be a quiet one.
QuietWindows::Axis QuietWindows::AxisOf(const TileAxis& tiles, const TapAxis& window) {
  Axis axis{std::vector<int>(tiles.splits)};
  std::pair<int, int64_t> best;
  int middle_tap = 0;
  for (int64_t split = 0; split < tiles.splits; ++split) {
    int& taps = axis.taps[split];
    while (taps < tiles.taps && tiles.TapOf(window, split, taps) < window.kernel) ++taps;
    for (int tap = 0; tap < taps; ++tap) {
      const std::pair merit(taps, -std::abs(tiles.TapOf(window, split, tap) - window.kernel / 2));
      if (merit <= best) continue;
      best = merit;
      axis.witness_split = split;
      middle_tap = tap;
    }
  }
  // As many neighbouring windows as they have taps share a point.
  const int taps = axis.taps[axis.witness_split];
  for (int outputs = 1; outputs <= tiles.outputs; ++outputs) {
    Witnesses& witnesses = axis.witnesses[outputs];
    witnesses.count = static_cast<int>(CeilDiv(outputs, taps));
    for (int index = 0; index < witnesses.count; ++index) {
      const int first = outputs * index / witnesses.count;
      const int last = outputs * (index + 1) / witnesses.count - 1;
      witnesses.points[index] = std::clamp((first + last) / 2 + middle_tap, last, first + taps - 1);
    }
  }
  return axis;
}

// Writes the offsets of a tile's witnesses along one axis, and returns their number.
inline int QuietWindows::WitnessOffsets(size_t axis, int64_t tile, int64_t* offsets) const {
  const TileAxis& tiles = tile_axes_[axis];
  const Witnesses& witnesses = axes_[axis].witnesses[tiles.SpanOf(tile).count];
  const auto [points, shift] = tiles.OffsetsOf(tile, axes_[axis].witness_split);
  for (int index = 0; index < kMostWitnesses; ++index) offsets[index] = shift + points[witnesses.points[index]];
  return witnesses.count;
}

void QuietWindows::Screen(TileSource input, const TileIndex& first, std::span<const float> energies,
                          bool* suspect) const {
  constexpr float kMargin = 1.01F;  // Find sums in another order, and must never disagree with a tile that passes.
  const size_t last = axes_.size() - 1;
  std::array<int64_t, size_t{kMostWitnesses} * kMostWitnesses> lines;  // The batch has one witness.
  std::array<int64_t, kMostWitnesses> along;
  lines[0] = 0;
  int64_t line_count = 1;
  for (size_t axis = 0; axis < last; ++axis) {
    const int count = WitnessOffsets(axis, first[axis], along.data());
    line_count = Spread(lines.data(), line_count, std::span(along).first(count));
  }
  input.line_offsets = lines.data();
  input.point_offsets = along.data();
  const float* const data = input.data;
  std::array<int64_t, kMostAlikeTiles> room;
  for (int64_t index = 0; index < std::ssize(energies);) {
    const int64_t tile = first[last] + index;
    const int points = WitnessOffsets(last, tile, along.data());
    const std::span shifts = std::span(room).first(
        std::min<int64_t>({tile_axes_[last].AlikeFrom(tile), std::ssize(energies) - index, kMostAlikeTiles}));
    tile_axes_[last].ShiftsFrom(tile, shifts);
    for (const int64_t shift : shifts) {
      const float energy = energies[index];
      input.data = data + shift;
      suspect[index++] = !(energy > kLeastEnergy * kMargin && energy * kMargin < kMostEnergy &&
                           simd_.energies_reach(input, line_count, points, channels_, energy * quiet_share_ * kMargin));
    }
  }
}

std::span<const bool> QuietWindows::Find(const TileSource& input, const TileIndex& tile,
                                         std::byte* worker_scratch) const {
  // Along each axis, the pixels are [split][point].
  int64_t* offsets = offsets_.In(worker_scratch);
  int64_t* along = offsets + pixels_;
  offsets[0] = 0;
  int64_t count = 1;
  for (size_t index = 0; index < axes_.size(); ++index) {
    const TileAxis& tiles = tile_axes_[index];
    const auto [points, shift] = tiles.OffsetsOf(tile[index], 0);
    const int64_t length = tiles.splits * tiles.points();
    for (int64_t position = 0; position < length; ++position) along[position] = shift + points[position];
    count = Spread(offsets, count, {along, along + length});
  }
  float* from = energies_.In(worker_scratch);
  float* to = from + pixels_;
  const bool all_zero = !simd_.pixel_energies(input, offsets, pixels_, channels_, from);
  const auto tile_energy = static_cast<float>(simd_.combine_row(Combination::kSum, from, pixels_));

  // The loudest pixel of each window, one axis at a time: [outer][split][point][inner] to [outer][output][inner].
  int64_t outer = 1;
  int64_t inner = pixels_;
  for (size_t index = 0; index < axes_.size(); ++index, std::swap(from, to)) {
    const TileAxis& tiles = tile_axes_[index];
    const int outputs = tiles.SpanOf(tile[index]).count;
    inner /= tiles.splits * tiles.points();
    std::fill_n(to, outer * outputs * inner, 0.0F);
    for (int64_t piece = 0; piece < outer * tiles.splits; ++piece) {
      float* loudest = to + piece / tiles.splits * outputs * inner;
      for (int tap = 0; tap < axes_[index].taps[piece % tiles.splits]; ++tap) {
        const float* energies = from + (piece * tiles.points() + tap) * inner;
        for (int64_t at = 0; at < outputs * inner; ++at) loudest[at] = std::max(loudest[at], energies[at]);
      }
    }
    outer *= outputs;
  }
  const bool measured = tile_energy > kLeastEnergy && tile_energy < kMostEnergy;
  const std::span quiet(quiet_.In(worker_scratch), outer);
  for (int64_t output = 0; output < outer; ++output)
    quiet[output] = measured ? from[output] < tile_energy * quiet_share_ : !all_zero;
  return quiet;
}

}  // namespace ortlite::cpu
