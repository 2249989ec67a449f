#include "backends/cpu/conv/direct.h"

#include <utility>

#include "backends/cpu/conv/sliding.h"
#include "backends/cpu/conv/small_groups.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd/conv_f32_shallow.h"
#include "core/system/scratch.h"

namespace ortlite::cpu {
namespace {

struct StyleKey {
  int style;

  bool operator==(const StyleKey&) const = default;
};

// A kernel of one tap on evenly spaced pixels is a plain matrix product.
std::optional<LoopNest> EvenNest(const TapAxes& axes) {
  Shape sizes;
  std::vector<Strides> strides(3);
  for (const TapAxis& axis : axes) {
    const IndexList& inputs = axis.inputs;
    if (axis.kernel > 1 || inputs[0] != 0 || inputs.even_begin() > 0 || inputs.even_end() < axis.extent())
      return std::nullopt;
    const int64_t pitch = axis.outputs > 1 ? axis.Offset(axis.stride) : 0;
    sizes.push_back(axis.outputs);
    strides[0].push_back(pitch);
    strides[1].push_back(axis.output_pitch);
    strides[2].push_back(axis.residual_pitch);
  }
  LoopNest nest = Coalesce(sizes, RowMajorOrder(static_cast<int>(sizes.size())), strides);
  return nest.sizes.size() == 1 ? std::optional(std::move(nest)) : std::nullopt;
}

void MultiplyPanelsAt(const Cpu& cpu, const Product& product, const int64_t* offsets, Range columns) {
  Product panel = product;
  for (int64_t column = columns.begin; column < columns.end; column += cpu.simd.panel_columns) {
    panel.columns = std::min(cpu.simd.panel_columns, columns.end - column);
    panel.b = product.b + column * product.a.depth;
    panel.output = product.output.From(column);
    panel.addend = product.addend.From(column);
    panel.epilogue = product.epilogue.From(column);
    MultiplyShallowFor(cpu.isa)(panel, offsets);
  }
}

}  // namespace

DirectConv::DirectConv(const Cpu& cpu, ConvProblem problem, Style style,
                       FunctionRef<ConvPanels(const DirectConv&)> weights, ScratchLayout& worker,
                       std::optional<int64_t> most_rows)
    : cpu_(cpu),
      problem_(std::move(problem)),
      style_(style),
      weights_(weights(*this)),
      merged_channels_(MergedChannels()),
      padded_(style == Style::kShallow ? std::optional<PaddedInput>(problem_) : std::nullopt),
      table_(padded_ ? padded_->origins() : problem_.axes, most_rows.value_or(MostRows()), merged_channels_, worker),
      depth_(padded_ ? std::ssize(padded_->offsets())
                     : problem_.inputs * (merged_channels_ > 0 ? problem_.axes.back().kernel : 1)),
      fill_(ScratchVector<float>(problem_.groups * depth_, problem_.fill)) {
  if (style_ == Style::kPanels) even_ = EvenNest(problem_.axes);
  if (problem_.has_prologue)
    prologue_results_ = worker.Add<float>(table_.taps() * table_.most_rows() * std::ssize(fill_));
}

DirectConv::DirectConv(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache, ScratchLayout& shared,
                       ScratchLayout& worker, std::optional<int64_t> most_rows)
    : DirectConv(
          cpu, problem, ChooseStyle(cpu, problem), [&](const DirectConv& conv) { return conv.ConstantWeights(cache); },
          worker, most_rows) {
  if (even_) {
    const int64_t floats = StagingFloats(cpu, table_.most_rows(), even_->strides[0][0], problem_.outputs);
    if (floats > 0) staging_ = worker.Add<float>(floats);
  }
  if (padded_) padded_copy_ = shared.Add<float>(padded_->floats());
  if (weights_.data == nullptr) fed_weights_ = shared.Add<float>(AllFloats());
}

DirectConv::DirectConv(const Cpu& cpu, ConvProblem problem, ConvPanels panels,
                       std::shared_ptr<const Bfloat16Product> rounding, ScratchLayout& worker)
    : DirectConv(
          cpu, std::move(problem), Style::kPanels, [&](const DirectConv&) { return std::move(panels); }, worker,
          std::nullopt) {
  rounding_ = std::move(rounding);
  if (rounding_ != nullptr) staging_ = worker.Add<float>(rounding_->ScratchFloats(table_.most_rows()));
}

bool DirectConv::IsMatrixProduct(const ConvProblem& problem) {
  return problem.groups == 1 && EvenNest(problem.axes).has_value();
}

// Its weights must stay in the cache, and the copy must be small beside the output.
bool DirectConv::IsShallow(const Cpu& cpu, const ConvProblem& problem) {
  constexpr int64_t kMostInputs = 7;  // Fewer than any WinogradConv has, whose Redo makes no copy.
  return problem.inputs <= kMostInputs && problem.groups == 1 && problem.Taps() > 1 && !problem.transposed &&
         !problem.has_prologue && !problem.IsNarrow(cpu.simd) &&
         ByteCount(DType::kFloat32, problem.PanelFloats(cpu.simd)) <= cpu.caches.level2 / 4 &&
         PaddedInput::Fits(problem, problem.Pixels() * (problem.outputs + kMostLanes));
}

DirectConv::Style DirectConv::ChooseStyle(const Cpu& cpu, const ConvProblem& problem) {
  const Routines& simd = cpu.simd;
  if (IsShallow(cpu, problem)) return Style::kShallow;
  if (problem.IsDepthwise()) return Style::kDepthwise;
  if (HasSmallGroups(simd, problem)) return Style::kSmallGroups;
  return problem.IsNarrow(simd) ? Style::kNarrow : Style::kPanels;
}

// With few channels, loading a tap's address would take as long as its products, so the taps along a line are read as
// one run (see WindowTable). Returns the channels of a pixel if they are, and else 0.
int64_t DirectConv::MergedChannels() const {
  const TapAxis& last = problem_.axes.back();
  const bool merges = style_ == Style::kPanels && problem_.groups == 1 && problem_.inputs < 16 && last.kernel > 1 &&
                      !problem_.has_prologue && weights_.tap_rows.empty();
  return merges ? problem_.inputs : 0;
}

int64_t DirectConv::MostRows() const {
  constexpr int64_t kMostTableEntries = 2048;
  const int64_t unit = 4 * cpu_.simd.tile_rows;
  if (style_ == Style::kShallow) return 8 * unit;
  const int64_t taps = problem_.Taps();
  const int64_t rows = ProductTasks::MostRows(cpu_, taps * problem_.inputs, problem_.outputs);
  return std::min(rows, std::max(RoundUp(kMostTableEntries / taps, unit), unit));
}

std::string DirectConv::name() const {
  if (style_ == Style::kDepthwise) return "depthwise";
  if (style_ == Style::kSmallGroups) return "small_groups";
  if (style_ == Style::kShallow) return "shallow";
  return style_ == Style::kNarrow ? "narrow" : "direct";
}

int64_t DirectConv::GroupFloats() const {
  if (ReadsPanels()) return problem_.PanelFloats(cpu_.simd);
  return PackedFloats(cpu_.simd, problem_.Taps() * problem_.outputs, problem_.inputs);
}

int64_t DirectConv::AllFloats() const {
  if (style_ == Style::kDepthwise) return PackedFloats(cpu_.simd, problem_.Taps(), problem_.groups);
  if (style_ == Style::kSmallGroups) return SmallGroupsFloats(cpu_.simd, problem_);
  return problem_.groups * GroupFloats();
}

ConvPanels DirectConv::ConstantWeights(WeightCache& cache) const {
  if (!problem_.weights.is_constant()) return {};
  if (ReadsPanels()) return problem_.ConstantPanels(cpu_.simd, cache);
  const FormKey format =
      style_ == Style::kDepthwise ? FormKey(DepthwiseKey()) : FormKey(StyleKey{static_cast<int>(style_)});
  const std::shared_ptr<void> packed =
      problem_.Packed(cache, format, AllFloats(), [&](const float* from, float* to) { Pack(from, to); });
  return {static_cast<const float*>(packed.get()), packed};
}

void DirectConv::Pack(const float* weights, float* packed) const {
  if (style_ == Style::kDepthwise) return PackDepthwise(cpu_.simd, problem_, weights, packed);
  if (style_ == Style::kSmallGroups) return PackSmallGroups(cpu_.simd, problem_, weights, packed);
  if (ReadsPanels()) return problem_.PackPanels(cpu_.simd, weights, packed);
  const WeightLayout& layout = problem_.weight_layout;
  for (int64_t group = 0; group < problem_.groups; ++group, weights += layout.group_stride) {
    for (const int64_t tap : layout.tap_offsets) {
      for (int64_t first = 0; first < problem_.inputs; first += cpu_.simd.lanes) {
        for (int64_t column = 0; column < problem_.outputs; ++column) {
          packed = PackInputs(cpu_.simd, problem_, weights + tap + column * layout.output_stride, first, packed);
        }
      }
    }
  }
}

void DirectConv::Run(const ConvRun& run) const {
  const float* packed = weights_.data;
  if (packed == nullptr) {
    Pack(run.context.input<float>(EpilogueOp::kWeights), fed_weights_.In(run.context.scratch));
    packed = fed_weights_.In(run.context.scratch);
  }
  if (padded_) padded_->Copy(run.context.threads(), run.input(), padded_copy_.In(run.context.scratch));
  if (run.summary != nullptr) return RunAndSummarize(run, packed);
  // A task computes its columns in every group, so its cost is that of one product as deep as all groups together.
  const int64_t depth =
      table_.taps() * depth_ * (TakesGroupsTogether() ? CeilDiv(problem_.groups, 4) : problem_.groups);
  const ProductTasks tasks(cpu_, 1, table_.pixels(), depth, problem_.outputs, table_.most_rows());
  tasks.Run(run.context.threads(), [&](const ProductTasks::Task& task, int worker) {
    RunBlock(run, packed, task.rows, task.columns, worker);
  });
}

void DirectConv::RunAndSummarize(const ConvRun& run, const float* packed) const {
  const int64_t images = problem_.axes[0].outputs;
  const int64_t image_pixels = table_.pixels() / images;
  const TapAxis& line = problem_.axes.back();
  run.ForEachSummaryPart(
      images, image_pixels, cpu_.simd.tile_rows, [&](int64_t image, Range share, double* part, int worker) {
        const int64_t blocks = CeilDiv(share.size(), table_.most_rows());
        const int64_t first = image * image_pixels + share.begin;
        for (int64_t index = 0; index < blocks; ++index) {
          const Range block = PartOf(share.size(), blocks, index, cpu_.simd.tile_rows);
          const Rows output =
              RunBlock(run, packed, {first + block.begin, first + block.end}, {0, problem_.outputs}, worker);
          for (int64_t row = 0, count = 0; row < block.size(); row += count) {
            count = std::min(block.size() - row, line.outputs - (first + block.begin + row) % line.outputs);
            run.summary->Add(output.Row(row), line.output_pitch, count, part, run.context.scratch_of(worker));
          }
        }
      });
}

void DirectConv::Redo(const ConvRun& run, Range pixels, int worker) const {
  RunBlock(run, weights_.data, pixels, {0, problem_.outputs}, worker);
}

// The product for these pixels and the first group, with everything set but b.
Product DirectConv::Address(const ConvRun& run, Range pixels, std::byte* scratch) const {
  float* output = run.context.output<float>() + problem_.output_start;
  const auto* residual = run.context.input<float>(EpilogueOp::kResidual);
  if (residual != nullptr) residual += problem_.residual_start;
  Product product{.rows = pixels.size(), .columns = problem_.outputs, .epilogue = run.epilogue, .fetch_output = true};
  if (even_) {
    const auto pitch = [&](int array) { return even_->strides[array][0]; };
    product.a = {.data = run.input() + pixels.begin * pitch(0), .pitch = pitch(0), .depth = depth_};
    if (!problem_.has_prologue) product.ahead = NextRows(pixels.size(), pitch(0), depth_);
    product.output = {output + pixels.begin * pitch(1), pitch(1)};
    product.addend = {residual == nullptr ? nullptr : residual + pixels.begin * pitch(2), pitch(2)};
  } else {
    const float* input = padded_ ? padded_copy_.In(run.context.scratch) : run.input();
    const WindowTable::Block block = table_.Build(input, fill_.data(), pixels, scratch);
    product.a = {.table = block.table, .pitch = block.pitch, .taps = table_.taps(), .depth = depth_};
    product.output = {output, 0, block.output_offsets};
    product.addend = {residual, 0, block.residual_offsets};
  }
  if (problem_.has_prologue) ApplyPrologue(run, pixels, product.a, scratch);
  return product;
}

void DirectConv::ApplyPrologue(const ConvRun& run, Range pixels, Gathered& a, std::byte* scratch) const {
  const int64_t channels = std::ssize(fill_);
  const int64_t image_pixels = table_.pixels() / problem_.axes[0].outputs;
  float* results = prologue_results_.In(scratch);
  for (int64_t row = 0; row < pixels.size();) {
    const int64_t image = (pixels.begin + row) / image_pixels;
    const int64_t end = std::min(pixels.size(), (image + 1) * image_pixels - pixels.begin);
    const Affine affine = run.PrologueOf(image);
    if (a.table == nullptr) {
      cpu_.simd.affine_rows({a.data + row * a.pitch, a.pitch}, {}, {results + row * channels, channels}, end - row,
                            channels, affine);
      row = end;
    }
    for (; row < end; ++row) {
      for (int64_t tap = 0; tap < a.taps; ++tap) {
        // The table lies in this worker's scratch, so its entries can be pointed at the prologue's results.
        const float*& entry = const_cast<const float**>(a.table)[tap * a.pitch + row];
        if (entry == fill_.data()) continue;
        float* result = results + (tap * pixels.size() + row) * channels;
        cpu_.simd.affine_rows({entry}, {}, {result}, 1, channels, affine);
        entry = result;
      }
    }
  }
  if (a.table == nullptr) a = {.data = results, .pitch = channels, .depth = depth_};
}

Rows DirectConv::RunBlock(const ConvRun& run, const float* packed, Range pixels, Range columns, int worker) const {
  Product product = Address(run, pixels, run.context.scratch_of(worker));
  product.b = packed;
  const Rows output = product.output;
  if (TakesGroupsTogether()) {
    product.columns = problem_.groups * problem_.outputs;
    if (style_ == Style::kDepthwise) {
      cpu_.simd.multiply_depthwise(product);
    } else {
      MultiplySmallGroups(cpu_.simd, problem_, product);
    }
    run.prepared_epilogue.SecondPass(output, product.rows, product.columns);
    return output;
  }
  for (int64_t group = 0; group < problem_.groups; ++group) {
    if (group > 0) {
      product.a.offset += problem_.inputs;
      product.b += GroupFloats();
      product.output = product.output.From(problem_.outputs);
      product.addend = product.addend.From(problem_.outputs);
      product.epilogue = product.epilogue.From(problem_.outputs);
    }
    float* staging = staging_ ? staging_->In(run.context.scratch_of(worker)) : nullptr;
    if (style_ == Style::kNarrow) {
      cpu_.simd.multiply_narrow(product);
    } else if (padded_) {
      MultiplyPanelsAt(cpu_, product, padded_->offsets().data(), columns);
    } else if (rounding_ != nullptr) {
      rounding_->Multiply(product, columns, staging);
    } else {
      Multiply(cpu_, product, columns, staging,
               {weights_.rows, weights_.tap_rows.empty() ? nullptr : weights_.tap_rows.data()});
    }
    run.prepared_epilogue.SecondPass(product.output.From(columns.begin), product.rows, columns.size());
  }
  return output;
}

}  // namespace ortlite::cpu
