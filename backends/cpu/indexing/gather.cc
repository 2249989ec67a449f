// Gather, GatherND and GatherElements, by element size.
#include "backends/cpu/indexing/gather.h"

#include <cstring>

#include "backends/cpu/copy/group_copy.h"
#include "backends/cpu/indexing/offsets.h"
#include "core/tensor/units.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/gather_nd.h"

namespace ortlite::cpu {
namespace {

// The data is [row][indexed axes][slice], and the output [row][tuple][slice]. In Gather all rows share their indices.
class GatherSlicesKernel final : public Kernel {
 public:
  GatherSlicesKernel(const Cpu& cpu, int axis, bool shares_indices, const Operands& operands)
      : shuffles_(ShuffleRoutinesFor(cpu.isa)),
        shares_indices_(shares_indices),
        coordinates_(shares_indices ? 1 : operands.inputs[1].shape().back()),
        tuples_(operands.inputs[0].shape(), axis, coordinates_, operands.inputs[1].dtype()) {
    const Operand& data = operands.inputs[0];
    element_bytes_ = BitWidth(data.dtype()) / 8;
    rows_ = ElementCount(data.shape(), 0, axis);
    row_bytes_ = data.tensor.byte_size() / rows_;
    slice_bytes_ = element_bytes_ * ElementCount(data.shape(), axis + static_cast<int>(coordinates_), data.rank());
    count_ = operands.outputs[0].tensor.byte_size() / slice_bytes_ / rows_;
    info_.name = fmt::format("gather {}", Name(data.dtype()));
  }

  void Run(const KernelContext& context) const override {
    constexpr int64_t kPartBytes = 32 << 10;
    if (shares_indices_ && count_ <= 16 && slice_bytes_ <= 64 && rows_ >= 64) return PickFromEachRow(context);
    const int64_t parts = CeilDiv(count_, std::clamp<int64_t>(kPartBytes / slice_bytes_, 1, kMostOffsets));
    const int64_t cycles = 30 + count_ / parts * (2 + slice_bytes_ / 16);
    context.threads().ParallelFor(parts * rows_, cycles, [&](int64_t begin, int64_t end, int) {
      OffsetBatch batch;
      std::span<const int64_t> offsets;
      for (int64_t index = begin; index < end; ++index) {
        const int64_t row = index % rows_;
        const Range part = PartOf(count_, parts, index / rows_);
        const int64_t skipped = shares_indices_ ? 0 : row * count_;
        if (index == begin || row == 0 || !shares_indices_)
          offsets = tuples_.Resolve(context.inputs[1], {skipped + part.begin, skipped + part.end}, batch);
        GatherUnits(context.input<std::byte>(0) + row * row_bytes_, offsets, element_bytes_, slice_bytes_,
                    context.output<std::byte>() + (row * count_ + part.begin) * slice_bytes_);
      }
    });
  }

 private:
  // A few short slices of many rows, such as the colours of each pixel in another order.
  void PickFromEachRow(const KernelContext& context) const {
    OffsetBatch offsets;
    tuples_.Resolve(context.inputs[1], {0, count_}, offsets);
    std::array<GroupCopy::Unit, GroupCopy::kMostUnits> units;
    for (int64_t unit = 0; unit < count_; ++unit) units[unit] = {offsets[unit] * element_bytes_, unit * slice_bytes_};
    const int64_t picked_bytes = count_ * slice_bytes_;
    const GroupCopy copy(shuffles_, std::span(units).first(count_), slice_bytes_, row_bytes_, picked_bytes);
    context.threads().ParallelFor(rows_, 1 + picked_bytes / 8, [&](int64_t begin, int64_t end, int) {
      copy.Run(context.input<std::byte>(0) + begin * row_bytes_, context.output<std::byte>() + begin * picked_bytes,
               end - begin);
    });
  }

