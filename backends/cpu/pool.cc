// MaxPool and AveragePool of any rank.
#include "ops/nn/pool.h"

#include <limits>
#include <ranges>

#include "backends/cpu/window_table.h"
#include "core/scratch.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostRows = 64;

// For each output along an axis, how many of its taps lie in [begin, end).
std::vector<int64_t> TapCounts(const WindowAxis& axis, int64_t begin, int64_t end) {
  std::vector<int64_t> counts = ScratchVector<int64_t>(axis.output);
  for (int64_t output = 0; output < axis.output; ++output) {
    const int64_t start = output * axis.stride - axis.pad_begin;
    const int64_t first = std::max<int64_t>(-FloorDiv(start - begin, axis.dilation), 0);
    const int64_t last = std::min(FloorDiv(end - 1 - start, axis.dilation), axis.kernel - 1);
    counts[output] = std::max<int64_t>(last - first + 1, 0);
  }
  return counts;
}

// With `planes`, the channels are a second batch axis.
TapAxes AxesOf(const Window& window, const Operand& input, const Operand& output, bool planes = false) {
  TapAxes axes;
  for (int axis = 0; axis < (planes ? 2 : 1); ++axis) {
    axes.push_back({.outputs = input.shape()[axis], .output_pitch = output.strides[axis]});
    axes.back().MapInput(0, IndexList::Identity(input.shape()[axis]), input.strides[axis]);
  }
  size_t index = 2;
  for (const WindowAxis& axis : window) {
    axes.push_back({axis.output, axis.kernel, axis.stride, axis.dilation, output.strides[index]});
    axes.back().MapInput(-axis.pad_begin, IndexList::Identity(axis.input), input.strides[index]);
    ++index;
  }
  return axes;
}

class PoolKernel : public Kernel {
 protected:
  PoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, int64_t fill_floats)
      : simd_(cpu.simd),
        how_(op.pooling() == Pooling::kMax ? Combination::kMax : Combination::kSum),
        fill_(ScratchVector<float>(fill_floats,
                                   how_ == Combination::kMax ? -std::numeric_limits<float>::infinity() : 0)) {
    for (const WindowAxis& axis : window) {
      counts_.push_back(op.counts_padding() ? TapCounts(axis, -axis.pad_begin, axis.input + axis.pad_end)
                                            : TapCounts(axis, 0, axis.input));
    }
    info_.name = how_ == Combination::kMax ? "max pool" : "average pool";
  }

  // Of an average, where only the first `axes` spatial axes count.
  float Share(int64_t position, size_t axes) const {
    int64_t count = 1;
    for (const auto& axis : std::views::reverse(std::span(counts_).first(axes))) {
      count *= axis[position % std::ssize(axis)];
      position /= std::ssize(axis);
    }
    return 1 / static_cast<float>(count);
  }

  const Routines& simd_;
  Combination how_;
  std::vector<float> fill_;
  ScratchLayout worker_;
  std::vector<std::vector<int64_t>> counts_;  // By spatial axis and output: its factor of the divisor.
};

// The channels are last, and fill the vectors.
class PixelPoolKernel final : public PoolKernel {
 public:
  PixelPoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, const Operands& operands)
      : PoolKernel(cpu, op, window, operands.inputs[0].shape()[1]),
        table_(AxesOf(window, operands.inputs[0], operands.outputs[0]), kMostRows, 0, worker_) {
    info_.worker_scratch_bytes = worker_.bytes();
  }

  void Run(const KernelContext& context) const override {
    const int64_t channels = std::ssize(fill_);
    const int64_t blocks = CeilDiv(table_.pixels(), kMostRows);
    context.threads().ParallelFor(
        blocks, kMostRows * table_.taps() * (channels / 4 + 2), [&](int64_t begin, int64_t end, int worker) {
          for (int64_t index = begin; index < end; ++index) {
            const Range pixels = PartOf(table_.pixels(), blocks, index);
            const WindowTable::Block block =
                table_.Build(context.input<float>(0), fill_.data(), pixels, context.scratch_of(worker));
            std::array<float, kMostRows> factors;
            for (int64_t row = 0; row < pixels.size(); ++row)
              factors[row] = how_ == Combination::kSum ? Share(pixels.begin + row, counts_.size()) : 1;
            simd_.combine_taps(how_,
                               {.table = block.table, .pitch = block.pitch, .taps = table_.taps(), .depth = channels},
                               factors.data(), {context.output<float>(), 0, block.output_offsets}, pixels.size());
          }
        });
  }

 private:
  WindowTable table_;
};

