// Products with few rows or few columns, which wait for memory. The large operand is read once, where it lies.
//
// One with few columns is computed as its transpose. So there always are a few *vectors*, each of which is multiplied
// by the *matrix*, whose *lines* give one result each.
#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/gemm/considerations.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd/gemm_dots.h"
#include "backends/cpu/simd/gemm_unpacked.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostRows = 8;
constexpr int64_t kMostColumns = 4;
constexpr int64_t kLeastDepth = 32;          // For few columns. Each dot product ends in a sum across lanes.
constexpr int64_t kPartDepth = 8 << 10;      // Longer sums are cut into parts, which are added in float64.
constexpr int64_t kTaskResults = 4 << 10;    // So many stay in the first-level cache.
constexpr int64_t kTaskElements = 64 << 10;  // Of the matrix, where its lines are runs.

struct Form {
  bool transposed = false;
  bool dots = false;  // Whether the matrix has unit stride along the depth, and not across the lines.
};

class ThinMatMulKernel final : public Kernel {
 public:
  ThinMatMulKernel(const Cpu& cpu, const FusedMatMulOp& op, const Operands& operands, Form form)
      : simd_(cpu.simd),
        by_dots_(MultiplyByDotsFor(cpu.isa, DType::kFloat32)),
        unpacked_(UnpackedRoutinesFor(cpu.isa)),
        form_(form),
        vectors_(operands.outputs[0].shape().end()[form.transposed ? -1 : -2]),
        lines_(operands.outputs[0].shape().end()[form.transposed ? -2 : -1]),
        depth_(operands.inputs[0].shape().back()),
        parts_(CeilDiv(depth_, kPartDepth)),
        output_pitch_(operands.outputs[0].strides.end()[-2]),
        epilogue_(cpu.simd, op.epilogue, operands.outputs[0].shape().back()),
        has_epilogue_(op.epilogue.residual || op.epilogue.HasActivation() || !op.epilogue.bias.empty() ||
                      !op.epilogue.scale.empty()) {
    const Strides residual = StridesOr(operands.inputs[EpilogueOp::kResidual], operands.outputs[0].rank());
    residual_pitch_ = residual.end()[-2];
    batches_ = BatchesOf(operands, {residual});
    count_ = ElementCount(batches_.sizes);
    const auto a = operands.inputs[0].strides.end();
    const auto b = operands.inputs[1].strides.end();
    const Factor left{0, a[-2], a[-1]};
    const Factor right{1, b[-1], b[-2]};
    vector_ = form.transposed ? right : left;
    matrix_ = form.transposed ? left : right;
    const int64_t gathered = vector_.depth_stride == 1 ? 0 : vectors_ * std::min(depth_, kPartDepth);
    info_ = {form.dots ? "matmul float32 dots" : "matmul float32 few_rows",
             ByteCount(DType::kFloat32, CheckedMultiply(parts_, operands.outputs[0].tensor.size())),
             ByteCount(DType::kFloat32, gathered), 2 * operands.outputs[0].tensor.size() * depth_};
  }

  // No sum depends on how the lines are cut.
  void Run(const KernelContext& context) const override {
    if (IsListOfDots()) return MultiplyListOfDots(context);
    const int64_t part_depth = std::min(depth_, kPartDepth);
    const int64_t share = CeilDiv(lines_, CeilDiv(context.threads().count(), count_ * parts_));
    const int64_t most_lines = std::min(kTaskResults / vectors_, form_.dots ? kTaskElements / part_depth : share);
    const int64_t width =
        std::min(lines_, RoundUp(most_lines, form_.dots ? DotsProduct::kTileColumns : 4 * kMostLanes));
    const int64_t across = CeilDiv(lines_, width);
    const auto lines_of = [&](int64_t task) {
      return Range{task % across * width, std::min(lines_, (task % across + 1) * width)};
    };
    context.threads().ParallelFor(count_ * across * parts_, width * part_depth * (vectors_ + 2) / 16 + 100,
                                  [&](int64_t begin, int64_t end, int worker) {
                                    for (int64_t index = begin; index < end; ++index) {
                                      const int64_t task = index / parts_;
                                      Multiply(context, task / across, lines_of(task), index % parts_, worker);
                                      if (parts_ == 1) Finish(context, task / across, lines_of(task));
                                    }
                                  });
    context.threads().ParallelFor(parts_ == 1 ? 0 : count_ * across, parts_ * vectors_ * width,
                                  [&](int64_t begin, int64_t end, int) {
                                    for (int64_t task = begin; task < end; ++task) {
                                      AddParts(context, task / across, lines_of(task));
                                      Finish(context, task / across, lines_of(task));
                                    }
                                  });
  }

