// Attention, transposed: each query has a lane, and the keys pass by in chunks whose scores fit the first-level cache.
// Maxima and sums then never cross lanes, heads of any width fill the vectors, and the weights are a packed panel as
// they stand. When a chunk raises a query's maximum, what was summed before is scaled down to match.
//
// For bfloat16, each factor is turned into pairs where it lies, at the front of its rows or of its panel.
#include <cmath>
#include <limits>

#include "backends/cpu/attention/careful.h"
#include "backends/cpu/attention/score_tiles.h"
#include "backends/cpu/bfloat16/product.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kBlockQueries = kMostPanelColumns;
constexpr int64_t kMostChunkKeys = 96;
constexpr int64_t kChunkUnit = 24;  // Whole tiles in one product, and whole passes in the other.

StridedMatrix Transposed(const StridedMatrix& matrix, int64_t row, int64_t column) {
  return {matrix.data + row * matrix.row_stride + column * matrix.column_stride, matrix.column_stride,
          matrix.row_stride};
}

// Null for float32. With a left window, a block's first key could be the second of a pair.
const Bfloat16Routines* RoundingFor(const Cpu& cpu, const AttentionProblem& problem) {
  const AttentionSizes& sizes = problem.sizes;
  const bool pays = std::min({sizes.depth, sizes.width, sizes.keys}) >= kLeastBfloat16Depth;
  return pays && !problem.op.exact && problem.op.left_window >= sizes.keys + sizes.queries ? Bfloat16RoutinesOf(cpu)
                                                                                           : nullptr;
}

class LaneAttention final : public AttentionMethod {
 public:
  LaneAttention(const Cpu& cpu, const AttentionProblem& problem)
      : simd_(cpu.simd),
        bfloat16_(RoundingFor(cpu, problem)),
        problem_(problem),
        careful_(problem, worker),
        chunk_keys_(RoundUp(CeilDiv(problem.sizes.keys, CeilDiv(problem.sizes.keys, kMostChunkKeys)), kChunkUnit)),
        packs_keys_(bfloat16_ != nullptr || problem.sizes.queries > kBlockQueries ||
                    problem.inputs[AttentionOp::kKeys].row_stride() != 1),
        key_floats_(problem.sizes.width + (packs_keys_ ? problem.sizes.depth : 0)),
        may_skip_(packs_keys_ && problem.mask_count() == 1 && problem.sizes.keys > chunk_keys_),
        masks_(simd_, problem, true, chunk_keys_, simd_.panel_columns, worker) {
    packed_floats = RoundUp(CheckedMultiply(problem.sizes.keys, key_floats_) + 1, kMostLanes);
    if (bfloat16_ != nullptr) factors = DType::kBfloat16;
    block_queries = kBlockQueries;
    block_unit = simd_.lanes;
    queries_ = worker.Add<float>(problem.sizes.depth * kBlockQueries);
    blends_ = worker.Add<float>(problem.sizes.width * kBlockQueries);
    scores_ = worker.Add<float>(chunk_keys_ * simd_.panel_columns);
  }

  // Each chunk is [width][key], and then perhaps [key][depth]. The very last float is their largest magnitude.
  void Pack(const AttentionHead& head, float* packed) const override {
    const Range seen = head.seen_keys;
    for (int64_t first = seen.begin; first < seen.end; first += chunk_keys_) {
      const int64_t count = std::min(chunk_keys_, seen.end - first);
      float* chunk = packed + (first - seen.begin) * key_floats_;
      CopyRows(simd_, Transposed(head.values.Floats(), first, 0), problem_.sizes.width, count, {chunk, count});
      if (packs_keys_) {
        CopyRows(simd_, Transposed(head.keys.Floats(), 0, first), count, problem_.sizes.depth,
                 {chunk + count * problem_.sizes.width, problem_.sizes.depth});
      }
    }
    if (may_skip_ && seen.size() > 0) packed[packed_floats - 1] = Magnitude(packed, seen.size() * key_floats_);
    for (int64_t first = 0; first < seen.size() && bfloat16_ != nullptr; first += chunk_keys_) {
      const int64_t count = std::min(chunk_keys_, seen.size() - first);
      float* chunk = packed + first * key_floats_;
      RoundInPlace({chunk, count}, problem_.sizes.width, count);
      RoundInPlace({chunk + count * problem_.sizes.width, problem_.sizes.depth}, count, problem_.sizes.depth);
    }
  }

