// Conv and ConvTranspose of any rank: one method for each problem, with the prologue and the epilogue that they share.
#include "backends/cpu/bfloat16/conv.h"
#include "backends/cpu/conv/direct.h"
#include "backends/cpu/conv/sliding.h"
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/gemm/gemm.h"
#include "core/system/float_mode.h"

namespace ortlite::cpu {
namespace {

Epilogue PrologueOf(const FusedConvOp& op) {
  return op.prologue_norm != nullptr ? op.prologue_norm->epilogue
                                     : Epilogue{.bias = op.prologue_bias, .activation = op.prologue};
}

// The problems that the operator is cut into: the phases of a ConvTranspose or of a dilated depthwise line, or else
// one. Each gets a method of its own.
std::vector<ConvProblem> PartsOf(const Cpu& cpu, const FusedConvOp& op, const Operands& operands) {
  std::vector<ConvProblem> problems = ProblemsOf(op, operands);
  if (problems.size() > 1 || problems[0].axes.back().dilation == 1) return problems;
  return SlidingConv::Undilated(cpu, std::move(problems[0]));
}

class ConvKernel final : public Kernel {
 public:
  ConvKernel(const Cpu& cpu, const FusedConvOp& op, const Operands& operands,
             const std::vector<std::optional<Tiling>>& tilings, bool bfloat16, WeightCache& cache)
      : channels_(op.geometry.output_channels),
        epilogue_(cpu.simd, op.epilogue, channels_),
        prologue_(cpu.simd, PrologueOf(op), op.geometry.input_channels),
        prologue_scale_(Padded(op.prologue_scale)),
        prologue_centre_(prologue_scale_.size(), 0) {
    ScratchLayout shared;
    ScratchLayout worker;
    if (operands.inputs[EpilogueOp::kBias].present()) fed_bias_ = shared.Add<float>(channels_ + kMostLanes);
    if (op.prologue_norm != nullptr) {
      statistics_.emplace(cpu, *op.prologue_norm, operands, 1, shared, worker);
    }
    if (operands.outputs.size() > 1) {
      summary_.emplace(cpu.simd, operands.outputs[1].shape()[1], channels_, worker);
      summary_size_ = operands.outputs[1].tensor.size();
    }
    for (const ConvProblem& problem : PartsOf(cpu, op, operands)) {
      scales_ = !problem.IsDepthwise();
      // The methods run one after the other, so each has the rest of the scratch to itself.
      ScratchLayout own_shared = shared;
      ScratchLayout own_worker = worker;
      if (bfloat16) {
        methods_.push_back(MakeBfloat16Conv(cpu, problem, operands.inputs[0], {methods_.size(), tilings.size()}, cache,
                                            own_shared, own_worker));
      } else if (const std::optional<Tiling>& tiling = tilings[methods_.size()]) {
        methods_.push_back(std::make_unique<WinogradConv>(cpu, problem, *tiling, cache, own_shared, own_worker));
      } else if (SlidingConv::Takes(cpu, problem)) {
        methods_.push_back(std::make_unique<SlidingConv>(cpu, problem, cache, own_worker));
      } else {
        methods_.push_back(std::make_unique<DirectConv>(cpu, problem, cache, own_shared, own_worker));
      }
      info_.scratch_bytes = std::max(info_.scratch_bytes, own_shared.bytes());
      info_.worker_scratch_bytes = std::max(info_.worker_scratch_bytes, own_worker.bytes());
      info_.flops += 2 * problem.Pixels() * problem.Taps() * problem.inputs * channels_;
    }
    info_.name = fmt::format("{} {} {}", op.transposed ? "conv_transpose" : "conv", bfloat16 ? "bfloat16" : "float32",
                             methods_.back()->name());
    if (statistics_) info_.name += " +norm";
    if (summary_) info_.name += " +statistics";
  }

  void Run(const KernelContext& context) const override {
    ConvRun run{context,
                epilogue_,
                scales_ ? epilogue_.ScaledInRegisters() : epilogue_.InRegisters(),
                statistics_ ? &*statistics_ : nullptr,
                {DataOrNull(prologue_centre_), DataOrNull(prologue_scale_), prologue_.InRegisters()}};
    if (const auto* bias = context.input<float>(EpilogueOp::kBias)) {
      float* padded = fed_bias_.In(context.scratch);
      std::fill_n(std::copy_n(bias, channels_, padded), kMostLanes, 0.0F);
      run.epilogue.bias = padded;
    }
    if (statistics_) {
      const bool flushes = FlushesDenormals();
      FlushDenormals(false);
      FlushDenormals(!statistics_->Gather(context) && flushes);
    }
    if (summary_) {
      run.summary = &*summary_;
      std::fill_n(context.output<double>(1), summary_size_, 0.0);
    }
    for (const auto& method : methods_) method->Run(run);
  }