 private:
  enum Array : uint8_t { kOutput = 2, kResidual };  // In `batches_`, after the two inputs.

  struct Factor {
    int input = 0;
    int64_t stride = 0;  // Between two vectors or lines.
    int64_t depth_stride = 0;
  };

  // The sums are [batch][part][vector][line].
  float* SumsOf(const KernelContext& context, int64_t batch, int64_t part) const {
    return reinterpret_cast<float*>(context.scratch) + (batch * parts_ + part) * vectors_ * lines_;
  }

  const float* DataOf(const KernelContext& context, const Factor& factor, int64_t batch) const {
    return context.input<float>(factor.input) + OffsetIn(batches_, factor.input, batch);
  }

  // A batch of short products with one result each, which can then take a lane each.
  bool IsListOfDots() const {
    return vectors_ * lines_ == 1 && depth_ <= Routines::kShortRow && vector_.depth_stride == 1 &&
           matrix_.depth_stride == 1 && batches_.strides[kOutput].back() == 1 && !has_epilogue_;
  }

  void MultiplyListOfDots(const KernelContext& context) const {
    context.threads().ParallelFor(count_, depth_ / 8 + 4, [&](int64_t begin, int64_t end, int) {
      ForEachRun(batches_, {begin, end}, [&](int64_t batch, int64_t count) {
        const auto rows_of = [&](const Factor& factor) {
          return ProductSums::Factor{DataOf(context, factor, batch), batches_.strides[factor.input].back(), 1};
        };
        simd_.dot_rows({rows_of(vector_), rows_of(matrix_), depth_},
                       context.output<float>() + OffsetIn(batches_, kOutput, batch), count);
      });
    });
  }

  void Multiply(const KernelContext& context, int64_t batch, Range lines, int64_t part, int worker) const {
    const int64_t first = part * kPartDepth;
    const int64_t depth = std::min(kPartDepth, depth_ - first);
    ConstRows vectors{DataOf(context, vector_, batch) + first * vector_.depth_stride, vector_.stride};
    if (vector_.depth_stride != 1) {
      const Rows gathered{reinterpret_cast<float*>(context.scratch_of(worker)), depth};
      CopyRows(simd_, {vectors.data, vector_.stride, vector_.depth_stride}, vectors_, depth, gathered);
      vectors = {gathered.data, depth};
    }
    const float* matrix = DataOf(context, matrix_, batch) + lines.begin * matrix_.stride + first * matrix_.depth_stride;
    const Rows sums{SumsOf(context, batch, part) + lines.begin, lines_};
    if (form_.dots) return by_dots_({vectors_, lines.size(), depth, vectors, matrix, nullptr, sums, matrix_.stride});
    unpacked_.multiply_few_rows({vectors_, depth, lines.size(), vectors, {matrix, matrix_.depth_stride}, sums});
  }

