#include "backends/cpu/conv/sliding.h"

#include "backends/cpu/gemm/gemm.h"

namespace ortlite::cpu {
namespace {

struct NarrowLinesKey {
  int64_t taps_in_line;

  bool operator==(const NarrowLinesKey&) const = default;
};

constexpr int64_t kMostOutputs = int64_t{32} * kSlidingOutputs;  // Of one task.

Routines::Slide SlideFor(const Routines& simd, const ConvProblem& problem) {
  const TapAxis& line = problem.axes.back();
  if (problem.IsDepthwise()) {
    const bool shares = line.kernel > line.stride && line.stride < std::ssize(simd.slide_depthwise);
    return shares ? simd.slide_depthwise[line.stride] : nullptr;
  }
  const bool narrow = problem.groups == 1 && problem.IsNarrow(simd) && line.stride == 1;
  return narrow && line.kernel < std::ssize(simd.slide_narrow) ? simd.slide_narrow[line.kernel] : nullptr;
}

void PackNarrow(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed) {
  const WeightLayout& layout = problem.weight_layout;
  const int64_t line_taps = problem.axes.back().kernel;
  for (int64_t column = 0; column < problem.outputs; ++column, weights += layout.output_stride) {
    for (int64_t line = 0; line < problem.Taps(); line += line_taps) {
      for (int64_t first = 0; first < problem.inputs; first += simd.lanes) {
        for (int64_t tap = line; tap < line + line_taps; ++tap) {
          packed = PackInputs(simd, problem, weights + layout.tap_offsets[tap], first, packed);
        }
      }
    }
  }
}

std::shared_ptr<void> PackedWeights(const Routines& simd, const ConvProblem& problem, WeightCache& cache) {
  if (problem.IsDepthwise()) {
    return problem.Packed(cache, FormKey(DepthwiseKey()), PackedFloats(simd, problem.Taps(), problem.groups),
                          [&](const float* from, float* to) { PackDepthwise(simd, problem, from, to); });
  }
  return problem.Packed(cache, FormKey(NarrowLinesKey{problem.axes.back().kernel}),
                        PackedFloats(simd, problem.Taps() * problem.outputs, problem.inputs),
                        [&](const float* from, float* to) { PackNarrow(simd, problem, from, to); });
}

}  // namespace

void PackDepthwise(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed) {
  const WeightLayout& layout = problem.weight_layout;
  const int64_t width = RoundUp(problem.groups, simd.lanes);
  for (int64_t tap = 0; tap < problem.Taps(); ++tap) {
    PackRows(simd, {weights + layout.tap_offsets[tap], 0, layout.group_stride}, 1, problem.groups,
             DataOrNull(problem.scale), packed + tap * width, width);
  }
}

float* PackInputs(const Routines& simd, const ConvProblem& problem, const float* filter, int64_t first, float* packed) {
  for (int64_t input = first; input < first + simd.lanes; ++input) {
    *packed++ = input < problem.inputs ? filter[input * problem.weight_layout.input_stride] : 0;
  }
  return packed;
}

LineTurns::LineTurns(const Cpu& cpu, const ConvProblem& problem) {
  const TapAxis& line = problem.axes.back();
  const TapAxis& across = problem.axes.end()[-2];
  if (problem.IsDepthwise() && line.stride == 1 && across.stride == 1 && across.kernel > 1 &&
      across.kernel * line.kernel == problem.Taps() && across.dilation < across.outputs) {
    slide_ = SlideTwoLinesFor(cpu.isa, line.kernel);
    second_ = {across.dilation * across.output_pitch, across.dilation * across.residual_pitch};
  }
  height_ = across.outputs;
  planes_ = problem.Pixels() / line.outputs / height_;
  phases_ = std::min(across.dilation, height_);
  phase_turns_ = CeilDiv(height_, phases_ * MostLines());
}

LineTurns::Turn LineTurns::At(int64_t index) const {
  const int64_t outer = index / phase_turns_;
  const int64_t line = outer % phases_ + index % phase_turns_ * MostLines() * phases_;
  if (line >= height_) return {};
  return {outer / phases_ * height_ + line, line + phases_ < height_ ? MostLines() : 1};
}

TapAxes LineTurns::Covering(TapAxes axes) const {
  axes.end()[-2].kernel += MostLines() - 1;
  return axes;
}

bool SlidingConv::Takes(const Cpu& cpu, const ConvProblem& problem) {
  const TapAxis& line = problem.axes.back();
  return problem.weights.is_constant() && !problem.has_prologue && line.dilation == 1 &&
         line.outputs > kSlidingOutputs / 2 && SlideFor(cpu.simd, problem) != nullptr;
}

std::vector<ConvProblem> SlidingConv::Undilated(const Cpu& cpu, ConvProblem problem) {
  constexpr int64_t kMostPhases = 16;
  const TapAxis& line = problem.axes.back();
  const int64_t count = line.dilation;
  std::vector<ConvProblem> phases;
  if (problem.IsDepthwise() && !problem.transposed && line.stride == 1 && count > 1 && count <= kMostPhases &&
      line.outputs >= count * kSlidingOutputs) {
    for (int64_t phase = 0; phase < count; ++phase) {
      ConvProblem& part = phases.emplace_back(problem);
      part.output_start += phase * line.output_pitch;
      part.residual_start += phase * line.residual_pitch;
      TapAxis& axis = part.axes.back();
      axis.outputs = CeilDiv(line.outputs - phase, count);
      axis.dilation = 1;
      axis.output_pitch *= count;
      axis.residual_pitch *= count;
      const IndexList positions(axis.extent(), 0, axis.extent(), [&](int64_t at) { return phase + at * count; });
      axis.inputs = positions.Through(line.inputs);
    }
    if (Takes(cpu, phases.back())) return phases;
  }
  phases.clear();
  phases.push_back(std::move(problem));
  return phases;
}

SlidingConv::SlidingConv(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache, ScratchLayout& worker)
    : depthwise_(problem.IsDepthwise()),
      columns_(problem.groups * problem.outputs),
      far_(ByteCount(DType::kFloat32, problem.Pixels() * columns_) > cpu.caches.level2),
      line_(problem.axes.back()),
      kernel_lines_(problem.Taps() / line_.kernel),
      turns_(cpu, problem),
      slide_(SlideFor(cpu.simd, problem)),
      output_start_(problem.output_start),
      residual_start_(problem.residual_start),
      fill_(problem.groups * problem.inputs, problem.fill),
      table_(InputLines(turns_.Covering(problem.axes)), InputsFor(std::min(line_.outputs, kMostOutputs)), 0, worker),
      weights_(PackedWeights(cpu.simd, problem, cache)) {}

TapAxes SlidingConv::InputLines(TapAxes axes) const {
  axes.back() = {.outputs = InputsFor(line_.outputs), .inputs = line_.inputs, .input_pitch = line_.input_pitch};
  return axes;
}

void SlidingConv::Run(const ConvRun& run) const {
  const int64_t inputs = table_.axes().back().outputs;
  const int64_t parts = CeilDiv(line_.outputs, kMostOutputs);
  const int64_t channels = std::ssize(fill_);
  const int64_t tasks = turns_.count() * parts;
  // A small image has too few lines for many threads.
  Threads& threads = run.context.threads();
  const int64_t slices =
      depthwise_ ? std::min(CeilDiv(threads.count(), tasks), CeilDiv(channels, kMostPanelColumns)) : 1;
  const int64_t cycles = line_.outputs / parts * channels / slices * table_.taps() * line_.kernel / 8;
  threads.ParallelFor(tasks * slices, cycles, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t task = index / slices;
      const LineTurns::Turn turn = turns_.At(task / parts);
      if (turn.lines == 0) continue;
      const Range outputs = PartOf(line_.outputs, parts, task % parts, TileOutputs());
      const Range columns = PartOf(columns_, slices, index % slices, kMostLanes);
      const int64_t first = turn.line * inputs + outputs.begin * line_.stride;
      const WindowTable::Block block = table_.Build(
          run.input(), fill_.data(), {first, first + InputsFor(outputs.size())}, run.context.scratch_of(worker));
      RunLines(run, block, turn.lines, outputs, columns, columns.begin);
    }
  });
}

