// ScatterND and ScatterElements. The updates of each element apply in their order, on one thread, and floats are added
// and multiplied in double, so the results are those of the reference.
#include "backends/cpu/indexing/scatter.h"

#include <cstring>

#include "backends/cpu/indexing/offsets.h"
#include "core/tensor/units.h"
#include "ops/tensor/scatter.h"

namespace ortlite::cpu {
namespace {

// Update i is the `block` elements from first + i * step on, and belongs at targets[i].
struct Updates {
  std::span<const int64_t> targets;
  int64_t first = 0;
  int64_t step = 0;
  int64_t block = 1;
};

using Reducer = void (*)(const Updates& updates, const void* from, void* totals);

template <typename Element, typename Total, ScatterReduction kReduction>
void Reduce(const Updates& batch, const void* from, void* totals) {
  const auto join = [](Total& total, Total update) {
    if constexpr (kReduction == ScatterReduction::kAdd) {
      total += update;
    } else if constexpr (kReduction == ScatterReduction::kMul) {
      total *= update;
    } else {
      total = Extreme(kReduction, total, update);
    }
  };
  const auto [targets, first, step, block] = batch;
  const Element* updates = static_cast<const Element*>(from) + first;
  auto* to = static_cast<Total*>(totals);
  for (int64_t i = 0; i < std::ssize(targets) && block == 1; ++i) join(to[targets[i]], updates[i * step]);
  for (int64_t i = 0; i < std::ssize(targets) && block > 1; ++i) {
    for (int64_t at = 0; at < block; ++at) join(to[targets[i] + at], updates[i * step + at]);
  }
}

// Sums and products read Terms, which for integers are unsigned, so that they wrap.
template <typename Element, typename Term, typename Total>
Reducer ReducerAs(ScatterReduction reduction) {
  if (reduction == ScatterReduction::kAdd) return Reduce<Term, Total, ScatterReduction::kAdd>;
  if (reduction == ScatterReduction::kMul) return Reduce<Term, Total, ScatterReduction::kMul>;
  if (reduction == ScatterReduction::kMax) return Reduce<Element, Element, ScatterReduction::kMax>;
  return reduction == ScatterReduction::kMin ? Reduce<Element, Element, ScatterReduction::kMin> : nullptr;
}

Reducer ReducerFor(DType dtype, ScatterReduction reduction) {
  if (dtype == DType::kFloat32) return ReducerAs<float, float, double>(reduction);
  if (dtype == DType::kFloat64) return ReducerAs<double, double, double>(reduction);
  if (dtype == DType::kInt32) return ReducerAs<int32_t, uint32_t, uint32_t>(reduction);
  return dtype == DType::kInt64 ? ReducerAs<int64_t, uint64_t, uint64_t>(reduction) : nullptr;
}

template <typename From, typename To>
void Convert(const From* from, To* to, int64_t count) {
  constexpr int64_t kGroup = 8;  // The compiler makes vectors only of a loop whose length it knows.
  int64_t first = 0;
  for (; first + kGroup <= count; first += kGroup) {
    for (int64_t i = 0; i < kGroup; ++i) to[first + i] = static_cast<To>(from[first + i]);
  }
  for (; first < count; ++first) to[first] = static_cast<To>(from[first]);
}

class ScatterKernel : public Kernel {
 public:
  void Run(const KernelContext& context) const final {
    if (in_double_) return ReduceInDouble(context);
    CopyData(context);
    if (reducer_ != nullptr) return ReduceInto(context, context.outputs[0]);
    ForEachBatch(context.inputs[1], [&](const Updates& updates) {
      ScatterUnits(context.input<std::byte>(2) + updates.first * element_bytes_, updates.step * element_bytes_,
                   updates.targets, element_bytes_, updates.block * element_bytes_, context.output<std::byte>());
    });
  }

 protected:
  ScatterKernel(std::string_view operation, ScatterReduction reduction, const Operands& operands)
      : reducer_(ReducerFor(operands.outputs[0].dtype(), reduction)),
        element_bytes_(BitWidth(operands.outputs[0].dtype()) / 8),
        size_(operands.outputs[0].tensor.size()),
        in_double_(operands.outputs[0].dtype() == DType::kFloat32 &&
                   (reduction == ScatterReduction::kAdd || reduction == ScatterReduction::kMul)),
        sparse_(operands.inputs[2].tensor.size() < size_ / 16) {
    info_ = {fmt::format("{} {}", operation, Name(operands.outputs[0].dtype())),
             in_double_ ? ByteCount(DType::kFloat64, size_) : 0};
  }

 private:
  virtual void ForEachBatch(const void* indices, FunctionRef<void(const Updates&)> visit) const = 0;

  void ForEachPart(const KernelContext& context, FunctionRef<void(int64_t first, int64_t count)> visit) const {
    constexpr int64_t kPart = 1024;
    context.threads().ParallelFor(
        CeilDiv(size_, kPart), kPart * element_bytes_ / 8,
        [&](int64_t begin, int64_t end, int) { visit(begin * kPart, std::min(end * kPart, size_) - begin * kPart); });
  }

  void CopyData(const KernelContext& context) const {
    if (context.outputs[0] == context.inputs[0]) return;
    ForEachPart(context, [&](int64_t first, int64_t count) {
      std::memcpy(context.output<std::byte>() + first * element_bytes_,
                  context.input<std::byte>(0) + first * element_bytes_, count * element_bytes_);
    });
  }

