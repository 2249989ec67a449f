// Convolutions and matrix products of int8: the indirect GEMM on units of four bytes, with exact sums.
#include <cstring>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/integer/filters.h"
#include "backends/cpu/integer/matmul.h"
#include "backends/cpu/integer/output.h"
#include "backends/cpu/integer/winograd.h"
#include "backends/cpu/window/window_table.h"

namespace ortlite::cpu {
namespace {

using Form = DotProduct::Form;

// One problem, or one for each phase of a ConvTranspose. Their inputs' offsets count pixels.
std::vector<ConvProblem> PartsOf(const IntegerProductOp& op, Operands operands) {
  Operand& data = operands.inputs[EpilogueOp::kData];
  if (!op.geometry) {
    ConvProblem problem{.axes = {{.outputs = data.tensor.size() / data.shape().back()}},
                        .weight_layout = IntegerFilters::LayoutOfMatrix(op, operands.inputs[EpilogueOp::kWeights])};
    problem.axes[0].MapInput(0, IndexList::Identity(problem.axes[0].outputs), 1);
    return {problem};
  }
  FusedConvOp conv;
  conv.geometry = *op.geometry;
  conv.transposed = op.transposed;
  for (const WindowAxis& axis : conv.geometry.window) conv.sources.push_back(IndexList::Identity(axis.input));
  int64_t pixels = 1;
  for (int axis = data.rank(); axis-- > 0;) {
    data.strides[axis] = pixels;
    if (axis != 1) pixels *= data.shape()[axis];
  }
  return ProblemsOf(conv, operands);
}

// Whether the data is a picture in planes, which is read as it lies.
bool TakesPlanes(const Cpu& cpu, const IntegerProductOp& op, const Operand& data) {
  return op.geometry && !op.transposed && op.geometry->groups == 1 && op.geometry->input_channels < 4 &&
         IntegerRoutinesFor(cpu.isa).fastest.form != Form::kWide &&
         IsDense(data.shape(), data.strides, RowMajorOrder(data.rank()));
}

class IntegerKernel final : public Kernel {
 public:
  IntegerKernel(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands, bool planes, WeightCache& cache)
      : cpu_(cpu),
        routines_(IntegerRoutinesFor(cpu.isa)),
        output_(cpu, op, operands),
        data_type_(operands.inputs[0].dtype()),
        scattered_(op.transposed) {
    ScratchLayout worker;
    sums_ = worker.Add<float>((kMostTiles + 1) * cpu.simd.tile_rows * cpu.simd.panel_columns);
    row_sums_ = worker.Add<float>((kMostTiles + 1) * cpu.simd.tile_rows * cpu.simd.lanes);
    for (ConvProblem& problem : PartsOf(op, operands)) {
      AddPart(op, IntegerFilters::Of(cpu.isa, op, operands.inputs[EpilogueOp::kWeights], problem.weight_layout, cache),
              problem, worker);
    }
    const IntegerFilters& filters = parts_[0].filters;
    runs_ = operands.inputs[0].tensor.size() / filters.inputs;
    plane_size_ = planes ? runs_ / operands.inputs[0].shape()[0] : 0;
    origin_ = OriginOf(filters);
    recodes_ = NeedsRecoding(filters) && !recodes_blocks_;
    ScratchLayout shared;
    fill_ = shared.Add<float>(fill_units_);
    recoded_ = shared.Add<float>(recodes_ ? CheckedMultiply(runs_, filters.units) : 0);
    info_.scratch_bytes = shared.bytes();
    info_.name = fmt::format("{} int8 {}",
                             op.transposed ? "conv_transpose"
                             : op.geometry ? "conv"
                                           : "matmul",
                             filters.depthwise ? "depthwise" : filters.dot.name);
  }

