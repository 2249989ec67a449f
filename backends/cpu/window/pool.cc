// The pools of any rank: which kernel takes which, and the one for channels last.
#include "ops/nn/pool.h"

#include <ranges>
#include <utility>

#include "backends/cpu/window/plane_pool.h"
#include "backends/cpu/window/volume.h"
#include "backends/cpu/window/window_table.h"
#include "core/system/scratch.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostRows = 64;

bool HasWindowOfPaddingAlone(const WindowAxis& axis) {
  // Of the windows that start in the input or behind it, the last is the first to miss it.
  for (int64_t output = 0; output < axis.output && output * axis.stride < axis.pad_begin; ++output) {
    if (TapsWithin(axis, output, 0, axis.input).size() == 0) return true;
  }
  return TapsWithin(axis, axis.output - 1, 0, axis.input).size() == 0;
}

TapAxes AxesOf(const Window& window, const Operand& input, const Operand& output) {
  TapAxes axes = {{.outputs = input.shape()[0], .output_pitch = output.strides[0]}};
  axes.back().MapInput(0, IndexList::Identity(input.shape()[0]), input.strides[0]);
  size_t index = 2;
  for (const WindowAxis& axis : window) {
    axes.push_back({axis.output, axis.kernel, axis.stride, axis.dilation, output.strides[index]});
    axes.back().MapInput(-axis.pad_begin, IndexList::Identity(axis.input), input.strides[index]);
    ++index;
  }
  return axes;
}

// For data with channels last: each lane has a channel.
class PixelPoolKernel final : public Kernel {
 public:
  PixelPoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, const Operands& operands)
      : simd_(cpu.simd),
        how_(op.pooling() == Pooling::kMax ? Combination::kMax : Combination::kSum),
        fill_(ScratchVector<float>(operands.inputs[0].shape()[1], PaddingOf(op.pooling()))),
        window_(window),
        divides_(op.pooling() == Pooling::kAverage),
        counts_padding_(op.counts_padding()),
        table_(AxesOf(window, operands.inputs[0], operands.outputs[0]), kMostRows, 0, worker_) {
    info_ = {KernelName(op.pooling()), 0, worker_.bytes()};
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
            std::array<float, kMostRows> divisors;
            if (divides_) FindDivisorsOf(pixels, divisors.data());
            simd_.combine_taps(how_,
                               {.table = block.table, .pitch = block.pitch, .taps = table_.taps(), .depth = channels},
                               divides_ ? divisors.data() : nullptr, {context.output<float>(), 0, block.output_offsets},
                               pixels.size());
          }
        });
  }

 private:
  void FindDivisorsOf(Range pixels, float* divisors) const {
    const int64_t width = window_.back().output;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const Range outputs{pixel % width, std::min(width, pixel % width + pixels.end - pixel)};
      FindDivisors(pixel / width, outputs, divisors + (pixel - pixels.begin));
      pixel += outputs.size();
    }
  }

  // An average is divided by the product of these over the axes.
  int64_t Count(const WindowAxis& axis, int64_t output) const { return CountedTaps(axis, output, counts_padding_); }

  // Sets the divisors of `outputs` along the last axis, in the `line`th line of the output.
  void FindDivisors(int64_t line, Range outputs, float* divisors) const {
    const int64_t outer = OuterCount(line);
    const WindowAxis& axis = window_.back();
    const auto divisor = [&](int64_t output) { return static_cast<float>(outer * Count(axis, output)); };
    // Between two windows that lie wholly in the input, all do.
    const auto whole = [&](int64_t output) { return TapsWithin(axis, output, 0, axis.input).size() == axis.kernel; };
    Range inner = outputs;
    for (; inner.size() > 0 && !whole(inner.begin); ++inner.begin)
      divisors[inner.begin - outputs.begin] = divisor(inner.begin);
    for (; inner.size() > 0 && !whole(inner.end - 1); --inner.end)
      divisors[inner.end - 1 - outputs.begin] = divisor(inner.end - 1);
    std::fill_n(divisors + (inner.begin - outputs.begin), inner.size(), static_cast<float>(outer * axis.kernel));
  }

  // The product of the counts along all axes but the last.
  int64_t OuterCount(int64_t line) const {
    int64_t count = 1;
    for (const WindowAxis& axis : std::views::reverse(std::span(window_).first(window_.size() - 1))) {
      count *= Count(axis, line % axis.output);
      line /= axis.output;
    }
    return count;
  }

  const Routines& simd_;
  Combination how_;
  std::vector<float> fill_;
  Window window_;
  bool divides_;
  bool counts_padding_;
  ScratchLayout worker_;
  WindowTable table_;
};

}  // namespace

std::optional<Offer> ConsiderPool(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* pool = As<PoolOp>(op);
  if (pool == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  Window window = pool->Geometry(operands.Tensors());
  if (!TablesFit(window)) return std::nullopt;
  // Left to the reference: windows too large for a float32 sum, and those that hold nothing but padding.
  constexpr int64_t kMostTaps = 4096;
  int64_t taps = 1;
  for (const WindowAxis& axis : window) {
    taps *= std::min(axis.kernel, kMostTaps + 1);
    if (taps > kMostTaps || HasWindowOfPaddingAlone(axis)) return std::nullopt;
  }
  const bool is_volume = window.size() <= kVolumeAxes;
  if (pool->pooling() == Pooling::kLp || operands.outputs.size() > 1)
    return is_volume ? OfferTapByTap(*pool, window, operands) : std::nullopt;
  // Planes suit few channels, and long lines that are row-major already; a wide stride would waste most of their sums.
  const Operand& input = operands.inputs[0];
  const WindowAxis& line = window.back();
  const bool suits = input.shape()[1] <= cpu.simd.lanes / 4
                         ? line.input >= cpu.simd.lanes
                         : input.strides.back() == 1 && line.input >= std::min<int64_t>(8 * cpu.simd.lanes, 64);
  const bool planes = is_volume && suits && line.stride <= 4;
  const LayoutNeed need =
      LayoutNeed::UnitStride(planes ? RowMajorOrder(input.rank()) : ChannelsLastOrder(input.rank()));
  return Offer{{need},
               {need},
               {},
               [&cpu, pool, planes, window = std::move(window)](const Operands& placed,
                                                                WeightCache&) -> std::unique_ptr<Kernel> {
                 if (planes) return PreparePlanePool(cpu, *pool, window, placed);
                 return std::make_unique<PixelPoolKernel>(cpu, *pool, window, placed);
               }};
}

}  // namespace ortlite::cpu
