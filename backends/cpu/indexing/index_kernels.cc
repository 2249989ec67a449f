// CumSum.
#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/cpu.h"
#include "core/graph/op_cast.h"
#include "core/system/threads.h"
#include "ops/math/reduce.h"
#include "ops/tensor/indexing.h"

namespace ortlite::cpu {
namespace {

template <typename Element, typename Total>
class CumSumKernel final : public Kernel {
 public:
  CumSumKernel(int axis, const Operands& operands) : data_(operands.inputs[0].shape(), axis) {
    info_.name = fmt::format("cumsum {}", Name(operands.inputs[0].dtype()));
  }

  void Run(const KernelContext& context) const override {
    const int64_t strips = CeilDiv(data_.inner, kStrip);
    const int64_t cycles = data_.size * std::min(data_.inner, kStrip);
    context.threads().ParallelFor(data_.outer * strips, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t column = index % strips * kStrip;
        const int64_t first = index / strips * data_.size * data_.inner + column;
        const Element* input = context.input<Element>(0) + first;
        Element* output = context.output<Element>() + first;
        data_.inner == 1 ? SumStrip<1>(input, output, 1)
                         : SumStrip<kStrip>(input, output, std::min(kStrip, data_.inner - column));
      }
    });
  }

 private:
  static constexpr int64_t kStrip = 256;  // Neighbouring lines, which go side by side.

  template <int64_t kMostColumns>
  void SumStrip(const Element* input, Element* output, int64_t columns) const {
    std::array<Total, kMostColumns> totals{};
    for (int64_t row = 0, end = data_.size * data_.inner, pitch = data_.inner; row < end; row += pitch) {
      for (int64_t column = 0; column < std::min(columns, kMostColumns); ++column) {
        output[row + column] = static_cast<Element>(totals[column] += input[row + column]);
      }
    }
  }

  AroundAxis data_;
};

template <typename PlannedKernel, typename Setting>
Offer OfferOf(Setting setting, const Operands& operands) {
  const auto dense = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  return {{dense(operands.inputs[0]), dense(operands.inputs[1])},
          {dense(operands.outputs[0])},
          {},
          [setting](const Operands& placed, WeightCache&) { return std::make_unique<PlannedKernel>(setting, placed); }};
}

}  // namespace

std::optional<Offer> ConsiderIndexKernel(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  if (operands.inputs.size() != 2) return std::nullopt;
  const DType dtype = operands.inputs[0].dtype();
  if (const auto* sum = As<CumulativeOp>(op);
      sum != nullptr && !sum->product() && !sum->exclusive() && !sum->reverse()) {
    const int axis = CumulativeOp::Axis(operands.Tensors());
    if (dtype == DType::kFloat32) return OfferOf<CumSumKernel<float, double>>(axis, operands);
    // Unsigned, so that sums wrap.
    if (dtype == DType::kInt32) return OfferOf<CumSumKernel<uint32_t, uint32_t>>(axis, operands);
    if (dtype == DType::kInt64) return OfferOf<CumSumKernel<uint64_t, uint64_t>>(axis, operands);
  }
  return std::nullopt;
}

}  // namespace ortlite::cpu
