// Squared distances to constant points, such as support vectors. Each lane has a point.
#include "ops/ml/distances.h"

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/ml/ml_kernels.h"
#include "backends/cpu/simd/distances_f32.h"

namespace ortlite::cpu {
namespace {

struct PointPanelsKey {
  Shape shape;
  Strides strides;

  bool operator==(const PointPanelsKey&) const = default;
};

class DistancesKernel final : public Kernel {
 public:
  DistancesKernel(const Cpu& cpu, const Operands& operands, WeightCache& cache)
      : routine_(SquaredDistancesFor(cpu.isa)),
        rows_(operands.inputs[0].shape()[0]),
        pitch_(operands.inputs[0].strides[0]),
        features_(operands.inputs[0].shape()[1]),
        points_(operands.inputs[1].shape()[0]) {
    const Operand& points = operands.inputs[1];
    const int64_t floats = CheckedMultiply(RoundUp(points_, kPanelPoints), features_);
    const auto pack = [&](const float* first, float* panels) {
      std::fill_n(panels, floats, 0.0F);
      for (int64_t point = 0; point < points_; ++point) {
        float* lane = panels + point / kPanelPoints * kPanelPoints * features_ + point % kPanelPoints;
        for (int64_t feature = 0; feature < features_; ++feature)
          lane[feature * kPanelPoints] = first[point * points.strides[0] + feature * points.strides[1]];
      }
    };
    panels_ = PackedOnce(cache, points, FormKey(PointPanelsKey{points.shape(), points.strides}), floats, pack);
    info_.name = "distances float32";
    info_.flops = 3 * rows_ * points_ * features_;
  }

  // An item is one panel for a block of rows, which then find it in the cache.
  void Run(const KernelContext& context) const override {
    const int64_t panels = CeilDiv(points_, kPanelPoints);
    const int64_t cycles = std::min(rows_, kBlockRows) * (4 * features_ + 10);
    context.threads().ParallelFor(CeilDiv(rows_, kBlockRows) * panels, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t point = item % panels * kPanelPoints;
        const int64_t first_row = item / panels * kBlockRows;
        const float* panel = static_cast<const float*>(panels_.get()) + point * features_;
        for (int64_t row = first_row; row < std::min(first_row + kBlockRows, rows_); ++row) {
          routine_(context.input<float>(0) + row * pitch_, features_, panel, std::min(kPanelPoints, points_ - point),
                   context.output<float>() + row * points_ + point);
        }
      }
    });
  }

 private:
  static constexpr int64_t kBlockRows = 16;

  SquaredDistances* routine_;
  int64_t rows_;
  int64_t pitch_;
  int64_t features_;
  int64_t points_;
  std::shared_ptr<void> panels_;
};

}  // namespace

std::optional<Offer> ConsiderSquaredDistances(const Cpu& cpu, const Op& op, const Operands& operands) {
  if (As<SquaredDistancesOp>(op) == nullptr || !operands.inputs[1].is_constant()) return std::nullopt;
  return Offer{{LayoutNeed::UnitStride(RowMajorOrder(2))},
               {LayoutNeed::Dense(RowMajorOrder(2))},
               {},
               [&cpu](const Operands& placed, WeightCache& cache) {
                 return std::make_unique<DistancesKernel>(cpu, placed, cache);
               }};
}

}  // namespace ortlite::cpu
