// Attention, transposed: each query has a lane, and the keys pass by in chunks whose scores fit the first-level cache.
// Maxima and sums then never cross lanes, heads of any width fill the vectors, and the weights are a packed panel as
// they stand. When a chunk raises a query's maximum, what was summed before is scaled down to match.
#include <cmath>
#include <limits>

#include "backends/cpu/attention/careful.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kBlockQueries = kMostPanelColumns;
constexpr int64_t kMostChunkKeys = 96;
constexpr int64_t kChunkUnit = 24;  // Whole tiles in one product, and whole passes in the other.

StridedMatrix Transposed(const StridedMatrix& matrix, int64_t row, int64_t column) {
  return {matrix.data + row * matrix.row_stride + column * matrix.column_stride, matrix.column_stride,
          matrix.row_stride};
}

class LaneAttention final : public AttentionMethod {
 public:
  LaneAttention(const Cpu& cpu, const AttentionProblem& problem)
      : simd_(cpu.simd),
        problem_(problem),
        careful_(problem, worker),
        chunk_keys_(RoundUp(CeilDiv(problem.keys, CeilDiv(problem.keys, kMostChunkKeys)), kChunkUnit)),
        packs_keys_(problem.queries > kBlockQueries || problem.inputs[AttentionProblem::kKeys].row_stride() != 1),
        key_floats_(problem.width + (packs_keys_ ? problem.depth : 0)) {
    head_floats = RoundUp(CheckedMultiply(problem.keys, key_floats_), kMostLanes);
    block_queries = kBlockQueries;
    block_unit = simd_.lanes;
    queries_ = worker.Add<float>(problem.depth * kBlockQueries);
    blends_ = worker.Add<float>(problem.width * kBlockQueries);
    scores_ = worker.Add<float>(chunk_keys_ * simd_.panel_columns);
    masks_ = worker.Add<float>(problem.mask_count() * chunk_keys_ * simd_.panel_columns);
  }

  // Each chunk is [width][key], and then perhaps [key][depth].
  void Pack(const KernelContext& context, int64_t head, float* packed) const override {
    const StridedMatrix keys = problem_.MatrixOf(context, AttentionProblem::kKeys, head);
    const StridedMatrix values = problem_.MatrixOf(context, AttentionProblem::kValues, head);
    for (int64_t first = 0; first < problem_.keys; first += chunk_keys_) {
      const int64_t count = std::min(chunk_keys_, problem_.keys - first);
      float* chunk = packed + first * key_floats_;
      CopyRows(simd_, Transposed(values, first, 0), problem_.width, count, {chunk, count});
      if (packs_keys_) {
        CopyRows(simd_, Transposed(keys, 0, first), count, problem_.depth,
                 {chunk + count * problem_.width, problem_.depth});
      }
    }
  }

