// ArgMax and ArgMin of any type, for the first or the last of equal elements, in whatever axis order arrives.
#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/simd/element_routines.h"
#include "backends/cpu/simd/folds.h"
#include "ops/math/reduce.h"

namespace ortlite::cpu {
namespace {

class SearchKernel final : public Kernel {
 public:
  // The input is [outer][length][inner].
  SearchKernel(const Cpu& cpu, const ArgReducingOp& op, const Operand& input, int64_t length, int64_t inner)
      : fold_(op.maximum() ? Fold::kMax : Fold::kMin),
        last_(op.takes_last()),
        dtype_(input.dtype()),
        searched_(BitWidth(dtype_) < 32 ? DType::kInt32 : dtype_),
        bytes_(BitWidth(dtype_) / 8),
        length_(length),
        inner_(inner),
        outer_(input.tensor.size() / length / inner),
        find_(FindRoutineFor(cpu.isa, dtype_)),
        search_(SearchRoutineFor(cpu.isa, searched_)),
        widen_(searched_ == dtype_ ? nullptr : CastRoutine(cpu.isa, dtype_, searched_)),
        widen_places_(BitWidth(searched_) == 32 ? CastRoutine(cpu.isa, DType::kInt32, DType::kInt64) : nullptr) {
    info_ = {fmt::format("arg_reduce {} folds", Name(dtype_)), 0, inner == 1 ? 0 : int64_t{sizeof(Scratch)}};
  }

  void Run(const KernelContext& context) const override {
    const int64_t strips = CeilDiv(inner_, kStrip);
    const int64_t cycles = length_ * std::min(inner_, kStrip) / 4 + 50;
    context.threads().ParallelFor(outer_ * strips, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % strips * kStrip;
        const std::byte* input = context.input<std::byte>(0) + (index / strips * length_ * inner_ + column) * bytes_;
        int64_t* output = context.output<int64_t>() + index / strips * inner_ + column;
        if (inner_ == 1) {
          *output = find_(input, length_, last_, fold_, dtype_);
        } else {
          SearchStrip(input, std::min(kStrip, inner_ - column), output,
                      *reinterpret_cast<Scratch*>(context.scratch_of(worker)));
        }
      }
    });
  }

 private:
  static constexpr int64_t kStrip = 512;  // Lines that are searched side by side.
  static constexpr int64_t kBand = 8;     // Rows that are widened at once.

  struct Scratch {
    int64_t best[kStrip];
    int32_t places[kStrip];
    int32_t widened[kBand][kStrip];
  };

  // The last of equal elements is the first from the end.
  void SearchStrip(const std::byte* input, int64_t columns, int64_t* output, Scratch& scratch) const {
    const int64_t pitch = last_ ? -inner_ : inner_;
    if (last_) input += (length_ - 1) * inner_ * bytes_;
    void* places = widen_places_ != nullptr ? static_cast<void*>(scratch.places) : output;
    if (widen_ == nullptr) search_({input, pitch, {0, length_}, columns, scratch.best, places}, fold_, searched_);
    for (int64_t first = 0; widen_ != nullptr && first < length_; first += kBand) {
      const Range rows{first, std::min(first + kBand, length_)};
      for (int64_t row = first; row < rows.end; ++row)
        widen_({.arguments = {{{input + row * pitch * bytes_}}},
                .output = scratch.widened[row - first],
                .count = columns});
      search_({scratch.widened, kStrip, rows, columns, scratch.best, places}, fold_, searched_);
    }
    if (widen_places_ != nullptr) widen_places_({.arguments = {{{places}}}, .output = output, .count = columns});
    for (int64_t column = 0; last_ && column < columns; ++column) output[column] = length_ - 1 - output[column];
  }

  Fold fold_;
  bool last_;
  DType dtype_;
  DType searched_;  // The type in which columns are searched.
  int64_t bytes_;
  int64_t length_;
  int64_t inner_;
  int64_t outer_;
  FindRoutine* find_;
  SearchRoutine* search_;
  ElementRoutine* widen_;
  ElementRoutine* widen_places_;
};

}  // namespace

std::optional<Offer> ConsiderSearch(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* arg = As<ArgReducingOp>(op);
  if (arg == nullptr || FindRoutineFor(cpu.isa, operands.inputs[0].dtype()) == nullptr) return std::nullopt;
  const Operand& input = operands.inputs[0];
  const int axis = arg->Axis(input.rank());
  const int64_t length = input.shape()[axis];
  if (length > INT32_MAX) return std::nullopt;
  const AxisOrder order = OrderOf(input);
  const int64_t inner = DenseStrides(input.shape(), order)[axis];
  return Offer{{LayoutNeed::Dense(order)},
               {LayoutNeed::Dense(arg->keep_dims() ? order : WithoutAxes(order, {axis}))},
               {},
               [&cpu, arg, length, inner](const Operands& placed, WeightCache&) {
                 return std::make_unique<SearchKernel>(cpu, *arg, placed.inputs[0], length, inner);
               }};
}

}  // namespace ortlite::cpu
