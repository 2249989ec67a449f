// A task copies a tile of a group's input, with its padding, into the cache. Each line of results is then a weighted
// sum of shifted lines of that tile.
#include "backends/cpu/conv/planar.h"

#include <cstring>

#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/simd/planes.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostChannels = 4;
constexpr int64_t kLeastWidth = 32;
constexpr int64_t kLeastDepthwiseWidth = 48;
constexpr int64_t kMostStride = 16;
constexpr int64_t kMostTileFloats = 1 << 20;
constexpr int64_t kTileWidth = 1024;  // In outputs.
constexpr int64_t kTileHeight = 32;

// Step q of phase p is the output q * phases + p. A tap reads the input q * stride + its shift. Only a transposed axis
// has several phases, and only a forward one a stride.
struct Axis {
  Axis(const WindowAxis& window_axis, bool transposed, int64_t tile_outputs)
      : window(window_axis),
        phases(transposed ? window.stride : 1),
        stride(transposed ? 1 : window.stride),
        direction(transposed ? -1 : 1),
        steps(CeilDiv(window.output, phases)),
        tile_steps(std::min(steps, CeilDiv(tile_outputs, phases))) {
    const int64_t reach = (window.kernel - 1) * window.dilation;
    least_shift = transposed ? RoundDown(window.pad_begin - reach) : -window.pad_begin;
    shifts = (transposed ? RoundDown(window.pad_begin + phases - 1) : reach - window.pad_begin) - least_shift + 1;
  }

  // Counted from the least. Nothing if the tap does not reach the phase.
  std::optional<int64_t> ShiftOf(int64_t phase, int64_t tap) const {
    const int64_t distance = phase + direction * (tap * window.dilation - window.pad_begin);
    if (distance % phases != 0) return std::nullopt;
    return distance / phases - least_shift;
  }

  int64_t InputsOf(int64_t step_count) const { return (step_count - 1) * stride + shifts; }
  int64_t Tiles() const { return CeilDiv(steps, tile_steps); }
  Range StepsOf(int64_t tile) const { return {tile * tile_steps, std::min(steps, (tile + 1) * tile_steps)}; }
  int64_t RoundDown(int64_t distance) const { return (distance - FloorMod(distance, phases)) / phases; }

  WindowAxis window;
  int64_t phases;
  int64_t stride;
  int64_t direction;
  int64_t steps;
  int64_t tile_steps;
  int64_t least_shift = 0;
  int64_t shifts = 1;
};

// The tile is [channel][row][remainder of the column by the stride][column / stride], so that a tap reads one run.
// Columns in a row of it for stride 2:   0 2 4 6 | 1 3 5 7
struct Tile {
  explicit Tile(const FusedConvOp& op)
      : y(op.geometry.window.size() == 2 ? op.geometry.window[0] : WindowAxis(), op.transposed, kTileHeight),
        x(op.geometry.window.back(), op.transposed, kTileWidth),
        channels(op.geometry.input_channels / op.geometry.groups),
        line(RoundUp(CeilDiv(x.InputsOf(x.tile_steps), x.stride), kMostLanes)),
        rows(y.InputsOf(y.tile_steps)) {}

  bool Fits() const { return line <= kMostTileFloats / rows / channels / x.stride; }
  int64_t row_pitch() const { return line * x.stride; }
  int64_t floats() const { return channels * rows * row_pitch(); }

  Axis y;
  Axis x;
  int64_t channels;
  int64_t line;
  int64_t rows;
};

class PlanarConvKernel final : public Kernel {
 public:
  PlanarConvKernel(const Cpu& cpu, const FusedConvOp& op, const Operands& operands)
      : simd_(cpu.simd),
        planes_(PlaneRoutinesFor(cpu.isa)),
        tile_(op),
        images_(op.geometry.batch),
        groups_(op.geometry.groups),
        outputs_(op.geometry.output_channels / groups_),
        row_sources_(op.sources.size() == 2 ? op.sources[0] : IndexList::Identity(1)),
        column_sources_(op.sources.back()),
        fill_(op.fill),
        epilogue_(cpu.simd, op.epilogue, op.geometry.output_channels) {
    const auto with_rows = [](Strides strides) {
      if (strides.size() == 3) strides.insert(strides.begin() + 2, 0);
      return strides;
    };
    input_ = with_rows(operands.inputs[0].strides);
    output_ = with_rows(operands.outputs[0].strides);
    residual_ = with_rows(StridesOr(operands.inputs[EpilogueOp::kResidual], operands.outputs[0].rank()));
    const int64_t window = tile_.y.window.kernel * tile_.x.window.kernel;
    group_weights_ = outputs_ * tile_.channels * window;
    output_weights_ = op.transposed ? window : tile_.channels * window;
    for (int64_t y = 0; y < tile_.y.phases; ++y) {
      for (int64_t x = 0; x < tile_.x.phases; ++x) AddPhase(y, x, op.transposed ? outputs_ * window : window);
    }
    ScratchLayout worker;
    staged_ = worker.Add<float>(tile_.floats() + kMostLanes);
    by_phase_ = worker.Add<float>(tile_.x.phases * tile_.x.tile_steps);
    interleaved_ = worker.Add<float>(tile_.x.phases * tile_.x.tile_steps);
    info_ = {fmt::format("{} float32 planar", op.transposed ? "conv_transpose" : "conv"), 0, worker.bytes(),
             2 * images_ * groups_ * group_weights_ * tile_.y.steps * tile_.x.steps};
  }

