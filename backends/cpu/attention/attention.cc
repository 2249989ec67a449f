// Attention whose scores never leave the cache: the choice of a method, and the sharing of heads between threads.
#include <optional>

#include "backends/cpu/attention/cache.h"
#include "backends/cpu/attention/method.h"
#include "backends/cpu/attention/split.h"

namespace ortlite::cpu {
namespace {

using enum AttentionOp::Input;

enum class Method : uint8_t { kRows, kLanes, kSplit };

// For the methods that pack the keys and values.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Cpu& cpu, const AttentionOp& op, const Operands& operands, bool by_lanes)
      : lanes_(cpu.simd.lanes),
        problem_(op, operands),
        method_(by_lanes ? AttentionByLanes(cpu, problem_) : AttentionByRows(cpu, problem_)),
        groups_(problem_.heads / problem_.group_size),
        blocks_(CeilDiv(problem_.sizes.queries, method_->block_queries)) {
    if (problem_.sizes.cached) cache_.emplace(cpu, problem_, operands, method_->block_queries, method_->worker);
    slot_floats_ = method_->packed_floats + (cache_ ? cache_->widened_floats() : 0);
    packed_groups_ = PackedGroups();
    info_ = {fmt::format("attention {}{}", Name(method_->factors), cache_ ? " +cache" : ""),
             ByteCount(DType::kFloat32, CheckedMultiply(packed_groups_, slot_floats_)), method_->worker.bytes(),
             problem_.Flops()};
  }

  void Run(const KernelContext& context) const override {
    if (cache_ || context.inputs[kLengths] != nullptr) CheckData(context);
    if (cache_) cache_->SaveFreshPlaces(context);
    const int threads = context.threads().count();
    if (threads <= packed_groups_ && (groups_ % threads == 0 || groups_ >= int64_t{8} * threads))
      return ShareGroups(context);
    for (int64_t first = 0; first < groups_; first += packed_groups_)
      ShareBlocks(context, {first, std::min(first + packed_groups_, groups_)});
  }

 private:
  // Before anything is written.
  void CheckData(const KernelContext& context) const {
    for (int64_t head = 0; head < problem_.heads; head += problem_.group_size) {
      problem_.BoundsAt(context, head);
      if (cache_) cache_->CheckPositions(context, head);
    }
  }

  // How many groups are held in packed form at once: all if they are small, else enough to keep many threads busy.
  int64_t PackedGroups() const {
    constexpr int64_t kSmallFloats = int64_t{1} << 21;
    constexpr int64_t kEnoughBlocks = 512;
    return std::min(groups_,
                    std::max(kSmallFloats / slot_floats_, CeilDiv(kEnoughBlocks, blocks_ * problem_.group_size)));
  }

  int64_t BlockCycles() const {
    return problem_.sizes.queries / blocks_ * problem_.sizes.keys * (problem_.sizes.depth + problem_.sizes.width) /
           lanes_;
  }
  int64_t AppendCycles() const {
    return cache_ ? problem_.sizes.capacity * (problem_.sizes.depth + problem_.sizes.width) / 2 : 0;
  }

  // A slot of the scratch memory holds a group in packed form, and then perhaps its widened cache.
  float* Packed(const KernelContext& context, int64_t slot) const {
    return reinterpret_cast<float*>(context.scratch) + slot * slot_floats_;
  }
  float* Widened(const KernelContext& context, int64_t slot) const {
    return slot_floats_ > method_->packed_floats ? Packed(context, slot) + method_->packed_floats : nullptr;
  }

  void Pack(const KernelContext& context, int64_t index, const AttentionHead& head, int64_t slot) const {
    if (float* widened = Widened(context, slot)) cache_->Widen(context, index, head.seen_keys, widened);
    method_->Pack(head, Packed(context, slot));
  }

