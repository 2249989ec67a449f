#include "backends/cpu/conv/problem.h"

#include <numeric>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/gemm/panels.h"
#include "core/system/allocator.h"

namespace ortlite::cpu {
namespace {

void AddTaps(WeightLayout& layout, int64_t count, int64_t first, int64_t step) {
  std::vector<int64_t> offsets;
  RequireRoom(std::ssize(layout.tap_offsets) * count, sizeof(int64_t));
  offsets.reserve(layout.tap_offsets.size() * count);
  for (const int64_t outer : layout.tap_offsets) {
    for (int64_t tap = 0; tap < count; ++tap) offsets.push_back(outer + first + tap * step);
  }
  layout.tap_offsets = std::move(offsets);
}

struct PanelsKey {
  bool operator==(const PanelsKey&) const = default;
};

struct ConvWeightsKey {
  FormKey format;
  Shape sizes;
  Strides strides;
  std::vector<int64_t> tap_offsets;
  std::vector<float> scale;

  bool operator==(const ConvWeightsKey&) const = default;
};

// Null unless the model holds all taps of the weights in the panels that products read.
const Panels* HeldPanels(const Routines& simd, const ConvProblem& problem) {
  const Operand& weights = problem.weights;
  if (weights.weight == nullptr || problem.groups > 1) return nullptr;
  PanelFormat format{problem.transposed ? 1 : 0, {}, simd.panel_columns, simd.lanes};
  for (int axis = 2; axis < weights.rank(); ++axis) format.row_axes.push_back(axis);
  format.row_axes.push_back(1 - format.column_axis);
  const Panels* panels = PanelsOf(weights, format);
  const bool fits = panels != nullptr && panels->storage() == DType::kFloat32;
  return fits && IsDense(weights.shape(), weights.strides, RowMajorOrder(weights.rank())) ? panels : nullptr;
}

// The outputs phase, phase + stride, ... of a transposed axis are a forward convolution with some of the taps,
// last first.
void AddPhaseAxis(const WindowAxis& window, int64_t phase, const IndexList& sources, int64_t input_pitch,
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
    AddTaps(problem.weight_layout, axis.kernel, last_tap * tap_stride, -tap_step * tap_stride);
  }
  problem.axes.push_back(std::move(axis));
}

}  // namespace

// Each dot product ends in a sum across lanes, which only a long one is worth.
bool ConvProblem::IsNarrow(const Routines& simd) const {
  constexpr int64_t kMostColumns = 4;
  return outputs <= kMostColumns && inputs >= simd.lanes && Taps() * inputs >= 8 * simd.lanes;
}

int64_t ConvProblem::Pixels() const {
  int64_t pixels = 1;
  for (const TapAxis& axis : axes) pixels *= axis.outputs;
  return pixels;
}

int64_t ConvProblem::PanelFloats(const Routines& simd) const { return PackedFloats(simd, Taps() * inputs, outputs); }

void ConvProblem::PackPanels(const Routines& simd, const float* weights, float* packed) const {
  const WeightLayout& layout = weight_layout;
  for (int64_t group = 0; group < groups; ++group, weights += layout.group_stride) {
    for (int64_t column = 0; column < outputs; column += simd.panel_columns) {
      const int64_t count = std::min(simd.panel_columns, outputs - column);
      const int64_t width = RoundUp(count, simd.lanes);
      for (const int64_t tap : layout.tap_offsets) {
        PackRows(simd, {weights + column * layout.output_stride + tap, layout.input_stride, layout.output_stride},
                 inputs, count, nullptr, packed, width);
        packed += inputs * width;
      }
    }
  }
}

ConvPanels ConvProblem::ConstantPanels(const Routines& simd, WeightCache& cache) const {
  const Panels* held = HeldPanels(simd, *this);
  if (held == nullptr) {
    std::shared_ptr<void> packed = Packed(cache, FormKey(PanelsKey()), groups * PanelFloats(simd),
                                          [&](const float* from, float* to) { PackPanels(simd, from, to); });
    return {static_cast<const float*>(packed.get()), packed, Taps() * inputs};
  }
  ConvPanels panels{static_cast<const float*>(held->memory().get()), held->memory(), weights.tensor.size() / outputs};
  if (panels.rows != Taps() * inputs || !std::ranges::is_sorted(weight_layout.tap_offsets)) {
    for (const int64_t tap : weight_layout.tap_offsets) panels.tap_rows.push_back(tap * inputs);
  }
  return panels;
}

std::shared_ptr<void> ConvProblem::Packed(WeightCache& cache, FormKey format, int64_t floats,
                                          FunctionRef<void(const float*, float*)> pack) const {
  const WeightLayout& layout = weight_layout;
  ConvWeightsKey key{std::move(format),
                     {groups, inputs, outputs},
                     {layout.group_stride, layout.output_stride, layout.input_stride},
                     layout.tap_offsets,
                     scale};
  return PackedOnce(cache, weights, FormKey(std::move(key)), floats, pack);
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

bool HasTooManyPhases(const Window& window) {
  constexpr int64_t kMostPhases = 1 << 12;
  int64_t phases = 1;
  for (const WindowAxis& axis : window) phases *= std::min(axis.stride, axis.output);
  return phases > kMostPhases;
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
  common.channel_pitch = input[1];
  common.fill = op.fill;
  common.has_prologue = op.HasPrologue();
  common.transposed = op.transposed;
  common.plain_sums = op.plain_sums;
  if (common.IsDepthwise()) common.scale = op.epilogue.scale;
  common.weights = operands.inputs[EpilogueOp::kWeights];
  common.weight_layout = op.transposed ? WeightLayout{common.inputs * weights[0], weights[1], weights[0], {0}}
                                       : WeightLayout{common.outputs * weights[0], weights[0], weights[1], {0}};
  common.axes = {{.outputs = geometry.batch, .output_pitch = output[0], .residual_pitch = residual[0]}};
  common.axes[0].MapInput(0, IndexList::Identity(geometry.batch), input[0]);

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
            {window.output, window.kernel, window.stride, window.dilation, output[axis], residual[axis]});
        problem.axes.back().MapInput(-window.pad_begin, op.sources[index], input[axis]);
        AddTaps(problem.weight_layout, window.kernel, 0, weights[axis]);
      }
    }
  } while (NextIndex(phase, phases));
  return problems;
}

}  // namespace ortlite::cpu