  const ShuffleRoutines& shuffles_;
  bool shares_indices_;
  int64_t coordinates_;
  IndexTuples tuples_;
  int64_t element_bytes_ = 0;
  int64_t rows_ = 0;
  int64_t row_bytes_ = 0;
  int64_t slice_bytes_ = 0;
  int64_t count_ = 0;  // The tuples of one row.
};

class GatherElementsKernel final : public Kernel {
 public:
  GatherElementsKernel(int axis, const Operands& operands, const AxisOrder& order)
      : walk_(axis, operands.inputs[0], operands.inputs[1], operands.outputs[0], order),
        element_bytes_(BitWidth(operands.outputs[0].dtype()) / 8) {
    info_.name = fmt::format("gather_elements {}", Name(operands.outputs[0].dtype()));
  }

  void Run(const KernelContext& context) const override {
    const int64_t bytes = walk_.block() * element_bytes_;
    context.threads().ParallelFor(walk_.size(), 2 + bytes / 16, [&](int64_t begin, int64_t end, int) {
      ForEachRun(walk_.nest(), {begin, end}, [&](int64_t position, int64_t count) {
        walk_.PrefetchLine(context.input<std::byte>(0), element_bytes_, position, count);
        if (walk_.block() > 1 || bytes > 8) return Copy<0>(context, position, count);
        if (bytes == 1) return Copy<1>(context, position, count);
        if (bytes == 2) return Copy<2>(context, position, count);
        bytes == 4 ? Copy<4>(context, position, count) : Copy<8>(context, position, count);
      });
    });
  }

 private:
  // Single elements of kBytes, or with 0 any blocks.
  template <int64_t kBytes>
  void Copy(const KernelContext& context, int64_t position, int64_t count) const {
    const auto copy = [from = context.input<std::byte>(0),
                       to = context.output<std::byte>() + walk_.ListedOffset(position) * element_bytes_,
                       step = walk_.listed_step() * element_bytes_, element_bytes = element_bytes_,
                       block = walk_.block()](int64_t i, int64_t offset) {
      const int64_t bytes = kBytes > 0 ? kBytes : element_bytes;
      std::memcpy(to + i * step, from + offset * bytes, kBytes > 0 ? kBytes : block * bytes);
    };
    walk_.Walk(context.inputs[1], position, count, copy);
  }

  IndexWalk walk_;
  int64_t element_bytes_;
};

bool HasPlainElements(const Operands& operands) {
  return IsPlain(operands.inputs[0].dtype()) && operands.inputs[1].tensor.size() > 0;
}

}  // namespace

std::optional<Offer> ConsiderGatherSlices(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* gather = As<GatheringOp>(op);
  const auto* by_tuples = As<GatherNdOp>(op);
  const bool shares_indices = gather != nullptr && gather->takes_slices();
  if ((!shares_indices && by_tuples == nullptr) || !HasPlainElements(operands)) return std::nullopt;
  const int axis = shares_indices ? gather->Axis(operands.Tensors()) : by_tuples->batch_axes();
  const auto dense = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  return Offer{{dense(operands.inputs[0]), dense(operands.inputs[1])},
               {dense(operands.outputs[0])},
               {},
               [&cpu, axis, shares_indices](const Operands& placed, WeightCache&) {
                 return std::make_unique<GatherSlicesKernel>(cpu, axis, shares_indices, placed);
               }};
}

std::optional<Offer> ConsiderGatherElements(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const auto* gather = As<GatheringOp>(op);
  if (gather == nullptr || gather->takes_slices() || !HasPlainElements(operands)) return std::nullopt;
  const LayoutNeed any = LayoutNeed::AnyStrides(RowMajorOrder(operands.inputs[0].rank()));
  return Offer{
      {any, any}, {any}, {}, [axis = gather->Axis(operands.Tensors()), any](const Operands& placed, WeightCache&) {
        return std::make_unique<GatherElementsKernel>(axis, placed, any.order);
      }};
}

}  // namespace ortlite::cpu