  void Run(const KernelContext& context) const override {
    PrepareFill(context);
    if (recodes_) Recode(context);
    for (const Part& part : parts_) {
      const IntegerFilters& filters = part.filters;
      const int64_t depth = filters.groups * filters.rows() * (filters.depthwise ? 2 : 1);
      const ProductTasks tasks(cpu_, 1, part.table.pixels(), depth + 16, filters.outputs, part.table.most_rows());
      tasks.Run(context.threads(), [&](const ProductTasks::Task& task, int worker) {
        RunBlock(context, part, task.rows, task.columns, context.scratch_of(worker));
      });
    }
  }

 private:
  // Of rows in a block, so that the sums of a panel stay in the first-level cache.
  static constexpr int64_t kMostTiles = 14;

  // All parts read the same form of the data.
  struct Part {
    IntegerFilters filters;
    WindowTable table;
    int64_t output_start = 0;
    IntegerRoutines::Slide slide = nullptr;
  };

  // The parts run one after the other, so each has the rest of the worker's scratch to itself.
  void AddPart(const IntegerProductOp& op, IntegerFilters filters, ConvProblem& problem, ScratchLayout worker) {
    recodes_blocks_ = NeedsRecoding(filters) && !op.transposed && !filters.depthwise && filters.groups == 1 &&
                      filters.taps == 1 && filters.inputs % 4 == 0;
    const int64_t pixel_units = recodes_blocks_ ? filters.inputs / 4 : filters.groups * filters.units;
    for (TapAxis& axis : problem.axes) axis.input_pitch *= pixel_units;
    const bool merges =
        op.geometry && !recodes_blocks_ && filters.groups == 1 && !filters.depthwise && filters.units < 8;
    const IntegerRoutines::Slide slide = filters.depthwise ? SlideFor(problem.axes.back(), filters.taps) : nullptr;
    WindowTable table(std::move(problem.axes), (filters.taps > 64 ? 4 : kMostTiles) * cpu_.simd.tile_rows,
                      merges ? pixel_units : 0, worker);
    if (recodes_blocks_) block_ = worker.Add<float>(std::min(table.most_rows(), table.pixels()) * filters.units);
    fill_units_ = std::max(fill_units_, pixel_units * filters.taps / table.taps());
    info_.worker_scratch_bytes = std::max(info_.worker_scratch_bytes, worker.bytes());
    info_.flops += 2 * table.pixels() * output_.channels() * filters.taps * (filters.depthwise ? 1 : filters.inputs);
    parts_.push_back({std::move(filters), std::move(table), problem.output_start, slide});
  }

  static int OriginOf(const IntegerFilters& filters) {
    return filters.dot.form == Form::kSigned && !filters.depthwise ? 128 : 0;
  }

  bool NeedsRecoding(const IntegerFilters& filters) const {
    return FlipOf(data_type_) != OriginOf(filters) || filters.per_unit != 4 || filters.inputs % 4 != 0;
  }

  IntegerRoutines::Slide SlideFor(const TapAxis& line, int64_t taps) const {
    const auto& slides = routines_.slide_depthwise;
    const bool listed = line.kernel < std::ssize(slides) && line.stride < std::ssize(slides[0]);
    return listed && line.dilation == 1 && taps == line.kernel * line.kernel ? slides[line.kernel][line.stride]
                                                                             : nullptr;
  }

  // It may change with each run.
  int DataZeroPoint(const KernelContext& context) const {
    return FormOf(data_type_, 1, ZeroIn(context, IntegerProductOp::kDataZero)).zero_point - origin_;
  }

  // Padding holds the zero point, and so counts for nothing.
  void PrepareFill(const KernelContext& context) const {
    const int zero = DataZeroPoint(context);
    if (recodes_blocks_) {
      std::memset(fill_.In(context.scratch), ZeroIn(context, IntegerProductOp::kDataZero), 4 * fill_units_);
    } else if (parts_[0].filters.per_unit == 2) {
      std::fill_n(reinterpret_cast<int16_t*>(fill_.In(context.scratch)), 2 * fill_units_, zero);
    } else {
      std::memset(fill_.In(context.scratch), zero, 4 * fill_units_);
    }
  }

