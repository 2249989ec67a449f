// Any reduction of any type. Data that no routine folds as it is passes through a small block, where it is converted,
// and where its magnitudes, squares or exponentials are taken.
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/reduction/float64_exp.h"
#include "backends/cpu/simd/element_routines.h"
#include "backends/cpu/simd/folds.h"
#include "ops/math/reduce.h"

namespace ortlite::cpu {
namespace {

using enum Reduction;

constexpr int64_t kBlock = 2048;      // Elements that are converted at once.
constexpr int64_t kStrip = 1024;      // The most results of one task.
constexpr int64_t kPart = 32 << 10;   // About the elements of a task, where few results must be shared by threads.
constexpr int64_t kEnoughTasks = 64;  // It is fixed, so that the order of a sum does not depend on the threads.

Fold FoldOf(Reduction reduction) {
  if (reduction == kMax || reduction == kMin) return reduction == kMax ? Fold::kMax : Fold::kMin;
  return reduction == kProduct ? Fold::kProduct : Fold::kSum;
}

DType TotalType(Reduction reduction, DType data) {
  if (reduction == kMax || reduction == kMin) return data == DType::kBool ? DType::kUint8 : data;
  if (kFloatTypes.Has(data) || reduction == kL2 || reduction == kLogSum || reduction == kLogSumExp)
    return DType::kFloat64;
  return reduction == kMean || BitWidth(data) == 64 ? DType::kInt64 : DType::kInt32;
}

// Whether the bits of one type serve as the other's.
bool ReadsAs(DType from, DType to) {
  return from == to || (!kFloatTypes.Has(from) && kIntegerTypes.Has(to) && BitWidth(from) == BitWidth(to));
}

// Of an axis order, the axes inside the innermost reduced one.
auto FirstInner(const AxisOrder& order, const Shape& shape, const std::vector<int>& axes) {
  const auto reduced = [&](int axis) { return std::ranges::binary_search(axes, axis) && shape[axis] > 1; };
  return std::find_if(order.rbegin(), order.rend(), reduced).base();
}

class FoldKernel final : public Kernel {
 public:
  FoldKernel(const Cpu& cpu, Reduction reduction, const Operand& input, const std::vector<int>& axes,
             const AxisOrder& order)
      : reduction_(reduction),
        fold_(FoldOf(reduction)),
        dtype_(input.dtype()),
        total_type_(TotalType(reduction, dtype_)),
        bytes_(BitWidth(dtype_) / 8),
        total_bytes_(BitWidth(total_type_) / 8),
        fold_totals_(FoldRoutineFor(cpu.isa, fold_, total_type_)),
        largest_(FoldRoutineFor(cpu.isa, Fold::kMax, DType::kFloat64)),
        rescale_(RescaleRoutineFor(cpu.isa)),
        widen_(ReadsAs(dtype_, total_type_) ? nullptr : CastRoutine(cpu.isa, dtype_, total_type_)),
        narrow_(ReadsAs(total_type_, dtype_) ? nullptr : CastRoutine(cpu.isa, total_type_, dtype_)) {
    if (reduction == kL2 || reduction == kSumSquare) {
      term_ = ArithmeticRoutine(cpu.isa, Function::kMul, {}, total_type_);
    } else if (reduction == kL1 && !kUnsignedTypes.Has(dtype_)) {
      term_ = ArithmeticRoutine(cpu.isa, Function::kAbs, {}, total_type_);
    } else if (reduction == kLogSumExp) {
      term_ = Float64ExpRoutine(cpu.isa);
    } else if (widen_ == nullptr || dtype_ == DType::kFloat32) {
      fold_data_ = FoldRoutineFor(cpu.isa, fold_, dtype_);
    }

    const Shape& shape = input.shape();
    const AxisOrder outer_axes(order.begin(), FirstInner(order, shape, axes));
    for (size_t place = outer_axes.size(); place < order.size(); ++place) inner_ *= shape[order[place]];
    Shape kept = shape;
    Shape reduced(shape.size(), 1);
    for (const int axis : axes) std::swap(kept[axis], reduced[axis]);
    const Strides strides = DenseStrides(shape, order);
    outers_ = Coalesce(kept, outer_axes, {strides});
    terms_ = Coalesce(reduced, outer_axes, {strides});
    outer_count_ = ElementCount(outers_.sizes);
    term_count_ = ElementCount(terms_.sizes);

    width_ = std::min(inner_, kStrip);
    if (terms_.sizes.size() == 1) band_ = std::max<int64_t>(std::min(kBlock / term_count_, kStrip) / inner_, 1);
    tasks_ = CeilDiv(outer_count_, band_) * CeilDiv(inner_, width_);
    if (reduction != kLogSumExp)
      parts_ = std::max<int64_t>(std::min(term_count_ * width_ / kPart, kEnoughTasks / tasks_), 1);
    info_ = {fmt::format("reduce {} folds", Name(dtype_)), parts_ == 1 ? 0 : tasks_ * parts_ * width_ * total_bytes_,
             sizeof(Scratch)};
  }

