// Sums, means, maxima, minima and Euclidean lengths over axes that are neighbours in memory.
#include "ops/math/reduce.h"

#include <cmath>

#include "backends/cpu/reduction/considerations.h"

namespace ortlite::cpu {
namespace {

// The input is [outer][reduced][inner].
struct Extents {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;
};

bool SumsSquares(Reduction reduction) { return reduction == Reduction::kL2 || reduction == Reduction::kSumSquare; }

constexpr int64_t kStrip = 256;  // Columns of one task.

// Whether its vectors would be mostly empty, or its tasks too few for the threads. ConsiderFold suits those.
bool IsAwkward(const Routines& simd, Reduction reduction, const Extents& extents) {
  if (extents.inner > 1 && extents.inner < simd.lanes && extents.reduced >= 4 * simd.lanes) return true;
  const bool long_tasks = extents.reduced * std::min(extents.inner, kStrip) >= 64 << 10;
  if (SumsSquares(reduction)) return extents.inner == 1 && extents.reduced > Routines::kShortRow;
  return long_tasks && extents.outer * CeilDiv(extents.inner, kStrip) < 16;
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Cpu& cpu, Reduction reduction, Extents extents)
      : simd_(cpu.simd),
        reduction_(reduction),
        extents_(extents),
        divisor_(reduction == Reduction::kMean ? static_cast<double>(extents.reduced) : 1) {
    if (reduction == Reduction::kMax) how_ = Combination::kMax;
    if (reduction == Reduction::kMin) how_ = Combination::kMin;
    if (SumsSquares(reduction)) how_ = Combination::kSumOfSquares;
    info_.name = "reduce float32";
  }

