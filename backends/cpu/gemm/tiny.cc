// Products whose depth and columns are a few each: batches of small matrices, or many points times one.
#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/gemm/considerations.h"
#include "backends/cpu/simd/gemm_unpacked.h"

namespace ortlite::cpu {
namespace {

// All operands are dense.
class TinyMatMulKernel final : public Kernel {
 public:
  TinyMatMulKernel(const Cpu& cpu, const FusedMatMulOp& op, const Operands& operands)
      : routines_(UnpackedRoutinesFor(cpu.isa)),
        rows_(operands.outputs[0].shape().end()[-2]),
        depth_(operands.inputs[0].shape().back()),
        columns_(operands.outputs[0].shape().back()),
        batches_(BatchesOf(operands)),
        epilogue_(cpu.simd, op.epilogue, columns_) {
    // Matrices that share their right operand are one taller matrix.
    if (batches_.strides[1].back() == 0) {
      rows_ *= batches_.sizes.back();
      batches_.sizes.back() = 1;
    }
    info_ = {.name = "matmul float32 tiny", .flops = 2 * operands.outputs[0].tensor.size() * depth_};
  }

  // A task is a part of one matrix, or several whole ones.
  void Run(const KernelContext& context) const override {
    constexpr int64_t kTaskRows = 1024;
    const int64_t matrices = ElementCount(batches_.sizes);
    const int64_t together = std::max<int64_t>(kTaskRows / rows_, 1);
    const int64_t parts = CeilDiv(rows_, kTaskRows);
    const int64_t cycles = together * std::min(rows_, kTaskRows) * depth_;
    context.threads().ParallelFor(CeilDiv(matrices, together) * parts, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task / parts * together;
        ForEachRun(batches_, {first, std::min(first + together, matrices)}, [&](int64_t matrix, int64_t count) {
          Multiply(context, matrix, count, PartOf(rows_, parts, task % parts));
        });
      }
    });
  }

 private:
  void Multiply(const KernelContext& context, int64_t matrix, int64_t count, Range rows) const {
    const int64_t at = (matrix * rows_ + rows.begin) * columns_;
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    routines_.multiply_tiny({.count = count,
                             .rows = rows.size(),
                             .depth = depth_,
                             .columns = columns_,
                             .a = {context.input<float>(0) + OffsetIn(batches_, 0, matrix) + rows.begin * depth_,
                                   batches_.strides[0].back()},
                             .b = {context.input<float>(1) + OffsetIn(batches_, 1, matrix), batches_.strides[1].back()},
                             .output = context.output<float>() + at,
                             .addend = residual == nullptr ? nullptr : residual + at,
                             .epilogue = epilogue_.ScaledInRegisters()});
    epilogue_.SecondPass({context.output<float>() + at}, 1, count * rows.size() * columns_);
  }

  const UnpackedRoutines& routines_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  LoopNest batches_;
  PreparedEpilogue epilogue_;
};

}  // namespace

std::optional<Offer> ConsiderTinyMatMul(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* matmul = As<FusedMatMulOp>(op);
  if (matmul == nullptr || operands.inputs[1].weight != nullptr) return std::nullopt;
  const Operand& a = operands.inputs[0];
  const Operand& b = operands.inputs[1];
  // Up to a whole vector pays where packing would, for few rows, take as long as multiplying.
  const bool packs_often = !b.is_constant() && b.rank() > 2 && a.shape().end()[-2] <= 16;
  if (std::max(a.shape().back(), b.shape().back()) > (packs_often ? cpu.simd.lanes : 4)) return std::nullopt;
  const auto dense = [](const Operand& operand) { return LayoutNeed::Dense(RowMajorOrder(operand.rank())); };
  const LayoutNeed results = dense(operands.outputs[0]);
  return Offer{{dense(a), dense(b), {}, results}, {results}, {}, [&cpu, matmul](const Operands& placed, WeightCache&) {
                 return std::make_unique<TinyMatMulKernel>(cpu, *matmul, placed);
               }};
}

}  // namespace ortlite::cpu
