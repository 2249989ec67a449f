// CumSum and CumProd in whatever axis order arrives. Neighbouring lines go side by side.
#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/simd/folds.h"
#include "ops/math/reduce.h"

namespace ortlite::cpu {
namespace {

class ScanKernel final : public Kernel {
 public:
  // The input is [outer][length][inner].
  ScanKernel(ScanRoutine* scan, const CumulativeOp& op, const Operand& input, int64_t length, int64_t inner)
      : scan_(scan),
        exclusive_(op.exclusive()),
        reverse_(op.reverse()),
        bytes_(BitWidth(input.dtype()) / 8),
        length_(length),
        inner_(inner),
        outer_(input.tensor.size() / length / inner) {
    info_.name = fmt::format("{} {}", op.product() ? "cumprod" : "cumsum", Name(input.dtype()));
  }

  void Run(const KernelContext& context) const override {
    // Memory prefers wide strips, but each thread needs one.
    const int64_t share = RoundUp(CeilDiv(inner_, CeilDiv(context.threads().count(), outer_)), 4 * kMostLanes);
    const int64_t width = std::min({inner_, share, ScanCall::kMostColumns});
    const int64_t strips = CeilDiv(inner_, width);
    context.threads().ParallelFor(outer_ * strips, length_ * (width / 4 + 2), [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % strips * width;
        const int64_t first = ((index / strips * length_ + (reverse_ ? length_ - 1 : 0)) * inner_ + column) * bytes_;
        scan_({context.input<std::byte>(0) + first, context.output<std::byte>() + first, length_,
               std::min(width, inner_ - column), reverse_ ? -inner_ : inner_, exclusive_});
      }
    });
  }

 private:
  ScanRoutine* scan_;
  bool exclusive_;
  bool reverse_;
  int64_t bytes_;
  int64_t length_;
  int64_t inner_;
  int64_t outer_;
};

}  // namespace

std::optional<Offer> ConsiderScan(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* cumulative = As<CumulativeOp>(op);
  if (cumulative == nullptr) return std::nullopt;
  const Operand& input = operands.inputs[0];
  ScanRoutine* scan = ScanRoutineFor(cpu.isa, cumulative->product() ? Fold::kProduct : Fold::kSum, input.dtype());
  if (scan == nullptr) return std::nullopt;
  const int axis = CumulativeOp::Axis(operands.Tensors());
  const LayoutNeed dense = LayoutNeed::Dense(OrderOf(input));
  const int64_t inner = DenseStrides(input.shape(), dense.order)[axis];
  return Offer{{dense}, {dense}, {}, [scan, cumulative, axis, inner](const Operands& placed, WeightCache&) {
                 const Operand& data = placed.inputs[0];
                 return std::make_unique<ScanKernel>(scan, *cumulative, data, data.shape()[axis], inner);
               }};
}

}  // namespace ortlite::cpu
