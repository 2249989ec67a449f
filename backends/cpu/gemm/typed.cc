// MatMul in float64 and in integers of 32 and 64 bits. A task packs a panel of the right operand, a chunk of the
// depth at a time, and reads the left one where it lies.
#include <cstring>
#include <utility>

#include "backends/cpu/gemm/considerations.h"
#include "backends/cpu/simd/gemm_typed.h"
#include "ops/math/matmul.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kChunkDepth = 128;  // Such a panel stays in the first-level cache.
constexpr int64_t kMostRows = 288;
constexpr int64_t kMostPanels = 4;  // Of a task. They share a chunk of the left operand, from the second-level cache.

// In bytes.
struct Steps {
  int64_t row = 0;
  int64_t column = 0;
};

void CopyMatrix(const std::byte* from, Steps from_steps, std::byte* to, Steps to_steps, int64_t rows, int64_t columns,
                int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from + row * from_steps.row;
    std::byte* target = to + row * to_steps.row;
    if (from_steps.column == bytes && to_steps.column == bytes) {
      std::memcpy(target, source, columns * bytes);
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      bytes == 4 ? std::memcpy(target + column * to_steps.column, source + column * from_steps.column, 4)
                 : std::memcpy(target + column * to_steps.column, source + column * from_steps.column, 8);
    }
  }
}

class TypedMatMulKernel final : public Kernel {
 public:
  TypedMatMulKernel(const Cpu& cpu, const Operands& operands)
      : multiply_(MultiplyTypedFor(cpu.isa, operands.inputs[0].dtype())),
        bytes_(BitWidth(operands.inputs[0].dtype()) / 8),
        panel_row_{ByteCount(DType::kFloat32, cpu.simd.panel_columns), bytes_},
        rows_(operands.outputs[0].shape().end()[-2]),
        depth_(operands.inputs[0].shape().back()),
        columns_(operands.outputs[0].shape().back()),
        batches_(BatchesOf(operands)) {
    const auto steps_of = [&](const Operand& operand) {
      return Steps{operand.strides.end()[-2] * bytes_, operand.strides.back() * bytes_};
    };
    steps_ = {steps_of(operands.inputs[0]), steps_of(operands.inputs[1]), steps_of(operands.outputs[0])};
    // Few columns would leave most of a panel idle, so their product is computed as its transpose.
    if (8 * columns_ * bytes_ <= panel_row_.row && rows_ > columns_) {
      std::swap(rows_, columns_);
      std::swap(left_, right_);
      for (Steps& steps : steps_) std::swap(steps.row, steps.column);
    }
    ScratchLayout worker;
    panel_ = worker.Add<std::byte>(std::min(depth_, kChunkDepth) * panel_row_.row);
    sums_ = worker.Add<std::byte>(kMostPanels * std::min(rows_, kMostRows) * panel_row_.row);
    // It counts no flops, since steps that do flush denormals.
    info_ = {fmt::format("matmul {}", Name(operands.inputs[0].dtype())), 0, worker.bytes()};
  }

  // No sum depends on how the columns are cut.
  void Run(const KernelContext& context) const override {
    const int64_t down = CeilDiv(rows_, kMostRows);
    const int64_t blocks = ElementCount(batches_.sizes) * down;
    const int64_t share = blocks * CeilDiv(columns_, panel_columns()) / (int64_t{4} * context.threads().count());
    const int64_t width = std::clamp<int64_t>(share, 1, kMostPanels) * panel_columns();
    const int64_t across = CeilDiv(columns_, width);
    const int64_t cycles = (CeilDiv(rows_, down) + 4) * depth_ * std::min(width, columns_ + 8) / 8;
    context.threads().ParallelFor(blocks * across, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % across * width;
        Multiply(context, task / across / down, PartOf(rows_, down, task / across % down, 6),
                 {column, std::min(column + width, columns_)}, context.scratch_of(worker));
      }
    });
  }

 private:
  static constexpr int kOutput = 2;

  int64_t panel_columns() const { return panel_row_.row / bytes_; }

  void Multiply(const KernelContext& context, int64_t batch, Range rows, Range columns, std::byte* scratch) const {
    const auto offset = [&](int array, int64_t row, int64_t column) {
      return OffsetIn(batches_, array, batch) * bytes_ + row * steps_[array].row + column * steps_[array].column;
    };
    std::byte* panel = panel_.In(scratch);
    for (int64_t first = 0; first < depth_; first += kChunkDepth) {
      const int64_t depth = std::min(kChunkDepth, depth_ - first);
      for (int64_t column = columns.begin; column < columns.end; column += panel_columns()) {
        const int64_t count = std::min(panel_columns(), columns.end - column);
        std::byte* sums = sums_.In(scratch) + (column - columns.begin) * rows.size() * bytes_;
        if (count < panel_columns()) std::memset(panel, 0, depth * panel_row_.row);
        CopyMatrix(context.input<std::byte>(right_) + offset(right_, first, column), steps_[right_], panel, panel_row_,
                   depth, count, bytes_);
        multiply_({rows.size(), depth, context.input<std::byte>(left_) + offset(left_, rows.begin, first),
                   steps_[left_].row / bytes_, steps_[left_].column / bytes_, panel, sums, first > 0});
        if (first + depth < depth_) continue;
        CopyMatrix(sums, panel_row_, context.output<std::byte>() + offset(kOutput, rows.begin, column), steps_[kOutput],
                   rows.size(), count, bytes_);
      }
    }
  }

  MultiplyTyped* multiply_;
  int64_t bytes_;
  Steps panel_row_;  // Of the panel and of the sums.
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  LoopNest batches_;
  std::array<Steps, 3> steps_;  // Of the inputs and the output.
  int left_ = 0;                // Which input each factor is.
  int right_ = 1;
  ScratchLayout::Part<std::byte> panel_;
  ScratchLayout::Part<std::byte> sums_;
};

}  // namespace

std::optional<Offer> ConsiderTypedMatMul(const Cpu& cpu, const Op& op, const Operands& operands) {
  if (As<MatMulOp>(op) == nullptr || MultiplyTypedFor(cpu.isa, operands.inputs[0].dtype()) == nullptr)
    return std::nullopt;
  const auto any = [](const Operand& operand) { return LayoutNeed::AnyStrides(RowMajorOrder(operand.rank())); };
  return Offer{
      {any(operands.inputs[0]), any(operands.inputs[1])},
      {any(operands.outputs[0])},
      {},
      [&cpu](const Operands& placed, WeightCache&) { return std::make_unique<TypedMatMulKernel>(cpu, placed); }};
}

}  // namespace ortlite::cpu