// Planes, whose lines fill the vectors. The lines under a window are combined, and then the taps along the result.
class PlanePoolKernel final : public PoolKernel {
 public:
  PlanePoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, const Operands& operands)
      : PoolKernel(cpu, op, window, window.back().input),
        line_(window.back()),
        starts_((line_.output - 1) * line_.stride + 1),
        padded_floats_(std::max(line_.pad_begin + line_.input, starts_ - 1 + Extent(line_))),
        lines_(LinesOf(window, operands), 1, 0, worker_),
        taps_(worker_.Add<const float*>(line_.kernel)),
        padded_(worker_.Add<float>(padded_floats_)),
        combined_(worker_.Add<float>(starts_)) {
    for (const int64_t count : counts_.back()) shares_.push_back(1 / static_cast<float>(count));
    info_.worker_scratch_bytes = worker_.bytes();
  }

  void Run(const KernelContext& context) const override {
    const int64_t cycles = line_.input * (lines_.taps() + line_.kernel) / 8 + 100;
    context.threads().ParallelFor(lines_.pixels(), cycles, [&](int64_t begin, int64_t end, int worker) {
      std::byte* scratch = context.scratch_of(worker);
      float* padded = padded_.In(scratch);
      std::fill_n(padded, padded_floats_, fill_[0]);
      for (int64_t tap = 0; tap < line_.kernel; ++tap) taps_.In(scratch)[tap] = padded + tap * line_.dilation;
      for (int64_t line = begin; line < end; ++line) PoolLine(context, line, scratch);
    });
  }

 private:
  static TapAxes LinesOf(const Window& window, const Operands& operands) {
    TapAxes axes = AxesOf(window, operands.inputs[0], operands.outputs[0], true);
    axes.back() = {.inputs = IndexList::Identity(1)};
    return axes;
  }

  void PoolLine(const KernelContext& context, int64_t line, std::byte* scratch) const {
    const WindowTable::Block block = lines_.Build(context.input<float>(0), fill_.data(), {line, line + 1}, scratch);
    const float share = how_ == Combination::kSum ? Share(line, counts_.size() - 1) : 1;
    simd_.combine_taps(how_, {.table = block.table, .pitch = block.pitch, .taps = lines_.taps(), .depth = line_.input},
                       &share, {padded_.In(scratch) + line_.pad_begin}, 1);
    float* output = context.output<float>() + block.output_offsets[0];
    float* combined = line_.stride == 1 ? output : combined_.In(scratch);
    simd_.combine_taps(how_, {.table = taps_.In(scratch), .pitch = 1, .taps = line_.kernel, .depth = starts_}, nullptr,
                       {combined}, 1);
    for (int64_t at = 0; at < line_.output && line_.stride > 1; ++at) output[at] = combined[at * line_.stride];
    if (how_ != Combination::kSum) return;
    const std::array<Stream, 2> factors = {Stream{output}, Stream{shares_.data()}};
    simd_.apply(Function::kMul, 0, 0, factors.data(), output, line_.output);
  }

  WindowAxis line_;  // The last axis.
  int64_t starts_;   // The windows along it, were the stride 1.
  int64_t padded_floats_;
  WindowTable lines_;
  ScratchLayout::Part<const float*> taps_;
  ScratchLayout::Part<float> padded_;
  ScratchLayout::Part<float> combined_;
  std::vector<float> shares_;  // Along the line.
};

}  // namespace

std::optional<Offer> ConsiderPool(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* pool = As<PoolOp>(op);
  if (pool == nullptr || pool->pooling() == Pooling::kLp || operands.outputs.size() > 1 ||
      operands.inputs[0].dtype() != DType::kFloat32) {
    return std::nullopt;
  }
  Window window = pool->Geometry(operands.Tensors());
  if (!TablesFit(window)) return std::nullopt;
  // Left to the reference: windows too large for a float32 sum, and those that hold nothing but padding.
  constexpr int64_t kMostTaps = 4096;
  int64_t taps = 1;
  for (const WindowAxis& axis : window) {
    const std::vector<int64_t> counts = TapCounts(axis, 0, axis.input);
    taps *= std::min(axis.kernel, kMostTaps + 1);
    if (taps > kMostTaps || std::count(counts.begin(), counts.end(), 0) > 0) return std::nullopt;
  }
  // Planes suit few channels, and long lines that lie so already; a wide stride would waste most of their sums.
  const Operand& input = operands.inputs[0];
  const WindowAxis& line = window.back();
  const bool suits = input.shape()[1] <= cpu.simd.lanes / 4
                         ? line.input >= cpu.simd.lanes
                         : input.strides.back() == 1 && line.input >= 8 * cpu.simd.lanes;
  const bool planes = suits && line.stride <= 4;
  const LayoutNeed need =
      LayoutNeed::UnitStride(planes ? RowMajorOrder(input.rank()) : ChannelsLastOrder(input.rank()));
  return Offer{{need},
               {need},
               {},
               [&cpu, pool, planes, window = std::move(window)](const Operands& placed,
                                                                WeightCache&) -> std::unique_ptr<Kernel> {
                 if (planes) return std::make_unique<PlanePoolKernel>(cpu, *pool, window, placed);
                 return std::make_unique<PixelPoolKernel>(cpu, *pool, window, placed);
               }};
}

}  // namespace ortlite::cpu