  void Run(const KernelContext& context) const override {
    const auto scratch_of = [&](int worker) { return reinterpret_cast<Scratch*>(context.scratch_of(worker)); };
    const int64_t part_bytes = width_ * total_bytes_;
    const int64_t cycles = band_ * width_ * (term_count_ / parts_ + 4) / (fold_data_ != nullptr ? 4 : 1);
    context.threads().ParallelFor(tasks_ * parts_, cycles, [&](int64_t begin, int64_t end, int worker) {
      Scratch& scratch = *scratch_of(worker);
      for (int64_t index = begin; index < end; ++index) {
        const Task task = TaskAt(context, index / parts_);
        void* totals = parts_ == 1 ? static_cast<void*>(scratch.totals) : context.scratch + index * part_bytes;
        if (reduction_ == kLogSumExp) FindShifts(task, scratch);
        Accumulate(task, PartOf(term_count_, parts_, index % parts_), totals, scratch, false);
        if (parts_ == 1) Conclude(task, scratch);
      }
    });
    context.threads().ParallelFor(parts_ == 1 ? 0 : tasks_, parts_ * width_,
                                  [&](int64_t begin, int64_t end, int worker) {
                                    for (int64_t index = begin; index < end; ++index) {
                                      const Task task = TaskAt(context, index);
                                      fold_totals_({context.scratch + index * parts_ * part_bytes,
                                                    scratch_of(worker)->totals, parts_, task.columns, width_},
                                                   fold_, total_type_);
                                      Conclude(task, *scratch_of(worker));
                                    }
                                  });
  }

 private:
  // The first two hold elements of the totals' type.
  struct Scratch {
    double block[kBlock];
    double totals[kStrip];
    double shifts[kStrip];  // What ReduceLogSumExp subtracts.
  };

  // Neighbouring results: some columns of one slab, or whole slabs that follow each other and fit a block together.
  struct Task {
    const std::byte* input;
    std::byte* output;
    int64_t slabs;
    int64_t columns;

    int64_t results() const { return slabs * columns; }
  };

  Task TaskAt(const KernelContext& context, int64_t index) const {
    const int64_t strips = CeilDiv(inner_, width_);
    const int64_t outer = index / strips * band_;
    const int64_t column = index % strips * width_;
    return {context.input<std::byte>(0) + (OffsetIn(outers_, 0, outer) + column) * bytes_,
            context.output<std::byte>() + (outer * inner_ + column) * bytes_, std::min(band_, outer_count_ - outer),
            std::min(width_, inner_ - column)};
  }

  static void Convert(ElementRoutine* cast, const void* from, void* to, int64_t count, int64_t bytes) {
    if (cast != nullptr) return cast({.arguments = {{{from}}}, .output = to, .count = count});
    std::memcpy(to, from, count * bytes);
  }

  // With `maxima` it folds those of the converted data instead.
  void Accumulate(const Task& task, Range terms, void* totals, Scratch& scratch, bool maxima) const {
    bool fresh = true;
    const int64_t most_rows = fold_data_ != nullptr ? terms.size() : kBlock / task.results();
    ForEachRun(terms_, terms, [&](int64_t first, int64_t count) {
      const std::byte* run = task.input + OffsetIn(terms_, 0, first) * bytes_;
      for (int64_t done = 0; done < count; done += most_rows) {
        const int64_t rows = std::min(most_rows, count - done);
        const FoldCall call{run + done * inner_ * bytes_, totals, rows, task.columns, inner_, task.slabs,
                            std::exchange(fresh, false)};
        fold_data_ != nullptr ? fold_data_(call, fold_, dtype_) : FoldThroughBlock(call, scratch, maxima);
      }
    });
  }

  void FoldThroughBlock(FoldCall call, Scratch& scratch, bool maxima) const {
    const int64_t count = call.slabs * call.rows * call.columns;
    const int64_t run = call.pitch == call.columns ? count : call.columns;
    for (int64_t at = 0, from = 0; at < count; at += run, from += call.pitch) {
      Convert(widen_, static_cast<const std::byte*>(call.input) + from * bytes_,
              reinterpret_cast<std::byte*>(scratch.block) + at * total_bytes_, run, bytes_);
    }
    call.input = scratch.block;
    call.pitch = call.columns;
    if (maxima) return largest_(call, Fold::kMax, total_type_);
    if (reduction_ == kLogSumExp) SubtractShifts(call, scratch);
    if (term_ != nullptr)
      term_({.arguments = {{{scratch.block}, {scratch.block}}}, .output = scratch.block, .count = count});
    fold_totals_(call, fold_, total_type_);
  }

  void FindShifts(const Task& task, Scratch& scratch) const {
    Accumulate(task, {0, term_count_}, scratch.shifts, scratch, true);
    for (double& shift : std::span(scratch.shifts, task.results())) shift = std::isfinite(shift) ? shift : 0;
  }

  void SubtractShifts(const FoldCall& call, Scratch& scratch) const {
    for (int64_t slab = 0; slab < call.slabs; ++slab) {
      double* values = scratch.block + slab * call.rows * call.columns;
      const double* shifts = scratch.shifts + slab * call.columns;
      if (call.columns == 1) {
        rescale_(values, values, call.rows, *shifts, 1);
        continue;
      }
      for (int64_t row = 0; row < call.rows; ++row, values += call.columns)
        std::transform(values, values + call.columns, shifts, values, std::minus());
    }
  }