  void Attend(const KernelContext& context, int64_t index, AttentionHead& head, int64_t block, const float* packed,
              int worker) const {
    const Range queries = PartOf(problem_.sizes.queries, blocks_, block, method_->block_unit);
    std::byte* scratch = context.scratch_of(worker);
    if (problem_.sizes.pairs > 0) head.queries = cache_->RotatedQueries(context, index, queries, scratch);
    method_->Attend(head, queries, packed, scratch);
  }

  // With enough groups to go round, each is used while it is in the cache of the thread that packed it.
  void ShareGroups(const KernelContext& context) const {
    const int64_t size = problem_.group_size;
    const int64_t cycles = size * blocks_ * BlockCycles() + method_->packed_floats / 2 + AppendCycles();
    context.threads().ParallelFor(groups_, cycles, [&](int64_t begin, int64_t end, int worker) {
      const float* packed = Packed(context, worker);
      for (int64_t group = begin; group < end; ++group) {
        if (cache_) cache_->Append(context, group * size, {0, problem_.sizes.capacity}, context.scratch_of(worker));
        for (int64_t member = 0; member < size; ++member) {
          AttentionHead head = problem_.HeadAt(context, group * size + member, Widened(context, worker));
          if (member == 0) Pack(context, group * size, head, worker);
          for (int64_t block = 0; block < blocks_; ++block)
            Attend(context, group * size + member, head, block, packed, worker);
        }
      }
    });
  }

  void ShareAppending(const KernelContext& context, Range groups) const {
    constexpr int64_t kPartCycles = 1 << 14;
    const int64_t parts = CeilDiv(AppendCycles(), kPartCycles);
    const auto append = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        cache_->Append(context, (groups.begin + index / parts) * problem_.group_size,
                       PartOf(problem_.sizes.capacity, parts, index % parts), context.scratch_of(worker));
      }
    };
    context.threads().ParallelFor(groups.size() * parts, AppendCycles() / parts, append);
  }

  void ShareBlocks(const KernelContext& context, Range groups) const {
    if (cache_) ShareAppending(context, groups);
    const int64_t size = problem_.group_size;
    context.threads().ParallelFor(groups.size(), method_->packed_floats / 2, [&](int64_t begin, int64_t end, int) {
      for (int64_t slot = begin; slot < end; ++slot) {
        const int64_t first = (groups.begin + slot) * size;
        Pack(context, first, problem_.HeadAt(context, first, Widened(context, slot)), slot);
      }
    });
    const auto attend = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t number = groups.begin * size + index / blocks_;
        const int64_t slot = index / blocks_ / size;
        AttentionHead head = problem_.HeadAt(context, number, Widened(context, slot));
        Attend(context, number, head, index % blocks_, Packed(context, slot), worker);
      }
    };
    context.threads().ParallelFor(groups.size() * size * blocks_, BlockCycles(), attend);
  }

  int64_t lanes_;
  AttentionProblem problem_;
  std::unique_ptr<AttentionMethod> method_;
  std::optional<CacheWriter> cache_;
  int64_t groups_;
  int64_t blocks_;  // Of queries, in each head.
  int64_t slot_floats_ = 0;
  int64_t packed_groups_ = 0;
};

// Short rows of scores are mostly overhead. Long ones are better than idle lanes, or a single vector of queries.
bool LanesPay(int64_t lanes, int64_t queries, int64_t keys) {
  constexpr int64_t kLongestShortRow = 96;
  if (keys <= kLongestShortRow) return queries >= lanes;
  return queries > lanes && RoundUp(queries, lanes) - queries <= queries / 8;
}

