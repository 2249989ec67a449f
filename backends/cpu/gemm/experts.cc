// One layer of a mixture of experts. The rows are sorted by expert, so that each chosen expert's weights are read once
// for a whole batch of rows, and the others' never.
#include "backends/cpu/gemm/experts.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "backends/cpu/nbits/multiplier.h"
#include "backends/cpu/simd/gemm_dots.h"
#include "ops/contrib/expert_product.h"

namespace ortlite::cpu {
namespace {

using Coding = ExpertFormat::Coding;
using enum ExpertProductOp::Input;

constexpr int64_t kTaskColumns = 128;

ExpertMatrices MatricesOf(const ExpertProductOp& op, const Operands& operands) {
  return {op.format(), operands.Tensors(), operands.inputs[kData].shape()[2]};
}

NBitsOperands NBitsOf(const Operands& operands) {
  return {operands.inputs[kWeights], operands.inputs[kScales], operands.inputs[kZeroPoints]};
}

// Sorts the rows, and shares out the work.
class ExpertKernel : public Kernel {
 public:
  void Run(const KernelContext& context) const override {
    const Batch* batches = batches_.In(context.scratch);
    const int64_t count = SortRows(context);
    const int64_t parts = CeilDiv(matrices_.columns(), kTaskColumns);
    const int64_t cycles = kTaskColumns * matrices_.depth() / 16 * (1 + rows_ / count / 2);
    context.threads().ParallelFor(count * parts, cycles, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin / parts; index * parts < end; ++index) {
        const Batch& batch = batches[index];
        const Range columns{std::max<int64_t>(begin - index * parts, 0) * kTaskColumns,
                            std::min((end - index * parts) * kTaskColumns, matrices_.columns())};
        const auto* bias = context.input<float>(kBias);
        const DotsProduct product{
            .rows = batch.rows.size(),
            .columns = columns.size(),
            .depth = matrices_.depth(),
            .data = {context.input<float>(kData), 0, data_offsets_.In(context.scratch) + batch.rows.begin},
            .bias = bias == nullptr ? nullptr : bias + batch.expert * matrices_.columns() + columns.begin,
            .output = {context.output<float>() + columns.begin, 0,
                       output_offsets_.In(context.scratch) + batch.rows.begin}};
        Multiply(context, product, batch.expert, columns.begin, context.scratch_of(worker));
      }
    });
  }

 protected:
  ExpertKernel(const ExpertProductOp& op, const Operands& operands)
      : matrices_(MatricesOf(op, operands)),
        rows_(operands.inputs[kExperts].tensor.size()),
        rows_of_a_datum_(operands.inputs[kExperts].shape()[1] / operands.inputs[kData].shape()[1]) {
    ScratchLayout shared;
    places_ = shared.Add<int64_t>(matrices_.experts());
    data_offsets_ = shared.Add<int64_t>(rows_);
    output_offsets_ = shared.Add<int64_t>(rows_);
    batches_ = shared.Add<Batch>(rows_);
    info_.scratch_bytes = shared.bytes();
    info_.flops = 2 * operands.outputs[0].tensor.size() * matrices_.depth();
  }

  const ExpertMatrices& matrices() const { return matrices_; }

  // Of one batch.
  virtual int64_t MostRows() const = 0;

  // `product` lacks only its weights, which are the expert's from `column` on.
  virtual void Multiply(const KernelContext& context, DotsProduct product, int64_t expert, int64_t column,
                        std::byte* scratch) const = 0;

 private:
  // Some of the sorted rows.
  struct Batch {
    int64_t expert = 0;
    Range rows;
  };

  // A counting sort. Returns the number of batches.
  int64_t SortRows(const KernelContext& context) const {
    const auto* experts = context.input<int32_t>(kExperts);
    int64_t* places = places_.In(context.scratch);
    std::fill_n(places, matrices_.experts(), 0);
    for (int64_t row = 0; row < rows_; ++row) ++places[experts[row]];
    int64_t batches = 0;
    for (int64_t expert = 0, first = 0; expert < matrices_.experts(); ++expert) {
      const int64_t count = std::exchange(places[expert], first);
      const int64_t parts = CeilDiv(count, MostRows());
      for (int64_t part = 0; part < parts; ++part) {
        const Range rows = PartOf(count, parts, part);
        batches_.In(context.scratch)[batches++] = {expert, {first + rows.begin, first + rows.end}};
      }
      first += count;
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t place = places[experts[row]]++;
      data_offsets_.In(context.scratch)[place] = row / rows_of_a_datum_ * matrices_.depth();
      output_offsets_.In(context.scratch)[place] = row * matrices_.columns();
    }
    return batches;
  }

