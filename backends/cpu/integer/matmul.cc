#include "backends/cpu/integer/matmul.h"

#include <bit>
#include <cstring>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/integer/output.h"

namespace ortlite::cpu {
namespace {

using Form = DotProduct::Form;

// Pairs are exact only with excess rows, which take longer to find than they save in one run.
DotProduct DotProductOf(const IntegerRoutines& routines) {
  return routines.fastest.form == Form::kPairs ? routines.wide : routines.fastest;
}

// The strides of a zero point along the axes of its operand.
Strides ZeroStrides(const Operand& zero, const Shape& operand) {
  if (!zero.present() || zero.tensor.size() == 1) return Strides(operand.size(), 0);
  return BroadcastStrides(zero.shape(), zero.strides, operand);
}

// How the bytes of an operand, and its zero points, become the numbers that the dot product reads.
struct Coding {
  Coding(DType dtype, bool is_signed)
      : origin(is_signed ? 128 : 0), flip(static_cast<uint8_t>(FlipOf(dtype) ^ origin)) {}

  int NumberOf(int byte) const { return (byte ^ flip ^ origin) - origin; }

  int origin;
  uint8_t flip;
};

// Each right matrix becomes a packed one of units, followed by a row of its columns' sums and one of their zero points.
class IntegerMatMulKernel final : public Kernel {
 public:
  IntegerMatMulKernel(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands)
      : cpu_(cpu),
        routines_(IntegerRoutinesFor(cpu.isa)),
        dot_(DotProductOf(routines_)),
        output_(cpu, op, operands),
        left_(operands.inputs[0].dtype(), dot_.form == Form::kSigned),
        right_(operands.inputs[1].dtype(), dot_.form != Form::kWide),
        per_unit_(dot_.form == Form::kWide ? 2 : 4),
        depth_(operands.inputs[0].shape().back()),
        units_(CeilDiv(depth_, per_unit_)),
        width_(RoundUp(output_.channels(), cpu.simd.lanes)),
        most_rows_((units_ > 1024 ? 4 : 12) * cpu.simd.tile_rows) {
    const Operand& a = operands.inputs[0];
    const Operand& b = operands.inputs[1];
    const Shape& product = operands.outputs[0].shape();
    matrices_.assign(b.shape().begin(), b.shape().end() - 2);
    b_strides_ = b.strides;
    b_zero_strides_ = ZeroStrides(operands.inputs[IntegerProductOp::kWeightsZero], b.shape());

    // The rows of all products with one right matrix, as far as they lie evenly, make one taller product.
    const Shape rows(product.begin(), product.end() - 1);
    const Shape a_rows(a.shape().begin(), a.shape().end() - 1);
    Shape b_rows = matrices_;
    b_rows.push_back(1);
    const Strides a_zero_strides = ZeroStrides(operands.inputs[IntegerProductOp::kDataZero], a.shape());
    nest_ = Coalesce(rows, RowMajorOrder(static_cast<int>(rows.size())),
                     {BroadcastStrides(a_rows, a.strides, rows), BroadcastStrides(a_rows, a_zero_strides, rows),
                      BroadcastStrides(b_rows, rows)});
    if (nest_.strides[kRight].back() != 0) {
      nest_.sizes.push_back(1);
      for (Strides& strides : nest_.strides) strides.push_back(0);
    }

    ScratchLayout shared;
    ones_ = shared.Add<float>(CheckedMultiply(units_, cpu.simd.lanes));
    packed_ = shared.Add<float>(CheckedMultiply(ElementCount(matrices_), CheckedMultiply(units_ + 2, width_)));
    ScratchLayout worker;
    table_ = worker.Add<const float*>(most_rows_);
    recoded_ = worker.Add<float>(CheckedMultiply(std::min(most_rows_, nest_.sizes.back()), units_));
    sums_ = worker.Add<float>((most_rows_ + cpu.simd.tile_rows) * cpu.simd.panel_columns);
    row_sums_ = worker.Add<float>((most_rows_ + cpu.simd.tile_rows) * cpu.simd.lanes);
    info_ = {fmt::format("matmul int8 {} +pack", dot_.name), shared.bytes(), worker.bytes(),
             2 * operands.outputs[0].tensor.size() * depth_};
  }

