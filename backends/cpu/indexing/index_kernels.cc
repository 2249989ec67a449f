// Loops for what language models do with tokens and masks: comparisons of indices, and CumSum.
#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/cpu.h"
#include "core/graph/op_cast.h"
#include "core/system/threads.h"
#include "ops/math/elementwise.h"
#include "ops/math/reduce.h"
#include "ops/tensor/indexing.h"

namespace ortlite::cpu {
namespace {

// The elements of a tensor of int32 or int64.
class Indices {
 public:
  Indices(const void* data, DType dtype) : data_(data), wide_(dtype == DType::kInt64) {}

  int64_t operator[](int64_t position) const {
    return wide_ ? static_cast<const int64_t*>(data_)[position] : static_cast<const int32_t*>(data_)[position];
  }

 private:
  const void* data_;
  bool wide_;
};

// Whether a comparison is true if its first operand is less, equal or greater.
using Truth = std::array<bool, 3>;

std::optional<Truth> TruthOf(Function function) {
  if (function == Function::kLess) return Truth{true, false, false};
  if (function == Function::kLessOrEqual) return Truth{true, true, false};
  if (function == Function::kEqual) return Truth{false, true, false};
  if (function == Function::kGreaterOrEqual) return Truth{false, true, true};
  if (function == Function::kGreater) return Truth{false, false, true};
  return std::nullopt;
}

class ComparisonKernel final : public Kernel {
 public:
  ComparisonKernel(Truth truth, const Operands& operands)
      : truth_(truth), dtype_(operands.inputs[0].dtype()), size_(operands.outputs[0].tensor.size()) {
    info_.name = fmt::format("compare {}", Name(operands.inputs[0].dtype()));
    const Shape& shape = operands.outputs[0].shape();
    nest_ = Coalesce(
        shape, RowMajorOrder(operands.outputs[0].rank()),
        {BroadcastStrides(operands.inputs[0].shape(), shape), BroadcastStrides(operands.inputs[1].shape(), shape)});
  }

  void Run(const KernelContext& context) const override {
    const Indices a(context.inputs[0], dtype_);
    const Indices b(context.inputs[1], dtype_);
    const int64_t length = nest_.sizes.back();
    const int64_t a_step = nest_.strides[0].back();
    const int64_t b_step = nest_.strides[1].back();
    for (int64_t first = 0; first < size_; first += length) {
      const int64_t a_first = OffsetAt(first, nest_.sizes, nest_.strides[0]);
      const int64_t b_first = OffsetAt(first, nest_.sizes, nest_.strides[1]);
      bool* results = context.output<bool>() + first;
      for (int64_t column = 0; column < length; ++column) {
        const int64_t left = a[a_first + column * a_step];
        const int64_t right = b[b_first + column * b_step];
        results[column] = truth_[(left >= right ? 1 : 0) + (left > right ? 1 : 0)];
      }
    }
  }

 private:
  Truth truth_;
  DType dtype_;
  int64_t size_;
  LoopNest nest_;
};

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
  if (const auto* elementwise = As<ElementwiseOp>(op); elementwise != nullptr && kIndexTypes.Has(dtype)) {
    if (const std::optional<Truth> truth = TruthOf(elementwise->function()))
      return OfferOf<ComparisonKernel>(*truth, operands);
  }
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
