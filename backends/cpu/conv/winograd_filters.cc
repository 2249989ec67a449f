#include "backends/cpu/conv/winograd_filters.h"

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd/toom_cook.h"
#include "core/backend/weight_cache.h"

namespace ortlite::cpu {
namespace {

struct WholeFiltersKey {
  std::vector<std::pair<int, int>> outputs_and_taps;
  std::vector<int64_t> tap_rows;

  bool operator==(const WholeFiltersKey&) const = default;
};

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kInputUnit = 8;     // The GEMM is fastest at depths that are multiples of this.
constexpr int64_t kPartFloats = 384;  // Of each tap, at a time. Nine such parts fit the first-level cache.

// For each split and each of its taps, the row in a panel where that tap starts, or -1.
std::vector<int64_t> TapRowsBySplit(const ConvProblem& problem, const Tiling& tiling, const ConvPanels& panels) {
  Shape splits;
  Shape taps;
  for (const AxisTiling& axis : tiling.axes) {
    splits.push_back(axis.splits);
    taps.push_back(axis.taps);
  }
  std::vector<int64_t> rows;
  std::vector<int64_t> split(splits.size(), 0);
  std::vector<int64_t> tap(taps.size(), 0);
  do {
    do {
      int64_t position = 0;
      bool exists = true;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        const int64_t index = tiling.axes[axis].TapOf(problem.axes[axis], split[axis], tap[axis]);
        exists = exists && index < problem.axes[axis].kernel;
        position = position * problem.axes[axis].kernel + index;
      }
      rows.push_back(!exists ? -1 : (panels.tap_rows.empty() ? position * problem.inputs : panels.tap_rows[position]));
    } while (NextIndex(tap, taps));
  } while (NextIndex(split, splits));
  return rows;
}

}  // namespace

WinogradFilters::WinogradFilters(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling, WeightCache& cache,
                                 ScratchLayout& worker)
    : cpu_(cpu),
      panels_(problem.ConstantPanels(cpu.simd, cache)),
      inputs_(problem.inputs),
      outputs_(problem.outputs),
      splits_(tiling.Splits()),
      matrix_floats_(PackedFloats(cpu.simd, splits_ * inputs_, outputs_)),
      last_points_(1),
      last_taps_(1),
      tap_rows_(TapRowsBySplit(problem, tiling, panels_)) {
  for (const AxisTiling& axis : tiling.axes) {
    if (!axis.transformed()) continue;
    first_ = middle_;
    middle_ = {last_points_, last_taps_};
    for (int point = 0; point < last_points_ && last_points_ > 1; ++point) {
      const ToomCook::Row row = ToomCook(last_points_).FilterRow(point, last_taps_);
      for (int tap = 0; tap < last_taps_; ++tap) middle_.factors[point][tap] = static_cast<float>(row[tap]);
    }
    last_points_ = axis.points();
    last_taps_ = axis.taps;
  }
  lines_ = int64_t{first_.points} * middle_.points;
  taps_ = std::ssize(tap_rows_) / splits_;

  const int64_t width = std::min(cpu.simd.panel_columns, RoundUp(outputs_, cpu.simd.lanes));
  const int64_t fitting = cpu.caches.level2 / 6 / (taps_ * width * kFloat);
  const int64_t units = CeilDiv(inputs_, kInputUnit);
  split_chunks_ = CeilDiv(units, std::clamp<int64_t>(fitting / kInputUnit, 4, 32));
  chunks_ = CeilDiv(outputs_, cpu.simd.panel_columns) * splits_ * split_chunks_;
  step_ = CeilDiv(units, split_chunks_) * kInputUnit;
  plane_pitch_ = OddLines(kPartFloats);
  if (first_.points > 1) plane_floats_ = plane_pitch_ * middle_.taps * last_taps_;
  plane_ = worker.Add<float>(plane_floats_);
  if (tiling.filters != Tiling::Filters::kStreamed) return;
  // With few tiles, a line that went through the second-level cache would take longer than its products.
  if (tiling.Tiles(problem) <= cpu.simd.tile_rows * 3 / 2 && first_.points == 1) {
    const int64_t near = cpu.caches.level1 * 2 / 3 / (last_points_ * width * kFloat);
    step_ = std::min(step_, std::max<int64_t>(near / kInputUnit, 2) * kInputUnit);
  } else if (first_.points > 1) {
    band_lines_ = middle_.points;
  } else {
    const int64_t most = std::max<int64_t>(cpu.caches.level2 * 5 / 8 / (last_points_ * step_ * width * kFloat), 1);
    band_lines_ = CeilDiv(middle_.points, CeilDiv(middle_.points, most));
  }
  line_pitch_ = OddLines(step_ * width);
  line_ = worker.Add<float>(band_lines_ * last_points_ * line_pitch_);
}