  ExpertMatrices matrices_;
  int64_t rows_;             // One for each token and choice.
  int64_t rows_of_a_datum_;  // So many in turn share a row of the data.
  ScratchLayout::Part<int64_t> places_;
  ScratchLayout::Part<int64_t> data_offsets_;
  ScratchLayout::Part<int64_t> output_offsets_;
  ScratchLayout::Part<Batch> batches_;
};

// Reads the weights as they lie. Floats are widened in registers; codes become floats in the cache, a tile at a time.
class DotsKernel final : public ExpertKernel {
 public:
  DotsKernel(const Cpu& cpu, const ExpertProductOp& op, const Operands& operands)
      : ExpertKernel(op, operands),
        decodes_(op.format().coding != Coding::kFloats),
        multiply_(MultiplyByDotsFor(cpu.isa, decodes_ ? DType::kFloat32 : operands.inputs[kWeights].dtype())),
        most_rows_(
            std::clamp<int64_t>(cpu.caches.level2 / 2 / ByteCount(DType::kFloat32, matrices().depth()), 24, 240)) {
    for (int input = 0; input < kInputs; ++input) {
      if (input >= kWeights && operands.inputs[input].present())
        types_.at(input) = TypeOf(operands.inputs[input].tensor);
    }
    info_.name = fmt::format("experts {} {}", Name(types_[kWeights].dtype), decodes_ ? "decoded" : "dots");
    if (decodes_)
      info_.worker_scratch_bytes = ByteCount(DType::kFloat32, DotsProduct::kTileColumns * matrices().depth());
  }

 private:
  int64_t MostRows() const override { return most_rows_; }

  void Multiply(const KernelContext& context, DotsProduct product, int64_t expert, int64_t column,
                std::byte* scratch) const override {
    if (decodes_) return Decode(context, product, expert, column, reinterpret_cast<float*>(scratch));
    const int64_t first = (expert * matrices().columns() + column) * product.depth;
    product.weights = context.input<std::byte>(kWeights) + ByteCount(types_[kWeights].dtype, first);
    multiply_(product);
  }

  void Decode(const KernelContext& context, const DotsProduct& whole, int64_t expert, int64_t column,
              float* floats) const {
    std::array<Tensor, kInputs> tensors;
    std::vector<const Tensor*> present(kInputs, nullptr);
    for (int input = 0; input < kInputs; ++input) {
      const TensorType& type = types_.at(input);
      if (type.dtype == DType::kUndefined) continue;
      present[input] = &(tensors.at(input) = Tensor::Borrow(type.dtype, type.shape, context.inputs[input]));
    }
    const Inputs inputs(std::move(present));
    DotsProduct tile = whole;
    tile.weights = floats;
    for (int64_t first = 0; first < whole.columns; first += tile.columns) {
      tile.columns = std::min(DotsProduct::kTileColumns, whole.columns - first);
      for (int64_t index = 0; index < tile.columns; ++index) {
        matrices().ReadColumn(inputs, expert, column + first + index,
                              std::span(floats + index * tile.depth, tile.depth));
      }
      tile.bias = whole.bias == nullptr ? nullptr : whole.bias + first;
      tile.output = whole.output.From(first);
      multiply_(tile);
    }
  }

  bool decodes_;
  MultiplyByDots* multiply_;
  int64_t most_rows_;
  std::array<TensorType, kInputs> types_{};  // Of the weights' tensors.
};