void SlidingConv::RunLines(const ConvRun& run, const WindowTable::Block& inputs, int64_t lines, Range outputs,
                           Range columns, int64_t input_offset) const {
  const auto* residual = run.context.input<float>(EpilogueOp::kResidual);
  const int64_t output_offset = output_start_ + inputs.output_offsets[0] + outputs.begin * line_.output_pitch;
  const int64_t residual_offset = residual_start_ + inputs.residual_offsets[0] + outputs.begin * line_.residual_pitch;
  const Product product{
      .rows = outputs.size(),
      .columns = columns.size(),
      .a = {.table = inputs.table,
            .pitch = inputs.pitch,
            .offset = input_offset,
            .taps = kernel_lines_,
            .depth = std::ssize(fill_)},
      .b = static_cast<const float*>(weights_.get()) + columns.begin,
      .output = {run.context.output<float>() + output_offset + columns.begin, line_.output_pitch},
      .addend = {residual == nullptr ? nullptr : residual + residual_offset + columns.begin, line_.residual_pitch},
      .epilogue = run.epilogue.From(columns.begin),
      .fetch_output = far_};
  lines == 2 ? turns_.slide()(product, line_.kernel, turns_.second()) : slide_(product, line_.kernel);
  for (int64_t line = 0; line < lines; ++line)
    run.prepared_epilogue.SecondPass(product.output.From(line * turns_.second().output), product.rows, product.columns);
}

}  // namespace ortlite::cpu