  void Run(const KernelContext& context) const override {
    const Routines& simd = cpu_.simd;
    std::fill_n(ones_.In(context.scratch), units_ * simd.lanes,
                std::bit_cast<float>(per_unit_ == 2 ? 0x00010001U : 0x01010101U));
    const int64_t panels = CeilDiv(width_, simd.panel_columns);
    context.threads().ParallelFor(
        ElementCount(matrices_) * panels, 16 * units_, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t index = begin; index < end; ++index) {
            PackPanel(context, index / panels, index % panels * simd.panel_columns, context.scratch_of(worker));
          }
        });
    const int64_t rows = nest_.sizes.back();
    const ProductTasks tasks(cpu_, ElementCount(nest_.sizes) / rows, rows, units_ + 16, output_.channels(), most_rows_);
    tasks.Run(context.threads(), [&](const ProductTasks::Task& task, int worker) {
      RunBlock(context, task.product * rows + task.rows.begin, task.rows.size(), task.columns,
               context.scratch_of(worker));
    });
  }

 private:
  enum Array : uint8_t { kLeft, kLeftZero, kRight };

  float* Matrix(const KernelContext& context, int64_t index) const {
    return packed_.In(context.scratch) + index * (units_ + 2) * width_;
  }
  int32_t* ColumnSums(float* matrix) const { return reinterpret_cast<int32_t*>(matrix + units_ * width_); }
  int32_t* ZeroPoints(float* matrix) const { return ColumnSums(matrix) + width_; }

  void PackPanel(const KernelContext& context, int64_t index, int64_t column, std::byte* scratch) const {
    const int64_t count = std::min(cpu_.simd.panel_columns, output_.channels() - column);
    const int64_t width = RoundUp(count, cpu_.simd.lanes);
    const int64_t pitch = b_strides_.end()[-2];
    const uint8_t* from =
        context.input<uint8_t>(EpilogueOp::kWeights) + OffsetAt(index, matrices_, b_strides_) + column;
    float* matrix = Matrix(context, index);
    float* panel = matrix + column * units_;
    if (count < width) std::fill_n(panel, units_ * width, 0.0F);
    for (int64_t unit = 0; unit < units_; ++unit) {
      routines_.interleave(from + unit * per_unit_ * pitch, std::min(per_unit_, depth_ - unit * per_unit_), pitch,
                           panel + unit * width, count, right_.flip, per_unit_ == 2);
    }
    const float* const ones = ones_.In(context.scratch);
    dot_.multiply({1, count, {.table = &ones, .depth = units_}, panel, {sums_.In(scratch), width}}, {});
    std::memcpy(ColumnSums(matrix) + column, sums_.In(scratch), width * sizeof(int32_t));
    int32_t* zeros = ZeroPoints(matrix) + column;
    const int64_t first = OffsetAt(index, matrices_, b_zero_strides_);
    for (int64_t i = 0; i < count; ++i) {
      zeros[i] = right_.NumberOf(
          ZeroIn(context, IntegerProductOp::kWeightsZero, first + (column + i) * b_zero_strides_.back()));
    }
    std::fill(zeros + count, zeros + width, 0);
  }

  // These rows of the left operand in units, which are copied unless they lie so.
  Gathered LeftRows(const KernelContext& context, int64_t first, int64_t rows, std::byte* scratch) const {
    const uint8_t* from = context.input<uint8_t>(EpilogueOp::kData) + OffsetIn(nest_, kLeft, first);
    const int64_t pitch = nest_.strides[kLeft].back();
    const bool in_place = per_unit_ == 4 && left_.flip == 0 && depth_ % 4 == 0;
    const float** table = table_.In(scratch);
    for (int64_t row = 0; row < rows; ++row) {
      float* copy = recoded_.In(scratch) + row * units_;
      table[row] = in_place ? reinterpret_cast<const float*>(from + row * pitch) : copy;
      if (in_place) continue;
      copy[units_ - 1] = 0;
      routines_.recode(from + row * pitch, copy, depth_, left_.flip, per_unit_ == 2);
    }
    return {.table = table, .depth = units_};
  }

  int LeftZero(const KernelContext& context, int64_t row) const {
    return left_.NumberOf(ZeroIn(context, IntegerProductOp::kDataZero, OffsetIn(nest_, kLeftZero, row)));
  }

