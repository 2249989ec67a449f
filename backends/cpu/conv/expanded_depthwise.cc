// A pointwise convolution and the depthwise one after it, line by line: each thread keeps only the expanded lines that
// its current output lines read, and of a wide layer only a slice of the channels.
#include <utility>

#include "backends/cpu/bfloat16/conv.h"
#include "backends/cpu/conv/sliding.h"
#include "backends/cpu/gemm/gemm.h"
#include "core/system/allocator.h"

namespace ortlite::cpu {
namespace {

Operands ExpansionOperands(const Operands& operands) {
  const Operand& data = operands.inputs[EpilogueOp::kData];
  return {{data, operands.inputs[ExpandedDepthwiseOp::kExpansionWeights], {}, {}}, {data}};
}

// The depthwise layer's geometry. Its offsets find lines in the data before the expansion, but along a line they count
// pixels, so that they serve the expanded line too.
ConvProblem DepthwiseProblem(const ExpandedDepthwiseOp& op, Operands operands) {
  operands.inputs[EpilogueOp::kData].strides.back() = 1;
  return ProblemsOf(op.depthwise, operands)[0];
}

TapAxes WholeLines(TapAxes axes) {
  axes.back() = {.inputs = IndexList::Identity(1)};
  return axes;
}

// The input lines of one turn.
int64_t HeldLines(const Cpu& cpu, const ConvProblem& problem) {
  int64_t lines = 1;
  for (const TapAxis& axis : WholeLines(LineTurns(cpu, problem).Covering(problem.axes))) lines *= axis.kernel;
  return lines;
}

// The most channels, in whole panels, whose held lines and weights fit the cache.
int64_t WidestSlice(const Cpu& cpu, const ConvProblem& problem, const Operand& data) {
  const int64_t channel_bytes =
      ByteCount(DType::kFloat32, HeldLines(cpu, problem) * data.shape().back() + data.shape()[1]);
  const int64_t channels = cpu.caches.level2 * 3 / 4 / channel_bytes;
  return channels >= problem.groups ? RoundUp(problem.groups, cpu.simd.panel_columns)
                                    : channels / cpu.simd.panel_columns * cpu.simd.panel_columns;
}

class ExpandedDepthwiseKernel final : public Kernel {
 public:
  ExpandedDepthwiseKernel(const Cpu& cpu, const ExpandedDepthwiseOp& op, const Operands& operands,
                          const ConvProblem& problem, WeightCache& cache)
      : cpu_(cpu),
        depth_(op.expansion.geometry.input_channels),
        channels_(problem.groups),
        widest_slice_(WidestSlice(cpu, problem, operands.inputs[0])),
        pixels_(operands.inputs[0].shape().back()),
        pixel_pitch_(operands.inputs[0].strides.back()),
        held_lines_(HeldLines(cpu, problem)),
        fill_(problem.groups, problem.fill),
        expansion_(cpu.simd, op.expansion.epilogue, problem.groups),
        epilogue_(cpu.simd, op.depthwise.epilogue, problem.groups),
        turns_(cpu, problem),
        lines_(WholeLines(turns_.Covering(problem.axes)), 1, 0, worker_) {
    for (const ConvProblem& part : SlidingConv::Undilated(cpu, problem)) {
      const TapAxis& line = part.axes.back();
      Phase& phase = phases_.emplace_back(Phase{{cpu, part, cache, worker_}, line.outputs});
      RequireRoom(phase.depthwise.InputsFor(line.outputs), sizeof(int64_t));
      for (int64_t at = 0; at < phase.depthwise.InputsFor(line.outputs); ++at) phase.columns.push_back(line.Offset(at));
    }
    const ConvProblem expansion = ProblemsOf(op.expansion, ExpansionOperands(operands))[0];
    bfloat16_ = Bfloat16Product::For(cpu, op.expansion, depth_, channels_);
    weights_ = bfloat16_ != nullptr ? PairPanelsOf(cpu, expansion, cache) : expansion.ConstantPanels(cpu.simd, cache);
    if (bfloat16_ != nullptr) rounded_ = worker_.Add<float>(bfloat16_->ScratchFloats(pixels_));
    progress_ = worker_.Add<Progress>(1);
    held_ = worker_.Add<const float*>(held_lines_);
    table_ = worker_.Add<const float*>(lines_.taps() * std::ssize(phases_[0].columns));
    expanded_ = worker_.Add<float>(held_lines_ * pixels_ * std::min(widest_slice_, channels_));
    info_ = {fmt::format("conv {} depthwise +pointwise", bfloat16_ != nullptr ? "bfloat16" : "float32"), 0,
             worker_.bytes(), 2 * channels_ * (expansion.Pixels() * depth_ + problem.Pixels() * problem.Taps())};
  }