  void Conclude(const Task& task, Scratch& scratch) const {
    if (total_type_ == DType::kFloat64 && reduction_ != kMax && reduction_ != kMin) {
      ConcludeReals(task, scratch);
    } else if (reduction_ == kMean) {
      for (double& place : std::span(scratch.totals, task.results())) {
        int64_t total = 0;
        std::memcpy(&total, &place, sizeof(total));
        total = kSignedTypes.Has(dtype_) ? total / term_count_
                                         : static_cast<int64_t>(static_cast<uint64_t>(total) / term_count_);
        std::memcpy(&place, &total, sizeof(total));
      }
    }
    Convert(narrow_, scratch.totals, task.output, task.results(), bytes_);
  }

  void ConcludeReals(const Task& task, Scratch& scratch) const {
    const std::span<double> totals(scratch.totals, task.results());
    if (term_ == nullptr && kFloatTypes.Has(dtype_)) {
      for (int64_t index = 0; index < task.results(); ++index) {
        if (!std::isfinite(totals[index])) totals[index] = TotalInOrder(task, index);
      }
    }
    const auto replace = [&](const auto& function) { std::ranges::transform(totals, totals.begin(), function); };
    if (reduction_ == kMean) replace([count = static_cast<double>(term_count_)](double sum) { return sum / count; });
    if (reduction_ == kL2) replace([](double sum) { return std::sqrt(sum); });
    if (reduction_ == kLogSum || reduction_ == kLogSumExp) replace([](double sum) { return std::log(sum); });
    if (reduction_ == kLogSumExp)
      std::transform(totals.begin(), totals.end(), scratch.shifts, totals.begin(), std::plus());
  }

  // A part of a sum or a product may overflow although the whole does not.
  double TotalInOrder(const Task& task, int64_t result) const {
    const int64_t origin = result / task.columns * term_count_ * inner_ + result % task.columns;
    double total = fold_ == Fold::kProduct ? 1 : 0;
    ForEachRun(terms_, {0, term_count_}, [&](int64_t first, int64_t count) {
      for (int64_t at = origin + OffsetIn(terms_, 0, first); count > 0; --count, at += inner_) {
        const double value = dtype_ == DType::kFloat32 ? reinterpret_cast<const float*>(task.input)[at]
                                                       : reinterpret_cast<const double*>(task.input)[at];
        total = fold_ == Fold::kProduct ? total * value : total + value;
      }
    });
    return total;
  }

  Reduction reduction_;
  Fold fold_;
  DType dtype_;
  DType total_type_;
  int64_t bytes_;
  int64_t total_bytes_;
  FoldRoutine* fold_totals_;
  FoldRoutine* fold_data_ = nullptr;  // Set if the data need not pass through the block.
  FoldRoutine* largest_;
  RescaleRoutine* rescale_;
  ElementRoutine* widen_;  // These two are null where the bits stay.
  ElementRoutine* narrow_;
  ElementRoutine* term_ = nullptr;  // What is done to each element in the block.

  // A slab is all that reduces to one row of `inner_` results. Its terms are rows of as many elements.
  int64_t inner_ = 1;
  LoopNest outers_;  // Where each slab starts.
  LoopNest terms_;   // Where each term lies in it.
  int64_t outer_count_ = 1;
  int64_t term_count_ = 1;
  int64_t width_ = 1;  // The columns and the slabs of a task.
  int64_t band_ = 1;
  int64_t tasks_ = 1;
  int64_t parts_ = 1;  // Into which the terms of each task are cut.
};

}  // namespace

AxisOrder FoldingOrder(const Operand& input, const std::vector<int>& axes) {
  constexpr int64_t kShortestRun = 128;
  const Shape& shape = input.shape();
  const AxisOrder order = OrderOf(input);
  auto first = FirstInner(order, shape, axes);
  while (first != order.begin() && (shape[first[-1]] == 1 || std::ranges::binary_search(axes, first[-1]))) --first;
  int64_t run = 1;
  for (; first != order.end(); ++first) run *= shape[*first];
  return run >= kShortestRun ? order : WithAxesTogether(order, shape, axes);
}

std::optional<Offer> ConsiderFold(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* reduce = As<ReduceOp>(op);
  if (reduce == nullptr || FoldRoutineFor(cpu.isa, Fold::kMax, operands.inputs[0].dtype()) == nullptr)
    return std::nullopt;
  const std::vector<int> axes = reduce->Axes(operands.Tensors());
  const AxisOrder order = FoldingOrder(operands.inputs[0], axes);
  return Offer{{LayoutNeed::Dense(order)},
               {LayoutNeed::Dense(reduce->keep_dims() ? order : WithoutAxes(order, axes))},
               {},
               [&cpu, reduce, axes, order](const Operands& placed, WeightCache&) {
                 return std::make_unique<FoldKernel>(cpu, reduce->reduction(), placed.inputs[0], axes, order);
               }};
}

}  // namespace ortlite::cpu
