// Sums, means, maxima and minima over axes that are neighbours in memory.
#include "ops/math/reduce.h"

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {
namespace {

// The input is [outer][reduced][inner].
struct Extents {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;
};

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Cpu& cpu, Reduction reduction, Extents extents)
      : simd_(cpu.simd),
        extents_(extents),
        factor_(reduction == Reduction::kMean ? 1 / static_cast<double>(extents.reduced) : 1) {
    if (reduction == Reduction::kMax) how_ = Combination::kMax;
    if (reduction == Reduction::kMin) how_ = Combination::kMin;
    info_.name = "reduce";
  }

  void Run(const KernelContext& context) const override {
    const int64_t strips = CeilDiv(extents_.inner, kStrip);
    const int64_t cycles = extents_.reduced * std::min(extents_.inner, kStrip) / 4 + 20;
    context.threads().ParallelFor(extents_.outer * strips, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % strips * kStrip;
        const float* input = context.input<float>(0) + index / strips * extents_.reduced * extents_.inner + column;
        float* output = context.output<float>() + index / strips * extents_.inner + column;
        if (extents_.inner == 1) {
          *output = static_cast<float>(simd_.combine_row(how_, input, extents_.reduced) * factor_);
        } else {
          ReduceColumns(input, std::min(kStrip, extents_.inner - column), output);
        }
      }
    });
  }

 private:
  static constexpr int64_t kStrip = 256;
  static constexpr int64_t kBand = 32;  // Rows that are summed in float32.

  void ReduceColumns(const float* input, int64_t columns, float* output) const {
    std::array<double, kStrip> sums{};
    std::array<const float*, kBand + 1> rows;
    for (int64_t first = 0; first < extents_.reduced; first += kBand) {
      int64_t count = std::min(kBand, extents_.reduced - first);
      for (int64_t row = 0; row < count; ++row) rows[row] = input + (first + row) * extents_.inner;
      if (first > 0 && how_ != Combination::kSum) rows[count++] = output;
      simd_.combine_taps(how_, {.table = rows.data(), .pitch = 1, .taps = count, .depth = columns}, nullptr, {output},
                         1);
      for (int64_t column = 0; column < columns && how_ == Combination::kSum; ++column) sums[column] += output[column];
    }
    for (int64_t column = 0; column < columns && how_ == Combination::kSum; ++column) {
      output[column] = static_cast<float>(sums[column] * factor_);
    }
  }

  const Routines& simd_;
  Combination how_ = Combination::kSum;
  Extents extents_;
  double factor_;
};

}  // namespace

std::optional<Offer> ConsiderReduce(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* reduce = As<ReduceOp>(op);
  if (reduce == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const Reduction reduction = reduce->reduction();
  if (reduction != Reduction::kSum && reduction != Reduction::kMean && reduction != Reduction::kMax &&
      reduction != Reduction::kMin) {
    return std::nullopt;
  }
  const Operand& input = operands.inputs[0];
  const std::vector<int> axes = reduce->Axes(operands.Tensors());
  const auto reduced = [&](int axis) { return std::binary_search(axes.begin(), axes.end(), axis); };

  // The reduced axes gather at the innermost of them; the others keep their order.
  AxisOrder order = OrderOf(input);
  const auto inner = std::find_if(order.rbegin(), order.rend(), [&](int axis) {
                       return reduced(axis) && input.shape()[axis] > 1;
                     }).base();
  std::stable_partition(order.begin(), inner, [&](int axis) { return !reduced(axis); });
  Extents extents;
  AxisOrder output_order;
  for (auto axis = order.begin(); axis != order.end(); ++axis) {
    (reduced(*axis) ? extents.reduced : (axis < inner ? extents.outer : extents.inner)) *= input.shape()[*axis];
    if (reduce->keep_dims()) {
      output_order.push_back(*axis);
    } else if (!reduced(*axis)) {
      output_order.push_back(*axis -
                             static_cast<int>(std::lower_bound(axes.begin(), axes.end(), *axis) - axes.begin()));
    }
  }
  return Offer{{LayoutNeed::Dense(order)},
               {LayoutNeed::Dense(output_order)},
               {},
               [&cpu, reduction, extents](const Operands&, WeightCache&) {
                 return std::make_unique<ReduceKernel>(cpu, reduction, extents);
               }};
}

}  // namespace ortlite::cpu