  void Run(const KernelContext& context) const override {
    if (extents_.inner == 1 && extents_.reduced <= Routines::kShortRow) return ReduceShortRows(context);
    if (SumsSquares(reduction_) && extents_.inner < simd_.lanes) {
      const int64_t results = extents_.outer * extents_.inner;
      return context.threads().ParallelFor(CeilDiv(results, kGroup), kGroup * (extents_.reduced + 10),
                                           [&](int64_t begin, int64_t end, int) {
                                             SumSquares(context, {begin * kGroup, std::min(end * kGroup, results)});
                                           });
    }
    const int64_t strips = CeilDiv(extents_.inner, kStrip);
    const int64_t cycles = extents_.reduced * std::min(extents_.inner, kStrip) / 4 + 20;
    context.threads().ParallelFor(extents_.outer * strips, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % strips * kStrip;
        const float* input = context.input<float>(0) + index / strips * extents_.reduced * extents_.inner + column;
        float* output = context.output<float>() + index / strips * extents_.inner + column;
        if (extents_.inner == 1) {
          *output = static_cast<float>(simd_.combine_row(how_, input, extents_.reduced) / divisor_);
          MendSums(context, output, 1);
        } else {
          const int64_t columns = std::min(kStrip, extents_.inner - column);
          ReduceColumns(input, columns, output);
          if (SumsSquares(reduction_)) MendSquares(context, output, columns);
          MendSums(context, output, columns);
        }
      }
    });
  }

 private:
  static constexpr int64_t kBand = 32;  // Rows that are summed in float32, or reduced in one call.
  static constexpr int64_t kGroup = 4;  // Sums of squares that go side by side, so that none waits for itself.

  void ReduceShortRows(const KernelContext& context) const {
    const int64_t length = extents_.reduced;
    context.threads().ParallelFor(
        CeilDiv(extents_.outer, kBand), kBand * (length / 4 + 4), [&](int64_t begin, int64_t end, int) {
          for (int64_t first = begin * kBand; first < end * kBand; first += kBand) {
            const int64_t rows = std::min(kBand, extents_.outer - first);
            const float* input = context.input<float>(0) + first * length;
            float* output = context.output<float>() + first;
            if (!SumsSquares(reduction_)) {
              simd_.combine_short_rows(how_, input, rows, length, output);
              for (int64_t row = 0; row < rows && divisor_ != 1; ++row) output[row] /= static_cast<float>(divisor_);
              MendSums(context, output, rows);
            } else if (!simd_.square_short_rows(input, rows, length, reduction_ == Reduction::kL2, output)) {
              SumSquares(context, {first, first + rows});
            }
          }
        });
  }

  // In float64, where no square overflows.
  void SumSquares(const KernelContext& context, Range results) const {
    const int64_t length = extents_.reduced;
    const int64_t inner = extents_.inner;
    for (int64_t first = results.begin; first < results.end; first += kGroup) {
      std::array<const float*, kGroup> inputs;
      for (int64_t i = 0; i < kGroup; ++i) {
        const int64_t result = std::min(first + i, results.end - 1);
        inputs[i] =
            context.input<float>(0) + (inner == 1 ? result * length : result / inner * length * inner + result % inner);
      }
      std::array<double, kGroup> sums{};
      for (int64_t at = 0; at < length * inner; at += inner) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < kGroup; ++i) sums[i] += static_cast<double>(inputs[i][at]) * inputs[i][at];
      }
      for (int64_t i = 0; i < std::min(kGroup, results.end - first); ++i) {
        context.output<float>()[first + i] =
            static_cast<float>(reduction_ == Reduction::kL2 ? std::sqrt(sums[i]) : sums[i]);
      }
    }
  }

  void ReduceColumns(const float* input, int64_t columns, float* output) const {
    std::array<const float*, kBand + 1> rows;
    const auto combine = [&](int64_t first, bool with_output, float divisor) {
      int64_t count = std::min(kBand, extents_.reduced - first);
      for (int64_t row = 0; row < count; ++row) rows[row] = input + (first + row) * extents_.inner;
      if (with_output) rows[count++] = output;
      simd_.combine_taps(how_, {.table = rows.data(), .pitch = 1, .taps = count, .depth = columns}, &divisor, {output},
                         1);
    };
    if (extents_.reduced <= kBand || how_ == Combination::kMax || how_ == Combination::kMin) {
      for (int64_t first = 0; first < extents_.reduced; first += kBand)
        combine(first, first > 0, static_cast<float>(divisor_));
      return;
    }
    std::array<double, kStrip> sums{};
    for (int64_t first = 0; first < extents_.reduced; first += kBand) {
      combine(first, false, 1);
      for (int64_t column = 0; column < columns; ++column) sums[column] += output[column];
    }
    for (int64_t column = 0; column < columns; ++column) output[column] = static_cast<float>(sums[column] / divisor_);
  }

  // Sums again in float64 where a result is not finite: a partial sum may overflow although the whole does not.
  void MendSums(const KernelContext& context, float* results, int64_t count) const {
    if (how_ != Combination::kSum || std::isfinite(simd_.combine_row(how_, results, count))) return;
    const int64_t inner = extents_.inner;
    for (float& result : std::span(results, count)) {
      if (std::isfinite(result)) continue;
      const int64_t index = &result - context.output<float>();
      const float* input = context.input<float>(0) + index / inner * extents_.reduced * inner + index % inner;
      double sum = 0;
      for (int64_t term = 0; term < extents_.reduced; ++term) sum += input[term * inner];
      result = static_cast<float>(sum / divisor_);
    }
  }

  // Sums again in float64 where float32 could not hold the squares, and takes the roots of the others for ReduceL2.
  void MendSquares(const KernelContext& context, float* sums, int64_t count) const {
    const int64_t first = sums - context.output<float>();
    for (int64_t index = 0; index < count; ++index) {
      if (!(sums[index] > kLeastSafeSquares && std::isfinite(sums[index]))) {
        SumSquares(context, {first + index, first + index + 1});
      } else if (reduction_ == Reduction::kL2) {
        sums[index] = std::sqrt(sums[index]);
      }
    }
  }

  const Routines& simd_;
  Reduction reduction_;
  Combination how_ = Combination::kSum;
  Extents extents_;
  double divisor_;
};

}  // namespace

std::optional<Offer> ConsiderReduce(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* reduce = As<ReduceOp>(op);
  if (reduce == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const Reduction reduction = reduce->reduction();
  if (reduction != Reduction::kSum && reduction != Reduction::kMean && reduction != Reduction::kMax &&
      reduction != Reduction::kMin && !SumsSquares(reduction)) {
    return std::nullopt;
  }
  const Operand& input = operands.inputs[0];
  const std::vector<int> axes = reduce->Axes(operands.Tensors());
  const AxisOrder order = WithAxesTogether(OrderOf(input), input.shape(), axes);
  Extents extents;
  for (const int axis : order) {
    int64_t& kept = extents.reduced == 1 ? extents.outer : extents.inner;
    (std::ranges::binary_search(axes, axis) ? extents.reduced : kept) *= input.shape()[axis];
  }
  if (extents.reduced == 1) std::swap(extents.outer, extents.inner);
  const bool lies_apart = !IsDense(input.shape(), DenseStrides(input.shape(), FoldingOrder(input, axes)), order);
  if (lies_apart || IsAwkward(cpu.simd, reduction, extents)) return std::nullopt;
  return Offer{{LayoutNeed::Dense(order)},
               {LayoutNeed::Dense(reduce->keep_dims() ? order : WithoutAxes(order, axes))},
               {},
               [&cpu, reduction, extents](const Operands&, WeightCache&) {
                 return std::make_unique<ReduceKernel>(cpu, reduction, extents);
               }};
}

}  // namespace ortlite::cpu
