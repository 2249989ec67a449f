// Gather from a table that is held only as panels: an embedding that is tied to the output layer, or one of float32
// that is held in 16 bits.
#include "backends/cpu/indexing/panel_gather.h"

#include <array>

#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/simd/gemm_streamed.h"
#include "ops/tensor/gather.h"
#include "ops/tensor/indexing.h"

namespace ortlite::cpu {
namespace {

template <typename Element>
void CopyStrided(const Element* from, int64_t from_step, Element* to, int64_t to_step, int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

class PanelGatherKernel final : public Kernel {
 public:
  PanelGatherKernel(const Cpu& cpu, int axis, const Operands& operands)
      : table_(std::static_pointer_cast<const Panels>(operands.inputs[0].weight)),
        axis_(axis),
        length_(table_->shape()[1 - axis]),
        indices_(operands.inputs[1].tensor.size()),
        long_indices_(operands.inputs[1].dtype() == DType::kInt64) {
    if (operands.outputs[0].dtype() != table_->storage()) widening_ = &StreamedRoutinesFor(cpu.isa, table_->storage());
    info_.name = fmt::format("gather {} panels", Name(table_->storage()));
  }

  void Run(const KernelContext& context) const override {
    // Ahead of the threads, so that the error names the first bad index.
    for (int64_t place = 0; place < indices_; ++place) IndexAt(context, place);
    context.threads().ParallelFor(indices_, 8 * length_, [&](int64_t begin, int64_t end, int) {
      for (int64_t place = begin; place < end; ++place) {
        if (widening_ != nullptr) {
          WidenSlice(context, place);
        } else if (table_->storage() == DType::kFloat32) {
          CopySlice<float>(context, place);
        } else {
          CopySlice<uint16_t>(context, place);
        }
      }
    });
  }

 private:
  int64_t IndexAt(const KernelContext& context, int64_t place) const {
    const int64_t index = long_indices_ ? context.input<int64_t>(1)[place] : context.input<int32_t>(1)[place];
    return CheckedIndex(index, table_->shape()[axis_], axis_);
  }

  // Copies `part` of slice `index`, which is one column of one panel, or one row of them all.
  template <typename Element>
  void Read(int64_t index, Range part, Element* to, int64_t to_step) const {
    const auto* panels = static_cast<const Element*>(table_->memory().get());
    const bool is_column = axis_ == table_->format().column_axis;
    const int64_t run = is_column ? length_ : table_->format().panel_columns;
    const int64_t from_step = is_column ? table_->WidthAt(index) : 1;
    for (int64_t first = part.begin, count = 0; first < part.end; first += count, to += count * to_step) {
      const Element* from = panels + (is_column ? table_->PlaceOf(first, index) : table_->PlaceOf(index, first));
      count = std::min(run - first % run, part.end - first);
      CopyStrided(from, from_step, to, to_step, count);
    }
  }

  template <typename Element>
  Element* SliceIn(const KernelContext& context, int64_t place) const {
    return context.output<Element>() + place * (axis_ == 0 ? length_ : 1);
  }
  int64_t OutputStep() const { return axis_ == 0 ? 1 : indices_; }

  template <typename Element>
  void CopySlice(const KernelContext& context, int64_t place) const {
    Read(IndexAt(context, place), {0, length_}, SliceIn<Element>(context, place), OutputStep());
  }

  void WidenSlice(const KernelContext& context, int64_t place) const {
    constexpr int64_t kPiece = 512;
    std::array<uint16_t, kPiece> halves{};
    std::array<float, kPiece> floats;
    for (int64_t first = 0; first < length_; first += kPiece) {
      const Range part{first, std::min(first + kPiece, length_)};
      Read(IndexAt(context, place), part, halves.data(), 1);
      widening_->widen(halves.data(), floats.data(), part.size());
      CopyStrided(floats.data(), 1, SliceIn<float>(context, place) + first * OutputStep(), OutputStep(), part.size());
    }
  }

  std::shared_ptr<const Panels> table_;
  int axis_;
  int64_t length_;  // Of a slice.
  int64_t indices_;
  bool long_indices_;
  const StreamedRoutines* widening_ = nullptr;  // If the result is float32, and the panels are not.
};

}  // namespace

std::optional<Offer> ConsiderPanelGather(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* gather = As<GatheringOp>(op);
  if (gather == nullptr || !gather->takes_slices()) return std::nullopt;
  const Operand& table = operands.inputs[0];
  const auto* panels = dynamic_cast<const Panels*>(table.weight.get());
  if (panels == nullptr || table.rank() != 2 || table.shape() != panels->shape() ||
      !IsDense(table.shape(), table.strides, {0, 1}) ||
      (table.dtype() != panels->storage() && table.dtype() != DType::kFloat32)) {
    return std::nullopt;
  }
  const auto row_major = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  return Offer{{{}, row_major(operands.inputs[1])},
               {row_major(operands.outputs[0])},
               {},
               [&cpu, axis = gather->Axis(operands.Tensors())](const Operands& placed, WeightCache&) {
                 return std::make_unique<PanelGatherKernel>(cpu, axis, placed);
               }};
}

}  // namespace ortlite::cpu