  // Copies the data into the type that the dot product reads, with the channels of each group filling whole units.
  void Recode(const KernelContext& context) const {
    const auto* from = context.input<uint8_t>(EpilogueOp::kData);
    float* to = recoded_.In(context.scratch);
    const auto flip = static_cast<uint8_t>(FlipOf(data_type_) ^ origin_);
    const IntegerFilters& filters = parts_[0].filters;
    const int64_t inputs = filters.inputs;
    const bool whole = inputs % filters.per_unit == 0;
    context.threads().ParallelFor(runs_, whole ? inputs / 16 : inputs + 8, [&](int64_t begin, int64_t end, int) {
      for (int64_t count = 0; plane_size_ > 0 && begin < end; begin += count) {
        const int64_t within = begin % plane_size_;
        count = std::min(end - begin, plane_size_ - within);
        routines_.interleave(from + (begin - within) * inputs + within, inputs, plane_size_, to + begin, count, flip,
                             false);
      }
      const int64_t step = whole ? end - begin : 1;
      for (int64_t run = begin; run < end; run += step) {
        to[(run + 1) * filters.units - 1] = 0;
        routines_.recode(from + run * inputs, to + run * filters.units, step * inputs, flip, filters.per_unit == 2);
      }
    });
  }

  // The same for the pixels of one block, whose entries then point at the copies.
  void RecodeBlock(const IntegerFilters& filters, const float** table, int64_t rows, float* to) const {
    const auto flip = static_cast<uint8_t>(FlipOf(data_type_) ^ origin_);
    for (int64_t row = 0, end = 1; row < rows; ++end) {
      if (end < rows && table[end] == table[end - 1] + filters.inputs / 4) continue;
      routines_.recode(reinterpret_cast<const uint8_t*>(table[row]), to, (end - row) * filters.inputs, flip,
                       filters.per_unit == 2);
      for (; row < end; ++row, to += filters.units) table[row] = to;
    }
  }

  void RunBlock(const KernelContext& context, const Part& part, Range pixels, Range columns, std::byte* scratch) const {
    const Routines& simd = cpu_.simd;
    const IntegerFilters& filters = part.filters;
    const float* data = recodes_ ? recoded_.In(context.scratch) : context.input<float>(EpilogueOp::kData);
    const WindowTable::Block block = part.table.Build(data, fill_.In(context.scratch), pixels, scratch);
    if (recodes_blocks_) RecodeBlock(filters, block.table, pixels.size(), block_.In(scratch));
    const auto place = scattered_ ? IntegerOutput::Place{part.output_start, block.output_offsets}
                                  : IntegerOutput::Place{pixels.begin * output_.channels()};
    Product product{.rows = pixels.size(),
                    .a = {.table = block.table,
                          .pitch = block.pitch,
                          .taps = part.table.taps(),
                          .depth = filters.units * filters.taps / part.table.taps()},
                    .output = {sums_.In(scratch), simd.panel_columns}};
    const int64_t line = part.table.axes().back().outputs;
    for (int64_t group = 0; group < filters.groups; ++group) {
      const int64_t first = group * filters.outputs;
      product.a.offset = group * filters.units;
      if (filters.ones() != nullptr) {
        filters.dot.multiply({product.rows, 1, product.a, filters.ones(), {row_sums_.In(scratch), simd.lanes}}, {});
      }
      for (int64_t column = columns.begin; column < columns.end; column += simd.panel_columns) {
        product.columns = std::min(simd.panel_columns, columns.end - column);
        product.b = filters.Panel(group, column);
        const int64_t next = std::min(simd.panel_columns, filters.outputs - column - product.columns);
        product.upcoming = product.b + RoundUp(product.columns, simd.lanes) * filters.rows();
        product.upcoming_floats = next * filters.rows();
        for (int64_t i = 0; i < product.columns; i += kMostLanes)
          __builtin_prefetch(filters.sums() + first + column + i);
        output_.Prefetch(context, place, first + column, product);
        if (filters.depthwise) {
          product.a.offset = column / 4;
          part.slide != nullptr ? part.slide(product, pixels.begin % line, line)
                                : routines_.multiply_depthwise(product);
        } else {
          filters.dot.multiply(product, filters.ExcessOf(group, column));
        }
        StorePanel(context, filters, product, place, first + column, scratch);
      }
      output_.Finish(context, place, pixels.size(), {first + columns.begin, first + columns.end});
    }
  }

