// Attention for a few queries at a time, so that their scores never leave the cache.
#include <cmath>
#include <limits>

#include "backends/cpu/gemm.h"
#include "ops/fused/fused_ops.h"

namespace ortlite::cpu {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues };

// Where the matrix of each head lies in an operand.
struct HeadLayout {
  Shape heads;
  Strides strides;  // Then those of the rows and the columns.

  int64_t OffsetOf(int64_t head, int64_t row) const { return OffsetAt(head, heads, strides) + row * row_stride(); }
  int64_t row_stride() const { return strides[heads.size()]; }
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Cpu& cpu, const AttentionOp& op, const Operands& operands)
      : cpu_(cpu), scale_(op.scale), zeroes_nan_(op.zeroes_nan) {
    const Operand& output = operands.outputs[0];
    heads_.assign(output.shape().begin(), output.shape().end() - 2);
    queries_ = output.shape()[heads_.size()];
    depth_ = operands.inputs[kQueries].shape().back();
    keys_ = operands.inputs[kKeys].shape().back();
    width_ = output.shape().back();
    output_ = {heads_, output.strides};
    for (const Operand& input : operands.inputs) {
      HeadLayout& layout = inputs_.emplace_back(HeadLayout{op.heads[inputs_.size()]});
      Shape whole = layout.heads;
      whole.insert(whole.end(), {queries_, keys_});
      layout.strides = BroadcastStrides(input.shape(), input.strides, whole);
    }

    key_floats_ = PackedFloats(cpu.simd, depth_, keys_);
    head_floats_ = key_floats_ + PackedFloats(cpu.simd, keys_, width_);
    score_pitch_ = OddLines(keys_);
    const int64_t fitting = cpu.caches.level2 / 4 / (score_pitch_ * static_cast<int64_t>(sizeof(float)));
    block_rows_ =
        std::clamp<int64_t>(fitting / cpu.simd.tile_rows, 2, kMostRows / cpu.simd.tile_rows) * cpu.simd.tile_rows;
    info_ = {"attention", ByteCount(DType::kFloat32, CheckedMultiply(ElementCount(heads_), head_floats_)),
             ByteCount(DType::kFloat32, block_rows_ * (score_pitch_ + RoundUp(width_, cpu.simd.lanes))),
             2 * ElementCount(heads_) * queries_ * keys_ * (depth_ + width_)};
  }

  void Run(const KernelContext& context) const override {
    auto* packed = reinterpret_cast<float*>(context.scratch);
    const int64_t heads = ElementCount(heads_);
    const int64_t blocks = CeilDiv(queries_, block_rows_);
    const int64_t cycles = queries_ / blocks * head_floats_ / cpu_.simd.lanes;
    const auto attend = [&](int64_t head, int64_t block, const float* packed_head, int worker) {
      Attend(context, head, PartOf(queries_, blocks, block, cpu_.simd.tile_rows), packed_head,
             reinterpret_cast<float*>(context.scratch_of(worker)));
    };
    // With enough heads to go round, each is used while it is in the cache of the thread that packed it.
    Threads& threads = context.threads();
    if (heads % threads.count() == 0 || heads >= int64_t{8} * threads.count()) {
      return threads.ParallelFor(heads, blocks * cycles + head_floats_ / 2,
                                 [&](int64_t begin, int64_t end, int worker) {
                                   float* own = packed + worker * head_floats_;
                                   for (int64_t head = begin; head < end; ++head) {
                                     Pack(context, head, own);
                                     for (int64_t block = 0; block < blocks; ++block) attend(head, block, own, worker);
                                   }
                                 });
    }
    threads.ParallelFor(heads, head_floats_ / 2, [&](int64_t begin, int64_t end, int) {
      for (int64_t head = begin; head < end; ++head) Pack(context, head, packed + head * head_floats_);
    });
    threads.ParallelFor(heads * blocks, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        attend(index / blocks, index % blocks, packed + index / blocks * head_floats_, worker);
      }
    });
  }

 private:
  static constexpr int64_t kMostRows = 48;

  StridedMatrix MatrixOf(const KernelContext& context, int input, int64_t head, int64_t row = 0) const {
    const auto* data = context.input<float>(input);
    if (data == nullptr) return {};
    const HeadLayout& layout = inputs_[input];
    return {data + layout.OffsetOf(head, row), layout.row_stride(), layout.strides.back()};
  }

  void Pack(const KernelContext& context, int64_t head, float* packed) const {
    PackMatrix(cpu_.simd, MatrixOf(context, kKeys, head), depth_, keys_, packed);
    PackMatrix(cpu_.simd, MatrixOf(context, kValues, head), keys_, width_, packed + key_floats_);
  }

  void Attend(const KernelContext& context, int64_t head, Range rows, const float* packed, float* scores) const {
    const Routines& simd = cpu_.simd;
    const int64_t padded_keys = RoundUp(keys_, simd.lanes);
    const StridedMatrix queries = MatrixOf(context, kQueries, head, rows.begin);
    Multiply(cpu_,
             {rows.size(),
              padded_keys,
              {.data = queries.data, .pitch = queries.row_stride, .depth = depth_},
              packed,
              {scores, score_pitch_}},
             {0, padded_keys});

    // The rows of the result are shorter than those of the scores, so they are the ones that are divided by the sum.
    Scores block{rows.size(), keys_, {scores, score_pitch_}, {scores, score_pitch_}, scale_};
    if (const float* factor = MatrixOf(context, AttentionOp::kFactor, head).data) block.scale *= *factor;
    for (int input = AttentionOp::kFirstMask; input < std::ssize(inputs_); ++input) {
      const StridedMatrix mask = MatrixOf(context, input, head, rows.begin);
      block.masks[block.mask_count++] = {mask.data, mask.row_stride};
    }
    std::array<float, kMostRows> sums;
    std::array<float, kMostRows> largest;
    simd.exp_rows(block, sums.data(), largest.data());
    for (int64_t row = 0; row < rows.size(); ++row) {
      if (!std::isnan(sums[row])) continue;
      std::fill_n(block.output.Row(row), keys_, 0.0F);
      if (zeroes_nan_) sums[row] = 1;
    }
    const Rows output{context.output<float>() + output_.OffsetOf(head, rows.begin), output_.row_stride()};
    // In whole vectors, which are read back without waiting for the stores.
    const Rows blends{scores + block_rows_ * score_pitch_, RoundUp(width_, simd.lanes)};
    Multiply(cpu_,
             {rows.size(),
              blends.pitch,
              {.data = scores, .pitch = score_pitch_, .depth = keys_},
              packed + key_floats_,
              blends},
             {0, blends.pitch});
    for (int64_t row = 0; row < rows.size(); ++row) {
      simd.standardize_row(blends.Row(row), nullptr, output.Row(row), width_, 0, 1 / sums[row], {});
    }
  }

  Cpu cpu_;
  float scale_;
  bool zeroes_nan_;
  Shape heads_;  // All axes but the last two.
  int64_t queries_ = 0;
  int64_t depth_ = 0;
  int64_t keys_ = 0;
  int64_t width_ = 0;
  std::vector<HeadLayout> inputs_;
  HeadLayout output_;
  int64_t key_floats_ = 0;
  int64_t head_floats_ = 0;
  int64_t score_pitch_ = 0;
  int64_t block_rows_ = 0;
};

}  // namespace

