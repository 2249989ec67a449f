// Attention whose scores never leave the cache: the choice of a method, and the sharing of heads between threads.
#include "backends/cpu/attention/method.h"

namespace ortlite::cpu {
namespace {

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Cpu& cpu, const AttentionOp& op, const Operands& operands, bool by_lanes)
      : lanes_(cpu.simd.lanes),
        problem_(op, operands),
        method_(by_lanes ? AttentionByLanes(cpu, problem_) : AttentionByRows(cpu, problem_)) {
    info_ = {"attention", ByteCount(DType::kFloat32, CheckedMultiply(problem_.heads, method_->head_floats)),
             method_->worker.bytes(),
             2 * problem_.heads * problem_.queries * problem_.keys * (problem_.depth + problem_.width)};
  }

  void Run(const KernelContext& context) const override {
    auto* packed = reinterpret_cast<float*>(context.scratch);
    const int64_t heads = problem_.heads;
    const int64_t head_floats = method_->head_floats;
    const int64_t blocks = CeilDiv(problem_.queries, method_->block_queries);
    const int64_t cycles = problem_.queries / blocks * problem_.keys * (problem_.depth + problem_.width) / lanes_;
    const auto attend = [&](int64_t head, int64_t block, const float* packed_head, int worker) {
      method_->Attend(context, head, PartOf(problem_.queries, blocks, block, method_->block_unit), packed_head,
                      context.scratch_of(worker));
    };
    // With enough heads to go round, each is used while it is in the cache of the thread that packed it.
    Threads& threads = context.threads();
    if (heads % threads.count() == 0 || heads >= int64_t{8} * threads.count()) {
      return threads.ParallelFor(heads, blocks * cycles + head_floats / 2, [&](int64_t begin, int64_t end, int worker) {
        float* own = packed + worker * head_floats;
        for (int64_t head = begin; head < end; ++head) {
          method_->Pack(context, head, own);
          for (int64_t block = 0; block < blocks; ++block) attend(head, block, own, worker);
        }
      });
    }
    threads.ParallelFor(heads, head_floats / 2, [&](int64_t begin, int64_t end, int) {
      for (int64_t head = begin; head < end; ++head) method_->Pack(context, head, packed + head * head_floats);
    });
    threads.ParallelFor(heads * blocks, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        attend(index / blocks, index % blocks, packed + index / blocks * head_floats, worker);
      }
    });
  }

 private:
  int64_t lanes_;
  AttentionProblem problem_;
  std::unique_ptr<AttentionMethod> method_;
};

// Short rows of scores are mostly overhead. Long ones are better than idle lanes, or a single vector of queries.
bool LanesPay(int64_t lanes, int64_t queries, int64_t keys) {
  constexpr int64_t kLongestShortRow = 96;
  if (keys <= kLongestShortRow) return queries >= lanes;
  return queries > lanes && RoundUp(queries, lanes) - queries <= queries / 8;
}

// A mask with whole rows is transposed while it is used, unless many heads share it.
LayoutNeed NeedOfLaneMask(const Operand& mask, int64_t scores) {
  constexpr int64_t kLeastUses = 4;
  const int rank = mask.rank();
  const bool by_query = rank >= 2 && mask.shape()[rank - 2] > 1 && mask.strides[rank - 2] != 0;
  const bool copied = by_query && (mask.strides.back() > 1 || mask.tensor.size() <= scores / kLeastUses);
  return copied ? LayoutNeed::UnitStride(WithInnermost(RowMajorOrder(rank), rank - 2))
                : LayoutNeed::AnyStrides(RowMajorOrder(rank));
}

}  // namespace

std::optional<Offer> ConsiderAttention(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* attention = As<AttentionOp>(op);
  if (attention == nullptr) return std::nullopt;
  const Operand& output = operands.outputs[0];
  const int rank = output.rank();
  const int64_t keys = operands.inputs[AttentionProblem::kKeys].shape().back();
  const auto masks = std::span(operands.inputs).subspan(AttentionOp::kFirstMask);
  const auto has_all_keys = [&](const Operand& mask) { return mask.rank() > 0 && mask.shape().back() == keys; };
  if (std::ssize(masks) > Scores::kMostMasks || !std::ranges::all_of(masks, has_all_keys)) return std::nullopt;

  const bool by_lanes = LanesPay(cpu.simd.lanes, output.shape()[rank - 2], keys);
  std::vector<LayoutNeed> needs;
  for (const Operand& input : operands.inputs) {
    const bool is_mask = std::ssize(needs) >= AttentionOp::kFirstMask;
    const bool in_rows = !by_lanes && (is_mask || needs.size() == AttentionProblem::kQueries);
    needs.push_back(by_lanes && is_mask
                        ? NeedOfLaneMask(input, CheckedMultiply(output.tensor.size() / output.shape().back(), keys))
                        : (in_rows ? LayoutNeed::UnitStride : LayoutNeed::AnyStrides)(RowMajorOrder(input.rank())));
  }
  // Heads that were interleaved in the queries are so in the result, which makes joining them again free.
  const Operand& queries = operands.inputs[AttentionProblem::kQueries];
  const AxisOrder order = queries.rank() == rank ? WithInnermost(OrderOf(queries), rank - 1) : RowMajorOrder(rank);
  return Offer{std::move(needs),
               {LayoutNeed::UnitStride(order)},
               {},
               [&cpu, attention, by_lanes](const Operands& placed, WeightCache&) {
                 return std::make_unique<AttentionKernel>(cpu, *attention, placed, by_lanes);
               }};
}

}  // namespace ortlite::cpu
