// GatherElements on operands of any strides, so that indices that were expanded are never written out.
#include <utility>

#include "backends/cpu/cpu.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/indexing.h"

namespace ortlite::cpu {
namespace {

class GatherElementsKernel final : public Kernel {
 public:
  GatherElementsKernel(int axis, const Operands& operands)
      : axis_(axis),
        axis_size_(operands.inputs[0].shape()[axis]),
        wide_indices_(operands.inputs[1].dtype() == DType::kInt64) {
    Strides data = operands.inputs[0].strides;
    axis_stride_ = std::exchange(data[axis], 0);
    const Operand& indices = operands.inputs[1];
    nest_ = Coalesce(indices.shape(), RowMajorOrder(indices.rank()), {data, indices.strides});
    info_.name = "gather elements";
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(ElementCount(nest_.sizes), 2, [&](int64_t begin, int64_t end, int) {
      ForEachRun(nest_, {begin, end}, [&](int64_t position, int64_t count) {
        wide_indices_ ? GatherRun<int64_t>(context, position, count) : GatherRun<int32_t>(context, position, count);
      });
    });
  }

 private:
  template <typename Index>
  void GatherRun(const KernelContext& context, int64_t position, int64_t count) const {
    const uint32_t* data = context.input<uint32_t>(0) + OffsetIn(nest_, 0, position);
    const Index* indices = context.input<Index>(1) + OffsetIn(nest_, 1, position);
    uint32_t* output = context.output<uint32_t>() + position;
    const int64_t data_step = nest_.strides[0].back();
    const int64_t index_step = nest_.strides[1].back();
    for (int64_t i = 0; i < count; ++i) {
      output[i] = data[i * data_step + CheckedIndex(indices[i * index_step], axis_size_, axis_) * axis_stride_];
    }
  }

  int axis_;
  int64_t axis_size_;
  int64_t axis_stride_ = 0;
  bool wide_indices_;
  LoopNest nest_;  // Of the data, but for its axis, and of the indices.
};

}  // namespace

std::optional<Offer> ConsiderGatherElements(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const auto* gather = As<GatheringOp>(op);
  if (gather == nullptr || gather->takes_slices()) return std::nullopt;
  const Operand& data = operands.inputs[0];
  if (!IsPlain(data.dtype()) || BitWidth(data.dtype()) != 32) return std::nullopt;
  const AxisOrder order = RowMajorOrder(data.rank());
  return Offer{{LayoutNeed::AnyStrides(order), LayoutNeed::AnyStrides(order)},
               {LayoutNeed::Dense(order)},
               {},
               [axis = gather->Axis(operands.Tensors())](const Operands& placed, WeightCache&) {
                 return std::make_unique<GatherElementsKernel>(axis, placed);
               }};
}

}  // namespace ortlite::cpu
