#include "ops/math/softmax.h"

#include <cmath>

#include "backends/cpu/cpu.h"

namespace ortlite::cpu {
namespace {

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Cpu& cpu, const SoftmaxOp& op, const Operand& input)
      : simd_(cpu.simd),
        logarithm_(op.logarithm()),
        length_(input.shape()[op.axis()]),
        rows_(input.tensor.size() / length_) {
    info_.name = "softmax";
  }

  void Run(const KernelContext& context) const override {
    context.threads().ParallelFor(rows_, 2 * length_ + 50, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const float* input = context.input<float>(0) + row * length_;
        float* output = context.output<float>() + row * length_;
        float largest = 0;
        const float sum = simd_.exp_row(input, 1, nullptr, output, length_, &largest);
        if (logarithm_) simd_.standardize_row(input, nullptr, output, length_, largest, 1, {});
        simd_.standardize_row(output, nullptr, output, length_, logarithm_ ? std::log(sum) : 0,
                              logarithm_ ? 1 : 1 / sum, {});
      }
    });
  }

 private:
  const Routines& simd_;
  bool logarithm_;
  int64_t length_;
  int64_t rows_;
};

}  // namespace

std::optional<Offer> ConsiderSoftmax(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* softmax = As<SoftmaxOp>(op);
  if (softmax == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const LayoutNeed rows = LayoutNeed::Dense(WithInnermost(OrderOf(operands.inputs[0]), softmax->axis()));
  Offer offer{{rows}, {rows}, {}, [&cpu, softmax](const Operands& placed, WeightCache&) {
                return std::make_unique<SoftmaxKernel>(cpu, *softmax, placed.inputs[0]);
              }};
  if (!softmax->logarithm()) offer.overwritable = {0};
  return offer;
}

}  // namespace ortlite::cpu