WinogradFilters::Chunk WinogradFilters::ChunkAt(int64_t index) const {
  const int64_t split = index / split_chunks_ % splits_;
  const int64_t column = index / split_chunks_ / splits_ * cpu_.simd.panel_columns;
  const Range columns{column, std::min(column + cpu_.simd.panel_columns, outputs_)};
  const Range inputs = PartOf(inputs_, split_chunks_, index % split_chunks_, kInputUnit);
  return {panels_.data + column * panels_.rows,
          &tap_rows_[split * taps_],
          columns,
          RoundUp(columns.size(), cpu_.simd.lanes),
          inputs,
          split * inputs_ + inputs.begin};
}

// Transforms `part` of the first of three axes at one point, which leaves a plane of taps along the other two.
void WinogradFilters::MakePlane(const Chunk& chunk, int64_t point, Range part, float* plane) const {
  const int64_t plane_taps = taps_ / first_.taps;
  std::array<int64_t, size_t{kMostTaps} * kMostTaps * kMostTaps> offsets;
  std::array<float, size_t{kMostTaps} * kMostTaps * kMostTaps> factors;
  for (int64_t tap = 0, term = 0; tap < plane_taps; ++tap) {
    for (int along = 0; along < first_.taps; ++along, ++term) {
      const int64_t row = chunk.tap_rows[along * plane_taps + tap];
      offsets[term] = row < 0 ? 0 : (row + chunk.inputs.begin) * chunk.width;
      factors[term] = row < 0 ? 0 : first_.factors[point][along];
    }
  }
  cpu_.simd.interpolate(chunk.panel + part.begin, offsets.data(), factors.data(), first_.taps, {plane, plane_pitch_},
                        plane_taps, part.size());
}

FilterLine WinogradFilters::TapsOfLine(const Chunk& chunk, int64_t point, const float* plane) const {
  FilterLine taps;
  for (int along = 0; along < middle_.taps; ++along) {
    if (middle_.factors[point][along] == 0) continue;
    FilterLine::Term& term = taps.terms[taps.count++];
    term.factor = middle_.factors[point][along];
    for (int last = 0; last < last_taps_; ++last) {
      const int64_t tap = along * last_taps_ + last;
      if (first_.points > 1) {
        term.taps[last] = plane + tap * plane_pitch_;
      } else if (chunk.tap_rows[tap] >= 0) {
        term.taps[last] = chunk.panel + (chunk.tap_rows[tap] + chunk.inputs.begin) * chunk.width;
      }
    }
  }
  return taps;
}

// Moving the floats takes longer than the arithmetic. So each small part of the taps serves all these lines while it is
// in the first-level cache.
void WinogradFilters::MakeLines(const Chunk& chunk, Range lines, Range floats, float* plane, const Rows& to) const {
  std::array<FilterLine, kMostPoints> taps;
  for (int64_t line = 0; line < lines.size(); ++line)
    taps[line] = TapsOfLine(chunk, (lines.begin + line) % middle_.points, plane);
  const FilterTransform transform = cpu_.simd.filter_transforms[last_points_][last_taps_];
  for (int64_t at = floats.begin; at < floats.end; at += kPartFloats) {
    Range part{at, std::min(at + kPartFloats, floats.end)};
    if (first_.points > 1) {
      MakePlane(chunk, lines.begin / middle_.points, part, plane);
      part = {0, part.size()};
    }
    for (int64_t line = 0; line < lines.size(); ++line)
      transform(taps[line], part, {to.Row(line * last_points_) + (at - floats.begin), to.pitch});
  }
}

void WinogradFilters::MakeChunks(Range chunks, float* plane, float* whole) const {
  for (int64_t index = chunks.begin; index < chunks.end; ++index) {
    const Chunk chunk = ChunkAt(index);
    float* to = whole + chunk.columns.begin * splits_ * inputs_ + chunk.depth_begin * chunk.width;
    for (int64_t line = 0; line < lines_; line += middle_.points) {
      MakeLines(chunk, {line, line + middle_.points}, {0, chunk.inputs.size() * chunk.width}, plane,
                {to + line * last_points_ * matrix_floats_, matrix_floats_});
    }
  }
}