  void Attend(const AttentionHead& head, Range queries, const float* packed, std::byte* scratch) const override {
    Block block{head, queries.begin, scratch};
    block.largest.fill(std::numeric_limits<float>::lowest());
    ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) {
      float* to = queries_.In(scratch) + panel.begin * problem_.sizes.depth;
      // The lanes past the last query are cleared in one go, and not row by row.
      if (panel.size() < pitch) std::fill_n(to, problem_.sizes.depth * pitch, 0.0F);
      CopyRows(simd_, Transposed(head.queries, queries.begin + panel.begin, 0), problem_.sizes.depth, panel.size(),
               {to, pitch});
    });
    const Range seen = head.seen_keys;
    const Range keys = head.KeysOf(queries);
    if (may_skip_ && keys.size() > 0) {
      const int64_t depth = problem_.sizes.depth;
      const float magnitude = Magnitude(queries_.In(scratch), depth * RoundUp(queries.size(), simd_.lanes));
      // Twice the true bound covers all rounding. The factors come in the order in which a score may overflow.
      block.score_bound = magnitude * packed[packed_floats - 1] * static_cast<float>(2 * depth) * std::abs(head.scale);
    }
    ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) {
      PairInPlace(queries_.In(scratch) + panel.begin * problem_.sizes.depth, problem_.sizes.depth, pitch);
    });
    for (int64_t first = keys.begin - (keys.begin - seen.begin) % chunk_keys_; first < keys.end; first += chunk_keys_) {
      const Chunk chunk{packed + (first - seen.begin) * key_floats_, {first, std::min(first + chunk_keys_, seen.end)}};
      ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) { AddChunk(block, chunk, panel, pitch); });
    }
    // A query without keys keeps the sum 0, and so is mended whatever its blends hold.
    const std::span totals = std::span(block.sums).first(queries.size());
    for (int64_t query = 0; query < queries.size() && head.sink != kHiddenScore; ++query)
      totals[query] = head.WithSink(totals[query], block.largest[query]);
    const int64_t floats = problem_.sizes.width * RoundUp(queries.size(), simd_.lanes);
    const bool finite = std::isfinite(simd_.combine_row(Combination::kSum, blends_.In(scratch), floats)) &&
                        std::ranges::all_of(totals, [](float total) { return total > 0; });
    std::array<float, kBlockQueries> factors;
    for (int64_t first = 0; first < queries.size(); first += kMostLanes) {
      for (int64_t lane = 0; lane < kMostLanes; ++lane) factors[first + lane] = 1 / block.sums[first + lane];
    }
    ForEachPanel(queries.size(), [&](Range panel, int64_t pitch) {
      float* blends = blends_.In(scratch) + panel.begin * problem_.sizes.width;
      simd_.scale_lanes(factors.data() + panel.begin, blends, problem_.sizes.width, pitch);
      simd_.transpose(blends, pitch, head.output.Row(queries.begin + panel.begin), head.output.pitch,
                      problem_.sizes.width, panel.size());
    });
    if (!finite) careful_.Mend(head, queries.begin, totals, scratch);
  }

 private:
  struct Block {
    const AttentionHead& head;
    int64_t first_query = 0;
    std::byte* scratch = nullptr;
    std::array<float, kBlockQueries> largest = {};
    std::array<float, kBlockQueries> sums = {};
    float score_bound = 0;  // No score exceeds it ahead of the mask. It is not finite if any operand is not.
  };

  struct Chunk {
    const float* packed = nullptr;
    Range keys;
  };

  // Calls visit(queries, their number in whole vectors).
  template <typename Visit>
  void ForEachPanel(int64_t queries, const Visit& visit) const {
    for (int64_t first = 0; first < queries; first += simd_.panel_columns) {
      const Range panel{first, std::min(first + simd_.panel_columns, queries)};
      visit(panel, RoundUp(panel.size(), simd_.lanes));
    }
  }

  void RoundInPlace(const Rows& rows, int64_t count, int64_t columns) const {
    bfloat16_->round_rows({rows.data, rows.pitch}, rows, count, columns);
  }

  void PairInPlace(float* panel, int64_t rows, int64_t width) const {
    if (bfloat16_ != nullptr) bfloat16_->pair_rows(panel, rows, width, panel);
  }

  // Its depth counts elements, in either type.
  void MultiplyPanel(Product product) const {
    if (bfloat16_ != nullptr) product.a.depth = PairsOf(product.a.depth);
    (bfloat16_ != nullptr ? bfloat16_->simd : simd_).multiply_panel(product);
  }

  float Magnitude(const float* data, int64_t count) const {
    return static_cast<float>(std::max(simd_.combine_row(Combination::kMax, data, count),
                                       -simd_.combine_row(Combination::kMin, data, count)));
  }

  // Whether the mask leaves all these keys a weight of 0 beside those that came before, so that they change no bit of
  // the result. Exporters write causality and padding as such masks.
  bool IsMaskedOut(const LaneScores& scores, float score_bound) const {
    constexpr float kVanishing = -110;  // Its exponential rounds to 0.
    const auto least = static_cast<float>(simd_.combine_row(Combination::kMin, scores.largest, scores.queries));
    const LaneScores::Mask& mask = scores.masks[0];
    for (int64_t key = 0; key < scores.keys; ++key) {
      const float* line = mask.data + key * mask.pitch;
      const float added =
          mask.uniform ? *line : static_cast<float>(simd_.combine_row(Combination::kMax, line, scores.queries));
      if (!(score_bound + added - least < kVanishing)) return false;
    }
    return true;
  }

  // Takes only those of the chunk's keys that some query of the panel sees.
  void AddChunk(Block& block, const Chunk& chunk, Range panel, int64_t pitch) const {
    const AttentionHead& head = block.head;
    const Range queries{block.first_query + panel.begin, block.first_query + panel.end};
    const Range all_keys = head.KeysOf(queries);
    const Range keys{std::max(all_keys.begin, chunk.keys.begin), std::min(all_keys.end, chunk.keys.end)};
    const int64_t count = keys.size();
    if (count <= 0) return;
    const bool starts = keys.begin == all_keys.begin;
    const int64_t skipped = keys.begin - chunk.keys.begin;
    const int64_t depth = problem_.sizes.depth;
    float* weights = scores_.In(block.scratch);
    float* blends = blends_.In(block.scratch) + panel.begin * problem_.sizes.width;
    const StridedMatrix key_rows =
        packs_keys_ ? StridedMatrix{chunk.packed + chunk.keys.size() * problem_.sizes.width + skipped * depth, depth, 1}
                    : Transposed(head.keys.Floats(), 0, keys.begin);
    LaneScores scores{.data = weights,
                      .keys = count,
                      .queries = panel.size(),
                      .scale = head.scale,
                      .largest = block.largest.data() + panel.begin,
                      .sums = block.sums.data() + panel.begin,
                      .blends = blends,
                      .blend_rows = starts ? 0 : problem_.sizes.width};
    scores.mask_count = masks_.Fill(head, queries, keys, block.scratch, scores.masks);
    if (may_skip_ && !starts && IsMaskedOut(scores, block.score_bound)) return;
    MultiplyPanel({count,
                   pitch,
                   {.data = key_rows.data, .pitch = key_rows.row_stride, .depth = depth},
                   queries_.In(block.scratch) + panel.begin * depth,
                   {weights, pitch}});
    if (const float softcap = problem_.op.softcap; softcap > 0) {
      CapScores(simd_, weights, count * pitch, head.scale, softcap);
      scores.scale = softcap;
    }
    simd_.exp_lanes(scores);
    PairInPlace(weights, count, pitch);
    MultiplyPanel({problem_.sizes.width,
                   pitch,
                   {.data = chunk.packed + skipped, .pitch = chunk.keys.size(), .depth = count},
                   weights,
                   {blends, pitch},
                   {starts ? nullptr : blends, pitch}});
  }

  const Routines& simd_;
  const Bfloat16Routines* bfloat16_;
  const AttentionProblem& problem_;
  CarefulAttention careful_;
  int64_t chunk_keys_;
  bool packs_keys_;     // Keys that serve a single block are read where they lie.
  int64_t key_floats_;  // Packed, for each key.
  bool may_skip_;       // Whether it looks for chunks that the mask hides.
  TileMasks masks_;
  ScratchLayout::Part<float> queries_;  // For each panel, [depth][query].
  ScratchLayout::Part<float> blends_;   // For each panel, [width][query].
  ScratchLayout::Part<float> scores_;
};

}  // namespace

std::unique_ptr<AttentionMethod> AttentionByLanes(const Cpu& cpu, const AttentionProblem& problem) {
  return std::make_unique<LaneAttention>(cpu, problem);
}

}  // namespace ortlite::cpu