  void StorePanel(const KernelContext& context, const IntegerFilters& filters, const Product& product,
                  IntegerOutput::Place place, int64_t channel, std::byte* scratch) const {
    Sums sums = output_.Panel(context, place, channel);
    sums.data = reinterpret_cast<const int32_t*>(product.output.data);
    sums.rows = product.rows;
    sums.columns = product.columns;
    sums.depth = filters.taps * filters.inputs;
    sums.data_zero_point = DataZeroPoint(context);
    sums.weight_sums = filters.sums() + channel;
    if (filters.ones() != nullptr) {
      sums.row_sums = reinterpret_cast<const int32_t*>(row_sums_.In(scratch));
      sums.weight_zero_points = &filters.zero_points[channel];
    }
    output_.Store(sums);
  }

  Cpu cpu_;
  const IntegerRoutines& routines_;
  IntegerOutput output_;
  DType data_type_;
  bool scattered_;  // Whether the pixels of a part lie apart in the output.
  std::vector<Part> parts_;
  int64_t runs_ = 0;        // Runs of input channels in the data: one for each pixel and group.
  int64_t plane_size_ = 0;  // Pixels in one plane of a row-major picture; 0 if the channels come last.
  int origin_ = 0;          // 128 if the dot product reads signed data, and else 0: it is taken off the data as uint8.
  bool recodes_ = false;    // Whether all data is recoded ahead.
  bool recodes_blocks_ = false;  // Or else block by block, in the cache: a layer of one tap reads each pixel once.
  int64_t fill_units_ = 0;
  ScratchLayout::Part<float> fill_;
  ScratchLayout::Part<float> recoded_;
  ScratchLayout::Part<float> block_;
  ScratchLayout::Part<float> sums_;
  ScratchLayout::Part<float> row_sums_;
};

}  // namespace

std::optional<Offer> ConsiderIntegerProduct(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* product = As<IntegerProductOp>(op);
  if (product == nullptr) return std::nullopt;
  if (product->fed_weights) return OfferIntegerMatMul(cpu, *product, operands);
  if (const std::optional<ConvGeometry>& geometry = product->geometry) {
    if (!TablesFit(geometry->window) || (product->transposed && HasTooManyPhases(geometry->window)))
      return std::nullopt;
  }
  if (const Operand& weights = operands.inputs[EpilogueOp::kWeights]; weights.weight != nullptr) {
    if (IntegerPanels::Of(weights) == nullptr || product->column_axis != 1) return std::nullopt;
  }
  const auto dense = [&](const Operand& operand) {
    return LayoutNeed::Dense(product->geometry ? ChannelsLastOrder(operand.rank()) : RowMajorOrder(operand.rank()));
  };
  const auto row_major = [&](int input) { return LayoutNeed::Dense(RowMajorOrder(operands.inputs[input].rank())); };
  const bool planes = TakesPlanes(cpu, *product, operands.inputs[EpilogueOp::kData]);
  const LayoutNeed output = dense(operands.outputs[0]);
  return Offer{{planes ? row_major(EpilogueOp::kData) : dense(operands.inputs[EpilogueOp::kData]),
                {},
                {},
                output,
                row_major(IntegerProductOp::kDataZero),
                row_major(IntegerProductOp::kScale)},
               {output},
               {EpilogueOp::kResidual},
               [&cpu, product, planes](const Operands& placed, WeightCache& cache) -> std::unique_ptr<Kernel> {
                 if (auto kernel = MakeIntegerWinograd(cpu, *product, placed, cache)) return kernel;
                 return std::make_unique<IntegerKernel>(cpu, *product, placed, planes, cache);
               }};
}

}  // namespace ortlite::cpu