void WinogradFilters::MakeWhole(const KernelContext& context, float* whole) const {
  context.threads().ParallelFor(chunks_, whole_floats() / chunks_ / 4, [&](int64_t begin, int64_t end, int worker) {
    MakeChunks({begin, end}, plane_.In(context.scratch_of(worker)), whole);
  });
}

std::shared_ptr<void> WinogradFilters::KeptWhole(WeightCache& cache, const Tiling& tiling) const {
  WholeFiltersKey key{{}, tap_rows_};
  for (const AxisTiling& axis : tiling.axes) key.outputs_and_taps.emplace_back(axis.outputs, axis.taps);
  return cache.Get(panels_.owner, panels_.data, FormKey(std::move(key)), [&] {
    std::shared_ptr<void> memory = cache.Allocate(whole_floats() * kFloat);
    std::vector<float> plane(plane_floats_);
    MakeChunks({0, chunks_}, plane.data(), static_cast<float*>(memory.get()));
    return memory;
  });
}

void WinogradFilters::MultiplyStreamed(const KernelContext& context, int64_t tiles, const ConstLines& inputs,
                                       const Lines& products) const {
  // Threads take whole panels if those go round evenly, so that each reads only its own weights.
  const int64_t panel_chunks = splits_ * split_chunks_;
  const int64_t panels = chunks_ / panel_chunks;
  const int64_t threads = context.threads().count();
  const int64_t parts = panels % threads == 0 || panels >= 4 * threads ? 1 : std::min(threads, lines_);
  const PlainProducts block{.rows = tiles,
                            .a = inputs,
                            .b_pitch = line_pitch_,
                            .output = products,
                            .far = lines_ * last_points_ * inputs.point_pitch * kFloat > cpu_.caches.level2 / 2};
  const int64_t cycles = whole_floats() / cpu_.simd.lanes * (tiles / 2 + 3) / (panels * parts);
  context.threads().ParallelFor(panels * parts, cycles, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      for (int64_t index = 0; index < panel_chunks; ++index) {
        MultiplyChunk(task / parts * panel_chunks + index, PartOf(lines_, parts, task % parts), block,
                      context.scratch_of(worker));
      }
    }
  });
}

void WinogradFilters::MultiplyChunk(int64_t index, Range lines, PlainProducts block, std::byte* scratch) const {
  const Chunk chunk = ChunkAt(index);
  const int64_t steps = CeilDiv(chunk.inputs.size(), step_);

  // Each product prefetches a share of one tap of the next chunk.
  const Chunk next = ChunkAt(std::min(index + 1, chunks_ - 1));
  const int64_t shares = std::max<int64_t>(lines.size() * steps * last_points_ / taps_, 1);
  std::array<const float*, size_t{kMostPoints} * kMostPoints> upcoming;
  block.upcoming = upcoming.data();
  block.upcoming_floats = CeilDiv(next.inputs.size() * next.width, shares);
  int64_t tap = 0;
  int64_t share = 0;
  const auto next_share = [&] {
    const int64_t row = std::max<int64_t>(next.tap_rows[tap], 0) + next.inputs.begin;
    const float* start = next.panel + row * next.width + share * block.upcoming_floats;
    if (share + 1 < shares) {
      ++share;
    } else if (tap + 1 < taps_) {
      ++tap;
      share = 0;
    }
    return start;
  };

  const float* const inputs = block.a.data + chunk.depth_begin;
  float* const products = block.output.data + chunk.columns.begin;
  float* const filters = line_.In(scratch);
  block.b = filters;
  block.columns = chunk.width;
  for (Range band{lines.begin, lines.begin}; band.end < lines.end;) {
    band = {band.end, std::min({band.end + band_lines_, RoundUp(band.end + 1, middle_.points), lines.end})};
    block.count = band.size() * last_points_;
    for (int64_t first = 0; first < chunk.inputs.size(); first += step_) {
      block.depth = std::min(step_, chunk.inputs.size() - first);
      MakeLines(chunk, band, {first * chunk.width, (first + block.depth) * chunk.width}, plane_.In(scratch),
                {filters, line_pitch_});
      block.a.data = inputs + band.begin * last_points_ * block.a.point_pitch + first;
      block.output.data = products + band.begin * last_points_ * block.output.point_pitch;
      block.accumulate = chunk.depth_begin + first > 0;
      std::generate_n(upcoming.begin(), block.count, next_share);
      cpu_.simd.multiply_plain(block);
    }
  }
}

}  // namespace ortlite::cpu