// A few queries read the tokens where they lie, unless those would have to be rearranged first anyway.
Method MethodFor(const Cpu& cpu, const AttentionSizes& sizes, const Operands& operands) {
  if (operands.inputs[kKeys].dtype() == DType::kInt8 || operands.inputs[kValues].dtype() == DType::kInt8)
    return Method::kSplit;  // No other reads codes.
  const bool tokens_are_runs = (sizes.depth == 1 || operands.inputs[kKeys].strides.end()[-2] == 1) &&
                               (sizes.width == 1 || operands.inputs[kValues].strides.back() == 1);
  if (sizes.queries <= kMostSplitQueries && (sizes.cached || tokens_are_runs)) return Method::kSplit;
  return LanesPay(cpu.simd.lanes, sizes.queries, sizes.keys) ? Method::kLanes : Method::kRows;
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

LayoutNeed NeedOfRowMask(const Operand& mask) {
  const bool by_key = mask.rank() > 0 && mask.shape().back() > 1;
  return (by_key ? LayoutNeed::UnitStride : LayoutNeed::AnyStrides)(RowMajorOrder(mask.rank()));
}

LayoutNeed NeedOf(int index, const Operand& input, const AttentionSizes& sizes, Method method) {
  const AxisOrder order = RowMajorOrder(input.rank());
  if (!input.present() || index == kKeyCount) return {};
  if (index == kPastKeys || index == kPastValues || index == kCosines || index == kSines)
    return LayoutNeed::UnitStride(order).StoredAs(kHalfTypes);
  if ((index == kKeys || index == kValues) && (sizes.cached || method == Method::kSplit)) {
    const LayoutNeed runs = LayoutNeed::UnitStride(WithInnermost(order, input.rank() - (index == kKeys ? 2 : 1)));
    return sizes.cached ? runs : runs.StoredAs(kHalfTypes);
  }
  const bool in_rows = index == kQueries && (method != Method::kLanes || sizes.pairs > 0);
  return (in_rows ? LayoutNeed::UnitStride : LayoutNeed::AnyStrides)(order);
}

}  // namespace

std::optional<Offer> ConsiderAttention(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* attention = As<AttentionOp>(op);
  if (attention == nullptr) return std::nullopt;
  const Operand& output = operands.outputs[0];
  const int rank = output.rank();
  const auto is_empty = [](const Operand& input) { return input.present() && input.tensor.size() == 0; };
  const int64_t masks = std::ssize(operands.inputs) - kFirstMask + (attention->HasWindow() ? 1 : 0);
  if (output.dtype() != DType::kFloat32 || masks > Scores::kMostMasks || !attention->MayScaleLast() ||
      std::ranges::any_of(operands.inputs, is_empty))
    return std::nullopt;

  const AttentionSizes sizes = AttentionOp::SizesOf(operands.Tensors());
  const int64_t scores = CheckedMultiply(output.tensor.size() / sizes.width, sizes.keys);
  const Method method = MethodFor(cpu, sizes, operands);
  const bool by_lanes = method == Method::kLanes;
  Offer offer{.prepare = [&cpu, attention, method](const Operands& placed, WeightCache&) -> std::unique_ptr<Kernel> {
    if (method == Method::kSplit) return SplitAttention(cpu, *attention, placed);
    return std::make_unique<AttentionKernel>(cpu, *attention, placed, method == Method::kLanes);
  }};
  offer.inputs.reserve(operands.inputs.size());
  for (int index = 0; index < std::ssize(operands.inputs); ++index) {
    const Operand& input = operands.inputs[index];
    if (index < kFirstMask) {
      offer.inputs.push_back(NeedOf(index, input, sizes, method));
    } else {
      offer.inputs.push_back(by_lanes ? NeedOfLaneMask(input, scores) : NeedOfRowMask(input));
    }
  }
  // Heads that were interleaved in the queries are so in the result, which makes joining them again free.
  const Operand& queries = operands.inputs[kQueries];
  const AxisOrder order = queries.rank() == rank ? WithInnermost(OrderOf(queries), rank - 1) : RowMajorOrder(rank);
  offer.outputs.push_back(LayoutNeed::UnitStride(order));
  if (sizes.cached) {
    offer.outputs.insert(offer.outputs.end(), 2, LayoutNeed::Dense(RowMajorOrder(rank)).StoredAs(kHalfTypes));
    offer.updates = {-1, kPastKeys, kPastValues};
  }
  return offer;
}

}  // namespace ortlite::cpu