 private:
  int64_t channels_;
  bool scales_ = false;  // Whether the epilogue applies its scale. Depthwise weights are packed with it instead.
  PreparedEpilogue epilogue_;
  PreparedEpilogue prologue_;
  std::vector<float> prologue_scale_;
  std::vector<float> prologue_centre_;
  std::optional<ChannelStatistics> statistics_;
  std::optional<ChannelTotals> summary_;
  int64_t summary_size_ = 0;
  ScratchLayout::Part<float> fed_bias_;
  std::vector<std::unique_ptr<ConvMethod>> methods_;
};

// A prologue is applied each time that a pixel is loaded. Where that is more than a few times, a pass of its own is
// cheaper.
bool PrologueIsCheap(const ConvProblem& problem, const std::optional<Tiling>& tiling) {
  if (tiling) return tiling->Splits() == 1;
  return problem.Taps() == 1 && problem.groups == 1;
}

// The most parts of an image for ChannelTotals, so that each has at least a block of work. 0 if the method cannot
// gather statistics.
int64_t SummaryParts(const Cpu& cpu, const ConvProblem& problem, const std::optional<Tiling>& tiling) {
  const int64_t images = problem.axes[0].outputs;
  if (tiling) {
    if (problem.axes.back().dilation > 1 || tiling->filters == Tiling::Filters::kStreamed) return 0;
    return CeilDiv(tiling->Tiles(problem) / images, tiling->BlockTiles(cpu, problem));
  }
  if (problem.IsDepthwise() || SlidingConv::Takes(cpu, problem)) return 0;
  return CeilDiv(problem.Pixels() / images,
                 ProductTasks::MostRows(cpu, problem.Taps() * problem.inputs, problem.outputs));
}

}  // namespace

std::optional<Offer> ConsiderConv(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* conv = As<FusedConvOp>(op);
  if (conv == nullptr || !TablesFit(conv->geometry.window) ||
      (conv->transposed && HasTooManyPhases(conv->geometry.window)) || !FitsInRegisters(PrologueOf(*conv).activation))
    return std::nullopt;
  const Operand& output = operands.outputs[0];
  const AxisOrder order = ChannelsLastOrder(output.rank());

  // The choice of method depends on sizes alone, so any strides will do for making it.
  Operands sized = operands;
  sized.outputs[0].strides = DenseStrides(output.shape(), order);
  const std::vector<ConvProblem> problems = PartsOf(cpu, *conv, sized);
  std::vector<std::optional<Tiling>> tilings;
  tilings.reserve(problems.size());
  for (const ConvProblem& problem : problems) tilings.push_back(ChooseTiling(cpu, problem));
  const bool bfloat16 = Bfloat16Pays(cpu, *conv, operands.inputs[0], problems, tilings);
  if (bfloat16) std::ranges::fill(tilings, std::nullopt);
  int64_t summary_parts = 64;
  for (size_t index = 0; index < problems.size(); ++index) {
    // In bfloat16 the prologue is applied once, ahead of the rounding.
    if (conv->HasPrologue() && !bfloat16 && !PrologueIsCheap(problems[index], tilings[index])) return std::nullopt;
    summary_parts = std::min(summary_parts, SummaryParts(cpu, problems[index], tilings[index]));
  }

  const LayoutNeed pixels = LayoutNeed::UnitStride(order);
  LayoutNeed data = conv->prologue_norm != nullptr ? LayoutNeed::Dense(order) : pixels;
  if (!bfloat16 && DirectConv::IsShallow(cpu, problems[0])) data = LayoutNeed::AnyStrides(order);
  Offer offer{{data, operands.inputs[EpilogueOp::kWeights].is_constant() ? LayoutNeed() : LayoutNeed::AnyStrides(order),
               LayoutNeed::Dense(RowMajorOrder(1)), pixels},
              {pixels}};
  // With Winograd the output may not overwrite the residual: a tile that is redone directly reads it a second time.
  if (std::count(tilings.begin(), tilings.end(), std::nullopt) == std::ssize(tilings))
    offer.overwritable = {EpilogueOp::kResidual};
  // Gathering statistics pays if a pass of its own would have to read memory, and the parts still keep threads busy.
  const ConvGeometry& geometry = conv->geometry;
  if (output.tensor.byte_size() >= 8 * cpu.caches.level2 && summary_parts * geometry.batch >= 16) {
    offer.summary = ChannelTotals::Type(geometry.batch, summary_parts, geometry.output_channels);
  }
  offer.reads_summary = conv->prologue_norm != nullptr;
  offer.prepare = [&cpu, conv, bfloat16, tilings = std::move(tilings)](const Operands& placed, WeightCache& cache) {
    return std::make_unique<ConvKernel>(cpu, *conv, placed, tilings, bfloat16, cache);
  };
  return offer;
}

}  // namespace ortlite::cpu