  void Run(const KernelContext& context) const override {
    const int64_t across = tile_.x.Tiles();
    const int64_t tiles = tile_.y.Tiles() * across;
    const int64_t cycles = tile_.y.tile_steps * tile_.x.tile_steps * (group_weights_ + 8) / simd_.lanes;
    context.threads().ParallelFor(images_ * groups_ * tiles, cycles, [&](int64_t begin, int64_t end, int worker) {
      std::byte* scratch = context.scratch_of(worker);
      // Lanes past a line's end read whatever is there, which must not be slow to compute with.
      std::fill_n(staged_.In(scratch), tile_.floats() + kMostLanes, 0.0F);
      for (int64_t index = begin; index < end; ++index) {
        const Task task{index / tiles / groups_, index / tiles % groups_, tile_.y.StepsOf(index % tiles / across),
                        tile_.x.StepsOf(index % across)};
        Stage(context.input<float>(0), task, staged_.In(scratch));
        for (int64_t output = 0; output < outputs_; ++output) FilterTile(context, task, output, scratch);
      }
    });
  }

 private:
  enum Dimension : uint8_t { kImage, kChannel, kRow, kColumn };

  struct Task {
    int64_t image;
    int64_t group;
    Range y;  // In steps.
    Range x;
  };

  void AddPhase(int64_t y_phase, int64_t x_phase, int64_t channel_weights) {
    std::vector<PlaneTap>& taps = taps_.emplace_back();
    for (int64_t y = 0; y < tile_.y.window.kernel; ++y) {
      const std::optional<int64_t> row = tile_.y.ShiftOf(y_phase, y);
      for (int64_t x = 0; row && x < tile_.x.window.kernel; ++x) {
        const std::optional<int64_t> column = tile_.x.ShiftOf(x_phase, x);
        for (int64_t channel = 0; column && channel < tile_.channels; ++channel) {
          const int64_t offset = (channel * tile_.rows + *row) * tile_.row_pitch() +
                                 *column % tile_.x.stride * tile_.line + *column / tile_.x.stride;
          const int64_t weight = channel * channel_weights + y * tile_.x.window.kernel + x;
          taps.push_back({static_cast<int32_t>(offset), static_cast<int32_t>(weight)});
        }
      }
    }
  }

  static int64_t SourceOf(const IndexList& sources, int64_t position) {
    return position < 0 ? kFillIndex : sources[position];
  }

  void Stage(const float* input, const Task& task, float* staged) const {
    const int64_t top = task.y.begin * tile_.y.stride + tile_.y.least_shift;
    const int64_t left = task.x.begin * tile_.x.stride + tile_.x.least_shift;
    const int64_t columns = tile_.x.InputsOf(task.x.size());
    for (int64_t channel = 0; channel < tile_.channels; ++channel) {
      const float* plane =
          input + task.image * input_[kImage] + (task.group * tile_.channels + channel) * input_[kChannel];
      for (int64_t row = 0; row < tile_.y.InputsOf(task.y.size()); ++row) {
        float* to = staged + (channel * tile_.rows + row) * tile_.row_pitch();
        const int64_t source = SourceOf(row_sources_, top + row);
        if (source == kFillIndex) {
          std::fill_n(to, tile_.row_pitch(), fill_);
          continue;
        }
        for (int64_t rest = 0; rest < tile_.x.stride; ++rest)
          StageLine(plane + source * input_[kRow], {left + rest, left + columns}, to + rest * tile_.line);
      }
    }
  }

  // Every stride-th of the positions.
  void StageLine(const float* row, Range positions, float* to) const {
    const int64_t stride = tile_.x.stride;
    const int64_t even_end = std::min(positions.end, column_sources_.even_end());
    for (int64_t position = positions.begin; position < positions.end;) {
      const int64_t source = SourceOf(column_sources_, position);
      int64_t count = 1;
      if (position >= column_sources_.even_begin() && position < even_end)
        count = stride == 1 ? even_end - position : CeilDiv(even_end - position, stride);
      const int64_t step = stride * column_sources_.step() * input_[kColumn];
      if (source == kFillIndex) {
        *to = fill_;
      } else if (step == 1 && count > 1) {
        std::memcpy(to, row + source * input_[kColumn], count * sizeof(float));
      } else {
        const float* from = row + source * input_[kColumn];
        for (int64_t at = 0; at < count; ++at) to[at] = from[at * step];
      }
      to += count;
      position += count * stride;
    }
  }