std::optional<Offer> ConsiderAttention(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* attention = As<AttentionOp>(op);
  if (attention == nullptr) return std::nullopt;
  const auto masks = std::span(operands.inputs).subspan(AttentionOp::kFirstMask);
  const auto has_all_keys = [&](const Operand& mask) {
    return mask.rank() > 0 && mask.shape().back() == operands.inputs[kKeys].shape().back();
  };
  if (std::ssize(masks) > Scores::kMostMasks || !std::ranges::all_of(masks, has_all_keys)) return std::nullopt;
  std::vector<LayoutNeed> needs;
  for (const Operand& input : operands.inputs) {
    const bool by_rows = needs.size() == kQueries || std::ssize(needs) >= AttentionOp::kFirstMask;
    needs.push_back((by_rows ? LayoutNeed::UnitStride : LayoutNeed::AnyStrides)(RowMajorOrder(input.rank())));
  }
  // Heads that were interleaved in the queries are so in the result, which makes joining them again free.
  const int rank = operands.outputs[0].rank();
  const Operand& queries = operands.inputs[kQueries];
  const AxisOrder order = queries.rank() == rank ? WithInnermost(OrderOf(queries), rank - 1) : RowMajorOrder(rank);
  return Offer{
      std::move(needs), {LayoutNeed::UnitStride(order)}, {}, [&cpu, attention](const Operands& placed, WeightCache&) {
        return std::make_unique<AttentionKernel>(cpu, *attention, placed);
      }};
}

}  // namespace ortlite::cpu