// All experts' columns are the panels of one MatMulNBits.
class NBitsKernel final : public ExpertKernel {
 public:
  NBitsKernel(const Cpu& cpu, const ExpertProductOp& op, const Operands& operands, const NBitsFormat& format,
              WeightCache& cache)
      : ExpertKernel(op, operands),
        simd_(cpu.simd),
        panels_(NBitsOf(operands).Panels(format, cache)),
        multiplier_(cpu, panels_->layout(), NBitsMultiplier::DotsFor(cpu, panels_->layout(), op.format().allows_int8),
                    operands.inputs[kData].shape()[0]),
        most_rows_(std::min(multiplier_.most_rows(), operands.inputs[kData].shape()[0])) {
    ScratchLayout worker(RoundUp(multiplier_.worker_scratch_bytes(), kAlignment));
    gathered_ = worker.Add<float>(CheckedMultiply(most_rows_, format.depth));
    prepared_ = worker.Add<std::byte>(multiplier_.prepared_bytes());
    results_ = worker.Add<float>(most_rows_ * kTaskColumns);
    info_.name = fmt::format("experts uint{} nbits {}", format.bits, multiplier_.variant());
    info_.worker_scratch_bytes = worker.bytes();
  }

 private:
  int64_t MostRows() const override { return most_rows_; }

  void Multiply(const KernelContext& /*context*/, DotsProduct product, int64_t expert, int64_t column,
                std::byte* scratch) const override {
    const Rows gathered{gathered_.In(scratch), product.depth};
    for (int64_t row = 0; row < product.rows; ++row)
      std::copy_n(product.data.Row(row), product.depth, gathered.Row(row));
    const NBitsMultiplier::Pass pass{{gathered.data, gathered.pitch}, product.rows, prepared_.In(scratch)};
    multiplier_.Prepare(pass, {0, product.rows});
    const Rows results{results_.In(scratch), kTaskColumns};
    for (int64_t first = 0; first < product.columns; first += kTaskColumns) {
      const int64_t count = std::min(kTaskColumns, product.columns - first);
      multiplier_.Multiply(pass, PanelsFrom(expert * matrices().columns() + column + first, count), {0, count},
                           {.output = results}, scratch);
      // The columns are whole vectors, so the bias needs no padding.
      simd_.affine_rows({results.data, results.pitch}, {}, product.output.From(first), product.rows, count,
                        {.epilogue = RegisterEpilogue{.bias = product.bias}.From(first)});
    }
  }

  // A view, which owns nothing.
  NBitsPanels PanelsFrom(int64_t column, int64_t count) const {
    NBitsFormat format = panels_->format();
    format.columns = count;
    auto* first = const_cast<std::byte*>(panels_->panel(column / NBitsLayout::kColumns));
    return {format, panels_->layout(), {}, std::shared_ptr<void>(std::shared_ptr<void>(), first)};
  }

  const Routines& simd_;
  std::shared_ptr<const NBitsPanels> panels_;
  NBitsMultiplier multiplier_;
  int64_t most_rows_;  // A token chooses an expert at most once.
  ScratchLayout::Part<float> gathered_;
  ScratchLayout::Part<std::byte> prepared_;
  ScratchLayout::Part<float> results_;
};

}  // namespace

std::optional<Offer> ConsiderExpertProduct(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* product = As<ExpertProductOp>(op);
  if (product == nullptr || operands.inputs[kWeights].dtype() == DType::kFloat64) return std::nullopt;
  Offer offer{.outputs = {LayoutNeed::Dense(RowMajorOrder(3))}};
  for (const Operand& input : operands.inputs) offer.inputs.push_back(LayoutNeed::Dense(RowMajorOrder(input.rank())));
  const ExpertMatrices matrices = MatricesOf(*product, operands);
  const std::optional<NBitsFormat> format = matrices.AsNBits();
  if (format && matrices.columns() % NBitsLayout::kColumns == 0 && NBitsOf(operands).Layout(*format)) {
    offer.inputs.resize(kWeights);
    offer.prepare = [&cpu, product, nbits = *format](const Operands& placed, WeightCache& cache) {
      return std::make_unique<NBitsKernel>(cpu, *product, placed, nbits, cache);
    };
  } else {
    offer.prepare = [&cpu, product](const Operands& placed, WeightCache&) {
      return std::make_unique<DotsKernel>(cpu, *product, placed);
    };
  }
  return offer;
}

}  // namespace ortlite::cpu
