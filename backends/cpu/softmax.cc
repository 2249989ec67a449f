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
    const int64_t cycles = kBand * (length_ + 30);
    context.threads().ParallelFor(CeilDiv(rows_, kBand), cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t first = begin * kBand; first < end * kBand; first += kBand) {
        const Scores band{std::min(kBand, rows_ - first),
                          length_,
                          {context.input<float>(0) + first * length_, length_},
                          {context.output<float>() + first * length_, length_}};
        std::array<float, kBand> sums;
        std::array<float, kBand> largest;
        simd_.exp_rows(band, sums.data(), largest.data());
        for (int64_t row = 0; row < band.rows; ++row) {
          float* output = band.output.Row(row);
          if (logarithm_) simd_.standardize_row(band.input.Row(row), nullptr, output, length_, largest[row], 1, {});
          simd_.standardize_row(output, nullptr, output, length_, logarithm_ ? std::log(sums[row]) : 0,
                                logarithm_ ? 1 : 1 / sums[row], {});
        }
      }
    });
  }

 private:
  static constexpr int64_t kBand = 4;  // Rows.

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