  void Attend(const KernelContext& context, int64_t head, Range queries, const float* packed,
              std::byte* scratch) const override {
    Block block{problem_.MatrixOf(context, AttentionProblem::kKeys, head), problem_.ScaleOf(context, head), scratch};
    block.largest.fill(std::numeric_limits<float>::lowest());
    for (int mask = 0; mask < problem_.mask_count(); ++mask) {
      block.masks[mask] = problem_.MatrixOf(context, AttentionOp::kFirstMask + mask, head, queries.begin);
    }
    const StridedMatrix source = problem_.MatrixOf(context, AttentionProblem::kQueries, head, queries.begin);
    ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) {
      float* to = queries_.In(scratch) + panel.begin * problem_.depth;
      // The lanes past the last query are cleared in one go, and not row by row.
      if (panel.size() < pitch) std::fill_n(to, problem_.depth * pitch, 0.0F);
      CopyRows(simd_, Transposed(source, panel.begin, 0), problem_.depth, panel.size(), {to, pitch});
    });
    for (int64_t first = 0; first < problem_.keys; first += chunk_keys_) {
      const Range keys{first, std::min(first + chunk_keys_, problem_.keys)};
      const float* chunk = packed + first * key_floats_;
      ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) { AddChunk(block, chunk, keys, panel, pitch); });
    }
    const Rows output = problem_.OutputOf(context, head, queries.begin);
    const std::span totals = std::span(block.sums).first(queries.size());
    const int64_t floats = problem_.width * RoundUp(queries.size(), simd_.lanes);
    const bool finite = std::isfinite(simd_.combine_row(Combination::kSum, blends_.In(scratch), floats)) &&
                        std::ranges::all_of(totals, [](float total) { return total > 0; });
    std::array<float, kBlockQueries> factors;
    for (int64_t query = 0; query < kBlockQueries; ++query) factors[query] = 1 / block.sums[query];
    ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) {
      float* blends = blends_.In(scratch) + panel.begin * problem_.width;
      simd_.scale_lanes(factors.data() + panel.begin, blends, problem_.width, pitch);
      simd_.transpose(blends, pitch, output.Row(panel.begin), output.pitch, problem_.width, panel.size());
    });
    if (!finite) careful_.Mend(context, head, queries.begin, totals, scratch);
  }

 private:
  struct Block {
    StridedMatrix keys;
    float scale = 1;
    std::byte* scratch = nullptr;
    std::array<StridedMatrix, Scores::kMostMasks> masks = {};
    std::array<float, kBlockQueries> largest = {};
    std::array<float, kBlockQueries> sums = {};
  };

  // Calls visit(queries, their number in whole vectors).
  template <typename Visit>
  void ForEachPanel(int64_t queries, const Visit& visit) const {
    for (int64_t first = 0; first < queries; first += simd_.panel_columns) {
      const Range panel{first, std::min(first + simd_.panel_columns, queries)};
      visit(panel, RoundUp(panel.size(), simd_.lanes));
    }
  }

  void AddChunk(Block& block, const float* chunk, Range keys, Range panel, int64_t pitch) const {
    const int64_t depth = problem_.depth;
    const int64_t count = keys.size();
    float* weights = scores_.In(block.scratch);
    float* blends = blends_.In(block.scratch) + panel.begin * problem_.width;
    const StridedMatrix key_rows =
        packs_keys_ ? StridedMatrix{chunk + count * problem_.width, depth, 1} : Transposed(block.keys, 0, keys.begin);
    simd_.multiply_panel({count,
                          pitch,
                          {.data = key_rows.data, .pitch = key_rows.row_stride, .depth = depth},
                          queries_.In(block.scratch) + panel.begin * depth,
                          {weights, pitch}});
    LaneScores scores{.data = weights,
                      .keys = count,
                      .queries = panel.size(),
                      .scale = block.scale,
                      .mask_count = problem_.mask_count(),
                      .largest = block.largest.data() + panel.begin,
                      .sums = block.sums.data() + panel.begin,
                      .blends = blends,
                      .blend_rows = keys.begin == 0 ? 0 : problem_.width};
    for (int index = 0; index < scores.mask_count; ++index) {
      const StridedMatrix mask = Transposed(block.masks[index], panel.begin, keys.begin);
      scores.masks[index] = {mask.data, mask.row_stride, mask.column_stride == 0};
      if (mask.column_stride == 0 || mask.column_stride == 1) continue;
      float* copy = masks_.In(block.scratch) + index * chunk_keys_ * simd_.panel_columns;
      CopyRows(simd_, mask, count, panel.size(), {copy, pitch});
      scores.masks[index] = {copy, pitch};
    }
    simd_.exp_lanes(scores);
    simd_.multiply_panel({problem_.width,
                          pitch,
                          {.data = chunk, .pitch = count, .depth = count},
                          weights,
                          {blends, pitch},
                          {keys.begin == 0 ? nullptr : blends, pitch}});
  }

  const Routines& simd_;
  const AttentionProblem& problem_;
  CarefulAttention careful_;
  int64_t chunk_keys_;
  bool packs_keys_;                     // Keys that serve a single block are read where they lie.
  int64_t key_floats_;                  // Packed, for each key.
  ScratchLayout::Part<float> queries_;  // For each panel, [depth][query].
  ScratchLayout::Part<float> blends_;   // For each panel, [width][query].
  ScratchLayout::Part<float> scores_;
  ScratchLayout::Part<float> masks_;
};

}  // namespace

std::unique_ptr<AttentionMethod> AttentionByLanes(const Cpu& cpu, const AttentionProblem& problem) {
  return std::make_unique<LaneAttention>(cpu, problem);
}

}  // namespace ortlite::cpu
