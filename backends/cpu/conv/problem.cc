#include "backends/cpu/conv/problem.h"

#include <numeric>

#include "core/weight_cache.h"

namespace ortlite::cpu {
namespace {

// The outputs phase, phase + stride, ... of a transposed axis are a forward convolution with some of the taps,
// last first.
void AddPhaseAxis(const WindowAxis& window, int64_t phase, const std::vector<int64_t>& sources, int64_t input_pitch,
                  int64_t tap_stride, TapAxis axis, ConvProblem& problem) {
  const int64_t divisor = std::gcd(window.stride, window.dilation);
  const int64_t tap_step = window.stride / divisor;
  int64_t last_tap = window.kernel - 1;
  while (last_tap >= 0 && FloorMod(phase + window.pad_begin - last_tap * window.dilation, window.stride) != 0)
    --last_tap;
  problem.output_start += phase * axis.output_pitch;
  problem.residual_start += phase * axis.residual_pitch;
  axis.outputs = CeilDiv(window.output - phase, window.stride);
  axis.output_pitch *= window.stride;
  axis.residual_pitch *= window.stride;
  if (last_tap < 0) {
    axis.MapInput(0, {}, input_pitch);  // No tap reaches this phase, so any one of them reads only zeros.
  } else {
    axis.kernel = last_tap / tap_step + 1;
    axis.dilation = window.dilation / divisor;
    axis.MapInput((phase + window.pad_begin - last_tap * window.dilation) / window.stride, sources, input_pitch);
    problem.weight_layout.start += last_tap * tap_stride;
  }
  problem.weight_layout.tap_strides.push_back(-tap_step * tap_stride);
  problem.axes.push_back(std::move(axis));
}

}  // namespace

Shape ConvProblem::Kernel() const {
  Shape kernel;
  for (const TapAxis& axis : axes) kernel.push_back(axis.kernel);
  return kernel;
}

int64_t ConvProblem::Pixels() const {
  int64_t pixels = 1;
  for (const TapAxis& axis : axes) pixels *= axis.outputs;
  return pixels;
}

std::shared_ptr<void> ConvProblem::Packed(WeightCache& cache, const std::string& format, int64_t floats,
                                          FunctionRef<void(const float*, float*)> pack) const {
  const WeightLayout& layout = weight_layout;
  const std::string key = format +
                          ToString(Shape{groups, inputs, outputs, layout.start, layout.group_stride,
                                         layout.output_stride, layout.input_stride}) +
                          ToString(Kernel()) + ToString(layout.tap_strides) + ScaleKey(scale);
  return cache.Get(weights.constant_owner, weights.constant, key, [&] {
    std::shared_ptr<void> memory = cache.Allocate(ByteCount(DType::kFloat32, floats));
    pack(static_cast<const float*>(weights.constant), static_cast<float*>(memory.get()));
    return memory;
  });
}

void ConvRun::ForEachSummaryPart(int64_t images, int64_t items, int64_t unit,
                                 FunctionRef<void(int64_t, Range, double*, int)> work) const {
  constexpr int64_t kLongEnoughToShare = 1 << 20;
  const int64_t parts = summary->parts();
  context.threads().ParallelFor(images * parts, kLongEnoughToShare, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      work(index / parts, PartOf(items, parts, index % parts, unit),
           context.output<double>(1) + index * summary->part_size(), worker);
    }
  });
}

std::vector<ConvProblem> ProblemsOf(const FusedConvOp& op, const Operands& operands) {
  const ConvGeometry& geometry = op.geometry;
  const Strides& input = operands.inputs[EpilogueOp::kData].strides;
  const Strides& weights = operands.inputs[EpilogueOp::kWeights].strides;
  const Strides& output = operands.outputs[0].strides;
  const Strides residual = StridesOr(operands.inputs[EpilogueOp::kResidual], static_cast<int>(output.size()));

  ConvProblem common{geometry.groups, geometry.input_channels / geometry.groups,
                     geometry.output_channels / geometry.groups};
  common.pixel_pitch = input.back();
  common.fill = op.fill;
  common.has_prologue = op.prologue_norm != nullptr || !op.prologue.instructions.empty();
  common.scale = op.epilogue.scale;
  common.weights = operands.inputs[EpilogueOp::kWeights];
  common.weight_layout = op.transposed ? WeightLayout{0, common.inputs * weights[0], weights[1], weights[0], {0}}
                                       : WeightLayout{0, common.outputs * weights[0], weights[0], weights[1], {0}};
  common.axes = {{.outputs = geometry.batch, .output_pitch = output[0], .residual_pitch = residual[0]}};
  common.axes[0].MapInput(0, AllIndices(geometry.batch), input[0]);

  Shape phases;
  for (const WindowAxis& window : geometry.window)
    phases.push_back(op.transposed ? std::min(window.stride, window.output) : 1);
  std::vector<ConvProblem> problems;
  std::vector<int64_t> phase(phases.size(), 0);
  do {
    ConvProblem& problem = problems.emplace_back(common);
    for (size_t index = 0; index < phases.size(); ++index) {
      const WindowAxis& window = geometry.window[index];
      const size_t axis = index + 2;
      if (op.transposed) {
        AddPhaseAxis(window, phase[index], op.sources[index], input[axis], weights[axis],
                     {.output_pitch = output[axis], .residual_pitch = residual[axis]}, problem);
      } else {
        problem.axes.push_back(
            {window.output, window.kernel, window.stride, window.dilation, {}, output[axis], residual[axis]});
        problem.axes.back().MapInput(-window.pad_begin, op.sources[index], input[axis]);
        problem.weight_layout.tap_strides.push_back(weights[axis]);
      }
    }
  } while (NextIndex(phase, phases));
  return problems;
}

}  // namespace ortlite::cpu