  // Sums knows one zero point of the data, so those that vary by row are taken off beforehand. The sums wrap.
  void SubtractRowZeros(const KernelContext& context, int64_t first, const Sums& sums, uint32_t* data) const {
    std::array<uint32_t, kMostPanelColumns> centred{};
    for (int64_t column = 0; column < sums.columns; ++column) {
      centred[column] = static_cast<uint32_t>(sums.weight_sums[column] - depth_ * sums.weight_zero_points[column]);
    }
    for (int64_t row = 0; row < sums.rows; ++row, data += sums.pitch) {
      const auto zero = static_cast<uint32_t>(LeftZero(context, first + row));
      for (int64_t column = 0; column < sums.columns; ++column) data[column] -= zero * centred[column];
    }
  }

  void RunBlock(const KernelContext& context, int64_t first, int64_t rows, Range columns, std::byte* scratch) const {
    const Routines& simd = cpu_.simd;
    float* matrix = Matrix(context, OffsetIn(nest_, kRight, first));
    const IntegerOutput::Place place{first * output_.channels()};
    Product product{
        .rows = rows, .a = LeftRows(context, first, rows, scratch), .output = {sums_.In(scratch), simd.panel_columns}};
    const int32_t* zeros = ZeroPoints(matrix);
    const bool has_zeros =
        std::any_of(zeros + columns.begin, zeros + columns.end, [](int32_t zero) { return zero != 0; });
    if (has_zeros)
      dot_.multiply({rows, 1, product.a, ones_.In(context.scratch), {row_sums_.In(scratch), simd.lanes}}, {});
    for (int64_t column = columns.begin; column < columns.end; column += simd.panel_columns) {
      product.columns = std::min(simd.panel_columns, columns.end - column);
      product.b = matrix + column * units_;
      output_.Prefetch(context, place, column, product);
      dot_.multiply(product, {});
      Sums sums = output_.Panel(context, place, column);
      sums.data = reinterpret_cast<const int32_t*>(product.output.data);
      sums.rows = rows;
      sums.columns = product.columns;
      sums.depth = depth_;
      sums.weight_sums = ColumnSums(matrix) + column;
      sums.weight_zero_points = zeros + column;
      if (has_zeros) sums.row_sums = reinterpret_cast<const int32_t*>(row_sums_.In(scratch));
      if (nest_.strides[kLeftZero].back() == 0) {
        sums.data_zero_point = LeftZero(context, first);
      } else {
        SubtractRowZeros(context, first, sums, reinterpret_cast<uint32_t*>(product.output.data));
      }
      output_.Store(sums);
    }
    output_.Finish(context, place, rows, columns);
  }

  Cpu cpu_;
  const IntegerRoutines& routines_;
  DotProduct dot_;
  IntegerOutput output_;
  Coding left_;
  Coding right_;
  int64_t per_unit_;
  int64_t depth_;
  int64_t units_;
  int64_t width_;  // The columns, with their padding.
  int64_t most_rows_;
  Shape matrices_;  // The right operand's shape without its last two axes.
  Strides b_strides_;
  Strides b_zero_strides_;
  LoopNest nest_;                    // Over the output's rows, with the strides of each Array.
  ScratchLayout::Part<float> ones_;  // Both a row of data and a panel one vector wide, to take sums with.
  ScratchLayout::Part<float> packed_;
  ScratchLayout::Part<const float*> table_;
  ScratchLayout::Part<float> recoded_;
  ScratchLayout::Part<float> sums_;
  ScratchLayout::Part<float> row_sums_;
};

}  // namespace

Offer OfferIntegerMatMul(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands) {
  const auto order = [&](int input) { return RowMajorOrder(operands.inputs[input].rank()); };
  const LayoutNeed output = LayoutNeed::Dense(RowMajorOrder(operands.outputs[0].rank()));
  return {{LayoutNeed::UnitStride(order(EpilogueOp::kData)),
           LayoutNeed::UnitStride(order(EpilogueOp::kWeights)),
           {},
           output,
           LayoutNeed::Dense(order(IntegerProductOp::kDataZero)),
           LayoutNeed::Dense(order(IntegerProductOp::kScale)),
           LayoutNeed::Dense(order(IntegerProductOp::kWeightsZero))},
          {output},
          {EpilogueOp::kResidual},
          [&cpu, &op](const Operands& placed, WeightCache&) {
            return std::make_unique<IntegerMatMulKernel>(cpu, op, placed);
          }};
}

}  // namespace ortlite::cpu