  // Into the first.
  void AddParts(const KernelContext& context, int64_t batch, Range lines) const {
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      for (int64_t at = vector * lines_ + lines.begin; at < vector * lines_ + lines.end; ++at) {
        double sum = 0;
        for (int64_t part = 0; part < parts_; ++part) sum += SumsOf(context, batch, part)[at];
        SumsOf(context, batch, 0)[at] = static_cast<float>(sum);
      }
    }
  }

  void Finish(const KernelContext& context, int64_t batch, Range lines) const {
    const float* sums = SumsOf(context, batch, 0) + lines.begin;
    const Range rows = form_.transposed ? lines : Range{0, vectors_};
    const Range columns = form_.transposed ? Range{0, vectors_} : lines;
    const auto start = [&](Array array, int64_t pitch) {
      return OffsetIn(batches_, array, batch) + rows.begin * pitch + columns.begin;
    };
    const Rows output{context.output<float>() + start(kOutput, output_pitch_), output_pitch_};
    ConstRows input{sums, lines_};
    if (form_.transposed) {
      for (int64_t column = 0; column < vectors_; ++column) {
        for (int64_t row = 0; row < rows.size(); ++row)
          output.data[row * output.pitch + column] = sums[column * lines_ + row];
      }
      if (!has_epilogue_) return;
      input = {output.data, output.pitch};
    }
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    const ConstRows addend{residual == nullptr ? nullptr : residual + start(kResidual, residual_pitch_),
                           residual_pitch_};
    simd_.affine_rows(input, addend, output, rows.size(), columns.size(),
                      {.epilogue = epilogue_.ScaledInRegisters().From(columns.begin)});
    epilogue_.SecondPass(output, rows.size(), columns.size());
  }

  const Routines& simd_;
  MultiplyByDots* by_dots_;
  const UnpackedRoutines& unpacked_;
  Form form_;
  int64_t vectors_;
  int64_t lines_;
  int64_t depth_;
  int64_t parts_;
  int64_t output_pitch_;
  int64_t residual_pitch_ = 0;
  PreparedEpilogue epilogue_;
  bool has_epilogue_;
  LoopNest batches_;
  int64_t count_ = 1;
  Factor vector_;
  Factor matrix_;
};

// For a constant on the right, the choice does not depend on the rows. So a row has the same bits in any batch.
std::optional<Form> FormOfProduct(const Operands& operands) {
  const Operand& a = operands.inputs[0];
  const Operand& b = operands.inputs[1];
  const int64_t depth = a.shape().back();
  const int64_t columns = b.shape().back();
  if (b.weight != nullptr) return std::nullopt;
  const int64_t rows_of_each_b = operands.outputs[0].tensor.size() / (b.tensor.size() / depth);
  const bool few_rows = !b.is_constant() && rows_of_each_b <= kMostRows;
  const bool b_has_runs = b.strides.end()[-2] == 1 && depth > 1;
  if (columns <= kMostColumns && (depth >= kLeastDepth || few_rows)) {
    const bool a_is_turned = a.strides.end()[-2] == 1 && a.strides.back() != 1 && a.shape().end()[-2] >= kMostLanes;
    return Form{true, !a_is_turned || b.is_constant()};
  }
  if (few_rows && (b_has_runs ? depth >= kLeastDepth : b.strides.back() == 1)) return Form{false, b_has_runs};
  return std::nullopt;
}

}  // namespace

std::optional<Offer> ConsiderThinMatMul(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* matmul = As<FusedMatMulOp>(op);
  const std::optional<Form> found = matmul == nullptr ? std::nullopt : FormOfProduct(operands);
  if (!found) return std::nullopt;
  const Form form = *found;
  const int matrix = form.transposed ? 0 : 1;
  const LayoutNeed rows = LayoutNeed::UnitStride(RowMajorOrder(operands.outputs[0].rank()));
  Offer offer{{{}, {}, {}, rows}, {rows}, {}, [&cpu, matmul, form](const Operands& placed, WeightCache&) {
                return std::make_unique<ThinMatMulKernel>(cpu, *matmul, placed, form);
              }};
  AxisOrder order = RowMajorOrder(operands.inputs[matrix].rank());
  if (form.transposed != form.dots) std::swap(order.end()[-2], order.back());
  offer.inputs[matrix] = LayoutNeed::UnitStride(order);
  // Constant vectors are turned once, and not in each task.
  const Operand& vectors = operands.inputs[1 - matrix];
  const AxisOrder along_depth =
      WithInnermost(RowMajorOrder(vectors.rank()), vectors.rank() - (form.transposed ? 2 : 1));
  offer.inputs[1 - matrix] =
      vectors.is_constant() ? LayoutNeed::UnitStride(along_depth) : LayoutNeed::AnyStrides(along_depth);
  return offer;
}

}  // namespace ortlite::cpu
