// Attention for a few queries at a time, so that their scores never leave the cache.
#include <cmath>
#include <limits>

#include "backends/cpu/gemm.h"
#include "ops/fused/fused_ops.h"

namespace ortlite::cpu {
namespace {

enum Array : uint8_t { kQueries, kKeys, kValues, kMask, kOutput };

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
    for (const Operand& input : operands.inputs)
      strides_.push_back(BroadcastStrides(input.shape(), input.strides, output.shape()));
    strides_.push_back(output.strides);

    key_floats_ = PackedFloats(cpu.simd, depth_, keys_);
    head_floats_ = key_floats_ + PackedFloats(cpu.simd, keys_, width_);
    score_pitch_ = OddLines(keys_);
    const int64_t fitting = cpu.caches.level2 / 4 / (score_pitch_ * static_cast<int64_t>(sizeof(float)));
    block_rows_ =
        std::clamp<int64_t>(fitting / cpu.simd.tile_rows, 2, kMostRows / cpu.simd.tile_rows) * cpu.simd.tile_rows;
    info_ = {"attention", ByteCount(DType::kFloat32, CheckedMultiply(ElementCount(heads_), head_floats_)),
             ByteCount(DType::kFloat32, block_rows_ * score_pitch_),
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

  int64_t RowStride(Array array) const { return strides_[array][heads_.size()]; }

  StridedMatrix MatrixOf(const KernelContext& context, Array array, int64_t head, int64_t row = 0) const {
    const auto* data = context.input<float>(array);
    if (data == nullptr) return {};
    return {data + OffsetAt(head, heads_, strides_[array]) + row * RowStride(array), RowStride(array),
            strides_[array].back()};
  }

  void Pack(const KernelContext& context, int64_t head, float* packed) const {
    PackMatrix(cpu_.simd, MatrixOf(context, kKeys, head), depth_, keys_, packed);
    PackMatrix(cpu_.simd, MatrixOf(context, kValues, head), keys_, width_, packed + key_floats_);
  }

  void Attend(const KernelContext& context, int64_t head, Range rows, const float* packed, float* scores) const {
    const Routines& simd = cpu_.simd;
    const StridedMatrix queries = MatrixOf(context, kQueries, head, rows.begin);
    Multiply(cpu_,
             {rows.size(),
              keys_,
              {.data = queries.data, .pitch = queries.row_stride, .depth = depth_},
              packed,
              {scores, score_pitch_}},
             {0, keys_});

    // The rows of the result are shorter than those of the scores, so they are the ones that are divided by the sum.
    const StridedMatrix mask = MatrixOf(context, kMask, head, rows.begin);
    std::array<float, kMostRows> factors;
    for (int64_t row = 0; row < rows.size(); ++row) {
      float* weights = scores + row * score_pitch_;
      float largest = 0;
      factors[row] =
          1 / simd.exp_row(weights, scale_, mask.data == nullptr ? nullptr : mask.data + row * mask.row_stride, weights,
                           keys_, &largest);
      if (!std::isnan(factors[row])) continue;
      std::fill_n(weights, keys_, 0.0F);
      if (zeroes_nan_) factors[row] = 1;
    }
    const Rows output{
        context.output<float>() + OffsetAt(head, heads_, strides_[kOutput]) + rows.begin * RowStride(kOutput),
        RowStride(kOutput)};
    Multiply(
        cpu_,
        {rows.size(), width_, {.data = scores, .pitch = score_pitch_, .depth = keys_}, packed + key_floats_, output},
        {0, width_});
    for (int64_t row = 0; row < rows.size(); ++row) {
      simd.standardize_row(output.Row(row), nullptr, output.Row(row), width_, 0, factors[row], {});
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
  std::vector<Strides> strides_;  // By Array.
  int64_t key_floats_ = 0;
  int64_t head_floats_ = 0;
  int64_t score_pitch_ = 0;
  int64_t block_rows_ = 0;
};

}  // namespace

std::optional<Offer> ConsiderAttention(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* attention = As<AttentionOp>(op);
  if (attention == nullptr) return std::nullopt;
  const Operand& mask = operands.inputs[kMask];
  if (mask.present() && (mask.rank() == 0 || mask.shape().back() != operands.inputs[kKeys].shape().back()))
    return std::nullopt;
  const auto row_major = [&](Array array) { return RowMajorOrder(operands.inputs[array].rank()); };
  // Heads that were interleaved in the queries are so in the result, which makes joining them again free.
  const int rank = operands.outputs[0].rank();
  const Operand& queries = operands.inputs[kQueries];
  const AxisOrder order = queries.rank() == rank ? WithInnermost(OrderOf(queries), rank - 1) : RowMajorOrder(rank);
  return Offer{{LayoutNeed::UnitStride(row_major(kQueries)), LayoutNeed::AnyStrides(row_major(kKeys)),
                LayoutNeed::AnyStrides(row_major(kValues)), LayoutNeed::UnitStride(row_major(kMask))},
               {LayoutNeed::UnitStride(order)},
               {},
               [&cpu, attention](const Operands& placed, WeightCache&) {
                 return std::make_unique<AttentionKernel>(cpu, *attention, placed);
               }};
}

}  // namespace ortlite::cpu