  void ReduceInto(const KernelContext& context, void* totals) const {
    ForEachBatch(context.inputs[1], [&](const Updates& updates) { reducer_(updates, context.inputs[2], totals); });
  }

  // With few updates, only their targets go to the totals and back.
  void ReduceInDouble(const KernelContext& context) const {
    auto* totals = reinterpret_cast<double*>(context.scratch);
    const auto convert = [&](const auto* from, auto* to) {
      if (!sparse_)
        return ForEachPart(context, [&](int64_t first, int64_t count) { Convert(from + first, to + first, count); });
      ForEachBatch(context.inputs[1], [&](const Updates& updates) {
        for (const int64_t target : updates.targets) Convert(from + target, to + target, updates.block);
      });
    };
    if (sparse_) CopyData(context);
    convert(context.input<float>(0), totals);
    ReduceInto(context, totals);
    convert(totals, context.output<float>());
  }

  Reducer reducer_;  // Null without a reduction.
  int64_t element_bytes_;
  int64_t size_;
  bool in_double_;
  bool sparse_;
};

class ScatterSlicesKernel final : public ScatterKernel {
 public:
  ScatterSlicesKernel(ScatterReduction reduction, const Operands& operands)
      : ScatterKernel("scatter", reduction, operands),
        tuples_(operands.outputs[0].shape(), 0, operands.inputs[1].shape().back(), operands.inputs[1].dtype()),
        count_(operands.inputs[1].tensor.size() / operands.inputs[1].shape().back()),
        block_(operands.inputs[2].tensor.size() / count_) {}

 private:
  void ForEachBatch(const void* indices, FunctionRef<void(const Updates&)> visit) const override {
    OffsetBatch batch;
    for (int64_t first = 0; first < count_; first += kMostOffsets) {
      const Range tuples{first, std::min(first + kMostOffsets, count_)};
      visit({tuples_.Resolve(indices, tuples, batch), first * block_, block_, block_});
    }
  }

  IndexTuples tuples_;
  int64_t count_;
  int64_t block_;
};

// Updates of one element differ only along the axis, so they keep their order in any order of the axes.
class ScatterElementsKernel final : public ScatterKernel {
 public:
  ScatterElementsKernel(ScatterReduction reduction, int axis, const Operands& operands, const AxisOrder& order)
      : ScatterKernel("scatter_elements", reduction, operands),
        walk_(axis, operands.outputs[0], operands.inputs[1], operands.inputs[2], order) {}

 private:
  void ForEachBatch(const void* indices, FunctionRef<void(const Updates&)> visit) const override {
    OffsetBatch batch;
    for (int64_t first = 0, size = walk_.size(); first < size; first += kMostOffsets) {
      ForEachRun(walk_.nest(), {first, std::min(first + kMostOffsets, size)}, [&](int64_t position, int64_t count) {
        walk_.Walk(indices, position, count, [&](int64_t i, int64_t offset) { batch[i] = offset; });
        visit({std::span(batch).first(count), walk_.ListedOffset(position), walk_.listed_step(), walk_.block()});
      });
    }
  }

  IndexWalk walk_;
};

// Null unless one of the kernels takes the node.
const UpdatingOp* ScatterOf(const Op& op, const Operands& operands) {
  const auto* scatter = As<UpdatingOp>(op);
  if (scatter == nullptr || operands.inputs[1].tensor.size() == 0) return nullptr;
  const DType dtype = operands.inputs[0].dtype();
  const bool replaces = scatter->reduction() == ScatterReduction::kNone;
  return (replaces ? IsPlain(dtype) : ReducerFor(dtype, scatter->reduction()) != nullptr) ? scatter : nullptr;
}

}  // namespace

std::optional<Offer> ConsiderScatterSlices(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const UpdatingOp* scatter = ScatterOf(op, operands);
  if (scatter == nullptr || scatter->ElementAxis(operands.inputs[0].rank())) return std::nullopt;
  const auto dense = [&](int input) { return LayoutNeed::Dense(RowMajorOrder(operands.inputs[input].rank())); };
  return Offer{{dense(0), dense(1), dense(2)},
               {dense(0)},
               {0},
               [reduction = scatter->reduction()](const Operands& placed, WeightCache&) {
                 return std::make_unique<ScatterSlicesKernel>(reduction, placed);
               }};
}

std::optional<Offer> ConsiderScatterElements(const Cpu& /*cpu*/, const Op& op, const Operands& operands) {
  const UpdatingOp* scatter = ScatterOf(op, operands);
  const std::optional<int> axis = scatter != nullptr ? scatter->ElementAxis(operands.inputs[0].rank()) : std::nullopt;
  if (!axis) return std::nullopt;
  const LayoutNeed dense = LayoutNeed::Dense(OrderOf(operands.inputs[0]));
  const LayoutNeed any = LayoutNeed::AnyStrides(dense.order);
  return Offer{{dense, any, any},
               {dense},
               {0},
               [reduction = scatter->reduction(), axis = *axis, dense](const Operands& placed, WeightCache&) {
                 return std::make_unique<ScatterElementsKernel>(reduction, axis, placed, dense.order);
               }};
}

}  // namespace ortlite::cpu