  // A thread must expand the lines around its own too. So where each would get few, they share out channels as well.
  void Run(const KernelContext& context) const override {
    const int64_t least_lines = turns_.slide() != nullptr ? 8 : 7;  // Pairs are shared out less evenly.
    const ConvRun run{context, epilogue_, epilogue_.InRegisters()};
    const int threads = context.threads().count();
    for (int worker = 0; worker < threads; ++worker) *progress_.In(context.scratch_of(worker)) = {};
    const int64_t lines = lines_.pixels();
    const int64_t panel = cpu_.simd.panel_columns;
    const int64_t slices = std::clamp<int64_t>(CeilDiv(threads, std::max<int64_t>(lines / least_lines, 1)),
                                               CeilDiv(channels_, widest_slice_), CeilDiv(channels_, panel));
    const int64_t turns = turns_.count();
    context.threads().ParallelFor(slices * turns, lines * pixels_ * depth_ * channels_ / turns / slices / 16,
                                  [&](int64_t begin, int64_t end, int worker) {
                                    for (int64_t index = begin; index < end; ++index) {
                                      RunTurn(run, turns_.At(index % turns),
                                              PartOf(channels_, slices, index / turns, panel),
                                              context.scratch_of(worker));
                                    }
                                  });
  }

 private:
  // The outputs of a line that lie one dilation apart.
  struct Phase {
    SlidingConv depthwise;
    int64_t outputs;
    std::vector<int64_t> columns;  // The pixels that they read.
  };

  // Of one thread.
  struct Progress {
    int64_t first_channel = -1;  // Of the lines that it holds.
    int64_t oldest = 0;          // Among those.
  };

  void RunTurn(const ConvRun& run, LineTurns::Turn turn, Range channels, std::byte* scratch) const {
    if (turn.lines == 0) return;
    if (std::exchange(progress_.In(scratch)->first_channel, channels.begin) != channels.begin)
      std::fill_n(held_.In(scratch), held_lines_, nullptr);
    const WindowTable::Block sources = lines_.Build(run.input(), nullptr, {turn.line, turn.line + 1}, scratch);
    for (const Phase& phase : phases_) {
      const float** entry = table_.In(scratch);
      for (int64_t tap = 0; tap < lines_.taps(); ++tap) {
        const float* pixels = Expanded(sources.table[tap], sources.table, channels, scratch);
        for (const int64_t column : phase.columns)
          *entry++ = pixels == nullptr || IsFill(column) ? fill_.data() : pixels + column * channels.size();
      }
      phase.depthwise.RunLines(
          run, {table_.In(scratch), std::ssize(phase.columns), sources.output_offsets, sources.residual_offsets},
          turn.lines, {0, phase.outputs}, channels, 0);
    }
  }