  // Asks for a row of the tile below, so that memory is read while this one is filtered.
  void Prefetch(const float* input, const Task& task, int64_t step) const {
    if (input_[kColumn] != 1 || tile_.channels > 1) return;
    const int64_t row = (step + task.y.size()) * tile_.y.stride;
    // Past the last row comes the next plane, if the image is dense.
    const int64_t offset = task.image * input_[kImage] + task.group * input_[kChannel] + row * input_[kRow];
    for (int64_t column = task.x.begin; column < task.x.end; column += kMostLanes)
      __builtin_prefetch(input + offset + column, 0, 2);
  }

  void FilterTile(const KernelContext& context, const Task& task, int64_t output, std::byte* scratch) const {
    const int64_t channel = task.group * outputs_ + output;
    const float* weights =
        context.input<float>(EpilogueOp::kWeights) + task.group * group_weights_ + output * output_weights_;
    PlaneEpilogue epilogue = PlaneEpilogue::Of(epilogue_.ScaledInRegisters(), channel);
    if (const auto* bias = context.input<float>(EpilogueOp::kBias)) epilogue.bias = bias[channel];
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    const int64_t phases = tile_.x.phases;
    const Range columns{task.x.begin * phases, std::min(task.x.end * phases, tile_.x.window.output)};
    for (int64_t step = task.y.begin; step < task.y.end; ++step) {
      if (output == 0) Prefetch(context.input<float>(0), task, step);
      const float* staged = staged_.In(scratch) + (step - task.y.begin) * tile_.y.stride * tile_.row_pitch();
      for (int64_t phase = 0; phase < tile_.y.phases; ++phase) {
        const int64_t row = step * tile_.y.phases + phase;
        if (row >= tile_.y.window.output) break;
        const auto offset = [&](const Strides& strides) {
          return task.image * strides[kImage] + channel * strides[kChannel] + row * strides[kRow] + columns.begin;
        };
        const PlaneRun run{context.output<float>() + offset(output_), columns.size(),
                           residual == nullptr ? nullptr : residual + offset(residual_)};
        if (phases == 1) {
          planes_.filter(staged, taps_[phase], weights, run, epilogue);
        } else {
          float* lines = by_phase_.In(scratch);
          const int64_t steps = task.x.size();
          for (int64_t x = 0; x < phases; ++x)
            planes_.filter(staged, taps_[phase * phases + x], weights, {lines + x * steps, steps}, {});
          simd_.transpose(lines, steps, interleaved_.In(scratch), phases, phases, steps);
          planes_.finish(interleaved_.In(scratch), run, epilogue);
        }
        epilogue_.SecondPass({run.output}, 1, run.count);
      }
    }
  }

  const Routines& simd_;
  const PlaneRoutines& planes_;
  Tile tile_;
  int64_t images_;
  int64_t groups_;
  int64_t outputs_;  // Of one group.
  IndexList row_sources_;
  IndexList column_sources_;
  float fill_;
  PreparedEpilogue epilogue_;
  Strides input_;  // By Dimension.
  Strides output_;
  Strides residual_;
  int64_t group_weights_ = 0;  // How far apart the weights of two groups lie, and those of two outputs.
  int64_t output_weights_ = 0;
  std::vector<std::vector<PlaneTap>> taps_;  // For each phase of the rows, and then of the columns.
  ScratchLayout::Part<float> staged_;
  ScratchLayout::Part<float> by_phase_;
  ScratchLayout::Part<float> interleaved_;
};

}  // namespace

std::optional<Offer> ConsiderPlanarConv(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* conv = As<FusedConvOp>(op);
  if (conv == nullptr || conv->geometry.window.size() > 2 || conv->HasPrologue()) return std::nullopt;
  const ConvGeometry& geometry = conv->geometry;
  const bool few = std::max(geometry.input_channels, geometry.output_channels) <= kMostChannels;
  const bool depthwise = geometry.groups == geometry.input_channels && geometry.groups == geometry.output_channels;
  const auto is_modest = [](const WindowAxis& axis) {
    return axis.stride <= kMostStride && std::max(axis.kernel, axis.dilation) <= kMostTileFloats;
  };
  if (!(few || depthwise) || !std::ranges::all_of(geometry.window, is_modest)) return std::nullopt;
  const Tile tile(*conv);
  if (!tile.Fits() || tile.x.steps < (few ? kLeastWidth : kLeastDepthwiseWidth)) return std::nullopt;
  const auto is_planar = [](const Operand& operand) { return !operand.present() || operand.strides.back() == 1; };
  if (!few &&
      (tile.x.stride > 1 || !is_planar(operands.inputs[0]) || !is_planar(operands.inputs[EpilogueOp::kResidual])))
    return std::nullopt;
  const AxisOrder order = RowMajorOrder(operands.outputs[0].rank());
  const LayoutNeed lines = LayoutNeed::UnitStride(order);
  return Offer{{LayoutNeed::AnyStrides(order), LayoutNeed::Dense(order), LayoutNeed::Dense(RowMajorOrder(1)), lines},
               {lines},
               {EpilogueOp::kResidual},
               [&cpu, conv](const Operands& placed, WeightCache&) {
                 return std::make_unique<PlanarConvKernel>(cpu, *conv, placed);
               }};
}

}  // namespace ortlite::cpu
