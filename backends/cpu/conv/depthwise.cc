#include "backends/cpu/conv/depthwise.h"

#include "backends/cpu/gemm.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostOutputs = int64_t{32} * kSlidingOutputs;  // Of one task.

}  // namespace

void PackDepthwise(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed) {
  const WeightLayout& layout = problem.weight_layout;
  const Shape kernel = problem.Kernel();
  const int64_t width = RoundUp(problem.groups, simd.lanes);
  for (int64_t tap = 0; tap < ElementCount(kernel); ++tap) {
    PackRows(simd, {weights + layout.start + OffsetAt(tap, kernel, layout.tap_strides), 0, layout.group_stride}, 1,
             problem.groups, DataOrNull(problem.scale), packed + tap * width, width);
  }
}

bool SlidingDepthwise::Takes(const Cpu& cpu, const ConvProblem& problem) {
  const TapAxis& line = problem.axes.back();
  const auto& routines = cpu.simd.slide_depthwise;
  return problem.IsDepthwise() && problem.weights.constant != nullptr && !problem.has_prologue && line.dilation == 1 &&
         line.outputs > kSlidingOutputs / 2 && line.stride < std::ssize(routines) &&
         line.kernel < std::ssize(routines[0]) && routines[line.stride][line.kernel] != nullptr;
}

SlidingDepthwise::SlidingDepthwise(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache,
                                   ScratchLayout& worker)
    : line_(problem.axes.back()),
      slide_(cpu.simd.slide_depthwise[line_.stride][line_.kernel]),
      output_start_(problem.output_start),
      residual_start_(problem.residual_start),
      fill_(problem.groups, problem.fill),
      table_(InputLines(problem.axes), InputsFor(kMostOutputs), 0, worker),
      weights_(problem.Packed(
          cache, "depthwise", PackedFloats(cpu.simd, ElementCount(problem.Kernel()), problem.groups),
          [&](const float* weights, float* packed) { PackDepthwise(cpu.simd, problem, weights, packed); })) {}

TapAxes SlidingDepthwise::InputLines(TapAxes axes) const {
  axes.back() = {.outputs = InputsFor(line_.outputs), .offsets = line_.offsets};
  axes.back().offsets.resize(axes.back().outputs, kFillOffset);
  return axes;
}

void SlidingDepthwise::Run(const ConvRun& run) const {
  const int64_t inputs = table_.axes().back().outputs;
  const int64_t parts = CeilDiv(line_.outputs, kMostOutputs);
  const int64_t channels = std::ssize(fill_);
  const int64_t cycles = line_.outputs / parts * channels * table_.taps() * line_.kernel / 8;
  run.context.threads().ParallelFor(
      table_.pixels() / inputs * parts, cycles, [&](int64_t begin, int64_t end, int worker) {
        for (int64_t index = begin; index < end; ++index) {
          const Range outputs = PartOf(line_.outputs, parts, index % parts, kSlidingOutputs);
          const int64_t first = index / parts * inputs + outputs.begin * line_.stride;
          const WindowTable::Block block = table_.Build(
              run.input(), fill_.data(), {first, first + InputsFor(outputs.size())}, run.context.scratch_of(worker));
          RunLine(run, block, outputs);
        }
      });
}

void SlidingDepthwise::RunLine(const ConvRun& run, const WindowTable::Block& inputs, Range outputs) const {
  const int64_t channels = std::ssize(fill_);
  const auto* residual = run.context.input<float>(EpilogueOp::kResidual);
  const int64_t output_offset = output_start_ + inputs.output_offsets[0] + outputs.begin * line_.output_pitch;
  const int64_t residual_offset = residual_start_ + inputs.residual_offsets[0] + outputs.begin * line_.residual_pitch;
  const Product product{.rows = outputs.size(),
                        .columns = channels,
                        .a = {.table = inputs.table, .pitch = inputs.pitch, .taps = table_.taps()},
                        .b = static_cast<const float*>(weights_.get()),
                        .output = {run.context.output<float>() + output_offset, line_.output_pitch},
                        .addend = {residual == nullptr ? nullptr : residual + residual_offset, line_.residual_pitch},
                        .finish = run.finish};
  slide_(product);
  run.epilogue.SecondPass(product.output, product.rows, channels);
}

}  // namespace ortlite::cpu
