// Softmax, LogSoftmax and norms in float64, along contiguous rows.
#include <cmath>

#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/reduction/float64_exp.h"
#include "backends/cpu/simd/element_routines.h"
#include "backends/cpu/simd/folds.h"
#include "ops/math/softmax.h"
#include "ops/nn/standardize.h"

namespace ortlite::cpu {
namespace {

// The output is apart from the input, and holds each row's terms before its results.
class RowKernel : public Kernel {
 public:
  RowKernel(const Cpu& cpu, std::string_view operation, const Operand& input, int64_t length)
      : length_(length),
        rescale_(RescaleRoutineFor(cpu.isa)),
        sum_(FoldRoutineFor(cpu.isa, Fold::kSum, DType::kFloat64)),
        rows_(input.tensor.size() / length) {
    info_.name = fmt::format("{} float64 rows", operation);
  }

  void Run(const KernelContext& context) const final {
    context.threads().ParallelFor(rows_, 2 * length_ + 100, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row)
        ComputeRow(context.input<double>(0) + row * length_, context.output<double>() + row * length_);
    });
  }

 protected:
  virtual void ComputeRow(const double* input, double* output) const = 0;

  double Sum(const double* row) const {
    double sum = 0;
    sum_({row, &sum, length_}, Fold::kSum, DType::kFloat64);
    return sum;
  }

  void ApplyInPlace(ElementRoutine* routine, double* row) const {
    routine({.arguments = {{{row}, {row}}}, .output = row, .count = length_});
  }

  int64_t length_;
  RescaleRoutine* rescale_;

 private:
  FoldRoutine* sum_;
  int64_t rows_;
};

class SoftmaxKernel final : public RowKernel {
 public:
  SoftmaxKernel(const Cpu& cpu, const SoftmaxOp& op, const Operand& input)
      : RowKernel(cpu, "softmax", input, input.shape()[op.axis()]),
        logarithm_(op.logarithm()),
        find_(FindRoutineFor(cpu.isa, DType::kFloat64)),
        largest_(FoldRoutineFor(cpu.isa, Fold::kMax, DType::kFloat64)),
        exp_(Float64ExpRoutine(cpu.isa)) {}

 private:
  void ComputeRow(const double* input, double* output) const override {
    double largest = 0;
    largest_({input, &largest, length_}, Fold::kMax, DType::kFloat64);
    rescale_(input, output, length_, largest, 1);
    ApplyInPlace(exp_, output);
    if (!logarithm_) return rescale_(output, output, length_, 0, 1 / Sum(output));
    // The sum without the 1 of the largest element, beside which a small rest would be lost. A NaN there must stay.
    output[find_(input, length_, false, Fold::kMax, DType::kFloat64)] *= 0;
    const double rest = Sum(output);
    rescale_(input, output, length_, largest, 1);
    rescale_(output, output, length_, std::log1p(rest), 1);
  }

  bool logarithm_;
  FindRoutine* find_;
  FoldRoutine* largest_;
  ElementRoutine* exp_;
};

class NormKernel final : public RowKernel {
 public:
  NormKernel(const Cpu& cpu, const StandardizeOp& op, const Operand& input, int64_t length)
      : RowKernel(cpu, "norm", input, length),
        centred_(op.centred()),
        epsilon_(op.epsilon()),
        multiply_(ArithmeticRoutine(cpu.isa, Function::kMul, {}, DType::kFloat64)) {}

 private:
  void ComputeRow(const double* input, double* output) const override {
    const auto count = static_cast<double>(length_);
    const double mean = centred_ ? Sum(input) / count : 0;
    rescale_(input, output, length_, mean, 1);
    ApplyInPlace(multiply_, output);
    rescale_(input, output, length_, mean, 1 / std::sqrt(Sum(output) / count + epsilon_));
  }

  bool centred_;
  double epsilon_;
  ElementRoutine* multiply_;
};

}  // namespace

std::optional<Offer> ConsiderFloat64Rows(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* softmax = As<SoftmaxOp>(op);
  const auto* norm = As<StandardizeOp>(op);
  if ((softmax == nullptr && norm == nullptr) || operands.inputs[0].dtype() != DType::kFloat64) return std::nullopt;
  AxisOrder order = OrderOf(operands.inputs[0]);
  const std::vector<int> axes = softmax != nullptr ? std::vector{softmax->axis()} : norm->axes();
  std::ranges::stable_partition(order, [&](int axis) { return !std::ranges::binary_search(axes, axis); });
  int64_t length = 1;
  for (const int axis : axes) length *= operands.inputs[0].shape()[axis];
  const LayoutNeed rows = LayoutNeed::Dense(order);
  return Offer{{rows},
               {rows},
               {},
               [&cpu, softmax, norm, length](const Operands& placed, WeightCache&) -> std::unique_ptr<Kernel> {
                 if (softmax != nullptr) return std::make_unique<SoftmaxKernel>(cpu, *softmax, placed.inputs[0]);
                 return std::make_unique<NormKernel>(cpu, *norm, placed.inputs[0], length);
               }};
}

}  // namespace ortlite::cpu
