// Attention for a few queries at a time, each with a whole row of scores that never leaves the cache.
#include <cmath>

#include "backends/cpu/attention/careful.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostRows = 48;

class RowAttention final : public AttentionMethod {
 public:
  RowAttention(const Cpu& cpu, const AttentionProblem& problem)
      : cpu_(cpu),
        problem_(problem),
        careful_(problem, worker),
        key_floats_(PackedFloats(cpu.simd, problem.depth, problem.keys)),
        score_pitch_(OddLines(problem.keys)) {
    head_floats = key_floats_ + PackedFloats(cpu.simd, problem.keys, problem.width);
    block_unit = cpu.simd.tile_rows;
    const int64_t fitting = cpu.caches.level2 / 4 / ByteCount(DType::kFloat32, score_pitch_);
    block_queries = std::clamp<int64_t>(fitting / block_unit, 2, kMostRows / block_unit) * block_unit;
    const int64_t rows = std::min(block_queries, problem.queries);
    scores_ = worker.Add<float>(rows * score_pitch_);
    blends_ = worker.Add<float>(PackedFloats(cpu.simd, rows, problem.width));
  }

  void Pack(const KernelContext& context, int64_t head, float* packed) const override {
    PackMatrix(cpu_.simd, problem_.MatrixOf(context, AttentionProblem::kKeys, head), problem_.depth, problem_.keys,
               packed);
    PackMatrix(cpu_.simd, problem_.MatrixOf(context, AttentionProblem::kValues, head), problem_.keys, problem_.width,
               packed + key_floats_);
  }

  void Attend(const KernelContext& context, int64_t head, Range rows, const float* packed,
              std::byte* scratch) const override {
    const Routines& simd = cpu_.simd;
    const Rows scores{scores_.In(scratch), score_pitch_};
    const StridedMatrix queries = problem_.MatrixOf(context, AttentionProblem::kQueries, head, rows.begin);
    const int64_t padded_keys = RoundUp(problem_.keys, simd.lanes);
    const Gathered query_rows{.data = queries.data, .pitch = queries.row_stride, .depth = problem_.depth};
    Multiply(cpu_, {rows.size(), padded_keys, query_rows, packed, scores}, {0, padded_keys});

    // The rows of the result are shorter than those of the scores, so they are the ones that are divided by the sum.
    Scores block{rows.size(), problem_.keys, {scores.data, scores.pitch}, scores, problem_.ScaleOf(context, head)};
    for (; block.mask_count < problem_.mask_count(); ++block.mask_count) {
      const StridedMatrix mask =
          problem_.MatrixOf(context, AttentionOp::kFirstMask + block.mask_count, head, rows.begin);
      block.masks[block.mask_count] = {mask.data, mask.row_stride};
    }
    std::array<float, kMostRows> sums;
    std::array<float, kMostRows> largest;
    simd.exp_rows(block, sums.data(), largest.data());
    // In whole vectors, which are read back without waiting for the stores.
    const Rows blends{blends_.In(scratch), RoundUp(problem_.width, simd.lanes)};
    const Gathered weights{.data = scores.data, .pitch = scores.pitch, .depth = problem_.keys};
    Multiply(cpu_, {rows.size(), blends.pitch, weights, packed + key_floats_, blends}, {0, blends.pitch});
    const Rows output = problem_.OutputOf(context, head, rows.begin);
    for (int64_t row = 0; row < rows.size(); ++row) {
      simd.standardize_row(blends.Row(row), nullptr, output.Row(row), problem_.width, 0, 1 / sums[row], {});
    }
    const std::span totals = std::span(sums).first(rows.size());
    if (!std::isfinite(simd.combine_row(Combination::kSum, blends.data, rows.size() * blends.pitch)) ||
        !std::ranges::all_of(totals, [](float total) { return total > 0; })) {
      careful_.Mend(context, head, rows.begin, totals, scratch);
    }
  }

 private:
  Cpu cpu_;
  const AttentionProblem& problem_;
  CarefulAttention careful_;
  int64_t key_floats_;
  int64_t score_pitch_;
  ScratchLayout::Part<float> scores_;
  ScratchLayout::Part<float> blends_;
};

}  // namespace

std::unique_ptr<AttentionMethod> AttentionByRows(const Cpu& cpu, const AttentionProblem& problem) {
  return std::make_unique<RowAttention>(cpu, problem);
}

}  // namespace ortlite::cpu
