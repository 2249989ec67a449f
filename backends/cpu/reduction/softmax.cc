#include "ops/math/softmax.h"

#include <cmath>
#include <limits>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd/planes.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kLongestLane = 256;  // The longest line that takes a lane, whose sum then runs in float32 alone.

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Cpu& cpu, const SoftmaxOp& op, const Operand& input)
      : simd_(cpu.simd),
        planes_(PlaneRoutinesFor(cpu.isa)),
        logarithm_(op.logarithm()),
        length_(input.shape()[op.axis()]),
        rows_(input.tensor.size() / length_) {
    info_.name = "softmax float32 rows";
  }

  void Run(const KernelContext& context) const override {
    const int64_t height = length_ <= kLongestInBand ? kBand : 1;
    const int64_t cycles = height * (length_ + 30);
    context.threads().ParallelFor(CeilDiv(rows_, height), cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t first = begin * height; first < end * height; first += height) {
        const Scores band{std::min(height, rows_ - first),
                          length_,
                          {context.input<float>(0) + first * length_, length_},
                          {context.output<float>() + first * length_, length_}};
        std::array<float, kBand> sums;
        std::array<float, kBand> largest;
        simd_.exp_rows(band, sums.data(), largest.data());
        for (int64_t row = 0; row < band.rows; ++row) {
          float* output = band.output.Row(row);
          if (logarithm_) {
            planes_.finish(band.input.Row(row), {output, length_},
                           {.centre = largest[row], .bias = -LogOfSum(output, sums[row] / kWeightScale)});
          } else {
            planes_.finish(output, {output, length_}, {.scale = 1 / sums[row]});
          }
        }
      }
    });
  }

 private:
  static constexpr int64_t kBand = 4;              // Rows.
  static constexpr int64_t kLongestInBand = 1024;  // Several longer rows would push each other out of the cache.

  // The sum is 1, from the largest element, plus a rest. A small rest has lost most of its digits there, so it is
  // summed again on its own.
  float LogOfSum(const float* weights, float sum) const {
    if (!(sum < 1.03125F)) return std::log(sum);
    double rest = 0;
    for (int64_t i = 0; i < length_; ++i) rest += weights[i] < kWeightScale / 2 ? weights[i] : 0;
    return static_cast<float>(std::log1p(rest / kWeightScale));
  }

  const Routines& simd_;
  const PlaneRoutines& planes_;
  bool logarithm_;
  int64_t length_;
  int64_t rows_;
};

// Each line has a lane. That suits short lines, and those that lie side by side already.
class LaneSoftmaxKernel final : public Kernel {
 public:
  // The tensor is [outer][length][inner].
  LaneSoftmaxKernel(const Cpu& cpu, int64_t size, int64_t length, int64_t inner)
      : simd_(cpu.simd), length_(length), lines_(size / length), inner_(inner) {
    info_ = {"softmax float32 lanes", 0, ByteCount(DType::kFloat32, kLongestLane * simd_.panel_columns)};
  }

  void Run(const KernelContext& context) const override {
    const int64_t width = inner_ == 1 ? lines_ : inner_;
    const int64_t line_pitch = inner_ == 1 ? length_ : 1;
    const int64_t strips = CeilDiv(width, simd_.panel_columns);
    context.threads().ParallelFor(
        lines_ / width * strips, length_ * simd_.panel_columns, [&](int64_t begin, int64_t end, int worker) {
          auto* panel = reinterpret_cast<float*>(context.scratch_of(worker));
          for (int64_t index = begin; index < end; ++index) {
            const int64_t first = index % strips * simd_.panel_columns;
            const int64_t count = std::min(simd_.panel_columns, width - first);
            const int64_t pitch = RoundUp(count, simd_.lanes);
            const int64_t offset = index / strips * length_ * width + first * line_pitch;
            PackRows(simd_, {context.input<float>(0) + offset, inner_, line_pitch}, length_, count, nullptr, panel,
                     pitch);
            Normalize(panel, count, pitch);
            float* output = context.output<float>() + offset;
            inner_ == 1 ? CopyRows(simd_, {panel, 1, pitch}, count, length_, {output, length_})
                        : CopyRows(simd_, {panel, pitch, 1}, length_, count, {output, inner_});
          }
        });
  }

 private:
  void Normalize(float* panel, int64_t count, int64_t pitch) const {
    std::array<float, kMostPanelColumns> largest;
    std::array<float, kMostPanelColumns> sums{};
    largest.fill(std::numeric_limits<float>::lowest());
    simd_.exp_lanes({.data = panel, .keys = length_, .queries = count, .largest = largest.data(), .sums = sums.data()});
    for (float& sum : sums) sum = 1 / sum;
    simd_.scale_lanes(sums.data(), panel, length_, pitch);
  }

  const Routines& simd_;
  int64_t length_;
  int64_t lines_;
  int64_t inner_;
};

}  // namespace

std::optional<Offer> ConsiderSoftmax(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* softmax = As<SoftmaxOp>(op);
  if (softmax == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const Operand& input = operands.inputs[0];
  const LayoutNeed as_it_lies = LayoutNeed::Dense(OrderOf(input));
  const int64_t length = input.shape()[softmax->axis()];
  const int64_t inner = DenseStrides(input.shape(), as_it_lies.order)[softmax->axis()];
  const bool by_lanes = inner == 1 ? length < 2 * cpu.simd.lanes && input.tensor.size() / length >= cpu.simd.lanes
                                   : length <= kLongestLane && inner >= cpu.simd.lanes;
  if (by_lanes && !softmax->logarithm()) {
    return Offer{{as_it_lies}, {as_it_lies}, {0}, [&cpu, length, inner](const Operands& placed, WeightCache&) {
                   return std::make_unique<LaneSoftmaxKernel>(cpu, placed.inputs[0].tensor.size(), length, inner);
                 }};
  }
  const LayoutNeed rows = LayoutNeed::Dense(WithInnermost(as_it_lies.order, softmax->axis()));
  Offer offer{{rows}, {rows}, {}, [&cpu, softmax](const Operands& placed, WeightCache&) {
                return std::make_unique<SoftmaxKernel>(cpu, *softmax, placed.inputs[0]);
              }};
  if (!softmax->logarithm()) offer.overwritable = {0};
  return offer;
}

}  // namespace ortlite::cpu