  // The expansion of the line at `source`. If it is not held yet, it is computed in place of the oldest that is not
  // among the `needed` ones.
  const float* Expanded(const float* source, const float* const* needed, Range channels, std::byte* scratch) const {
    if (source == nullptr) return nullptr;
    const float** held = held_.In(scratch);
    const auto line_at = [&](int64_t place) { return expanded_.In(scratch) + place * pixels_ * channels.size(); };
    int64_t place = std::find(held, held + held_lines_, source) - held;
    if (place < held_lines_) return line_at(place);
    int64_t& oldest = progress_.In(scratch)->oldest;
    do {
      place = std::exchange(oldest, (oldest + 1) % held_lines_);
    } while (held[place] != nullptr && std::count(needed, needed + lines_.taps(), held[place]) > 0);
    held[place] = source;
    const Rows line{line_at(place), channels.size()};
    const Product product{.rows = pixels_,
                          .columns = channels.size(),
                          .a = {.data = source, .pitch = pixel_pitch_, .depth = depth_},
                          .b = weights_.data + channels.begin * weights_.rows,
                          .output = line,
                          .epilogue = expansion_.ScaledInRegisters().From(channels.begin),
                          .ahead = NextRows(pixels_, pixel_pitch_, depth_)};
    bfloat16_ != nullptr ? bfloat16_->Multiply(product, {0, channels.size()}, rounded_.In(scratch))
                         : Multiply(cpu_, product, {0, channels.size()});
    expansion_.SecondPass(line, pixels_, channels.size());
    return line.data;
  }

  Cpu cpu_;
  int64_t depth_;
  int64_t channels_;
  int64_t widest_slice_;
  int64_t pixels_;  // Of one line of the data.
  int64_t pixel_pitch_;
  int64_t held_lines_;
  std::vector<float> fill_;
  PreparedEpilogue expansion_;
  PreparedEpilogue epilogue_;
  ScratchLayout worker_;
  LineTurns turns_;
  WindowTable lines_;  // For each line of the output, those of the data that a turn from there on reads.
  std::vector<Phase> phases_;
  ConvPanels weights_;
  std::shared_ptr<const Bfloat16Product> bfloat16_;  // If the weights are pairs.
  ScratchLayout::Part<float> rounded_;
  ScratchLayout::Part<Progress> progress_;
  ScratchLayout::Part<const float*> held_;  // For each line of expanded_, the line of the data that it was made from.
  ScratchLayout::Part<const float*> table_;
  ScratchLayout::Part<float> expanded_;
};

}  // namespace

std::optional<Offer> ConsiderExpandedDepthwise(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* fused = As<ExpandedDepthwiseOp>(op);
  if (fused == nullptr || !TablesFit(fused->depthwise.geometry.window) ||
      operands.inputs[EpilogueOp::kBias].present() ||
      !operands.inputs[ExpandedDepthwiseOp::kExpansionWeights].is_constant()) {
    return std::nullopt;
  }
  const AxisOrder order = ChannelsLastOrder(operands.outputs[0].rank());
  Operands sized = operands;
  sized.outputs[0].strides = DenseStrides(sized.outputs[0].shape(), order);
  const ConvProblem problem = DepthwiseProblem(*fused, sized);

  // It pays if the expanded tensor would crowd the cache, while a slice of it fits.
  const Operand& data = operands.inputs[EpilogueOp::kData];
  const int64_t pixel_bytes = ByteCount(DType::kFloat32, problem.groups);
  const bool pays = data.tensor.size() / data.shape()[1] * pixel_bytes > cpu.caches.level2 / 4 &&
                    WidestSlice(cpu, problem, data) > 0 && data.shape().back() >= 2 * cpu.simd.tile_rows;
  if (!pays || !SlidingConv::Takes(cpu, SlidingConv::Undilated(cpu, problem).back())) return std::nullopt;
  const LayoutNeed pixels = LayoutNeed::UnitStride(order);
  return Offer{{pixels, {}, {}, pixels}, {pixels}, {}, [&cpu, fused](const Operands& placed, WeightCache& cache) {
                 return std::make_unique<ExpandedDepthwiseKernel>(cpu, *fused, placed, DepthwiseProblem(*fused, placed),
                                                                  cache);
               }};
}

}  // namespace ortlite::cpu
