// MaxPool and AveragePool of any rank, on channels-last data.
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

TapAxes AxesOf(const Window& window, const Operand& input, const Operand& output) {
  TapAxes axes = {{.outputs = input.shape()[0], .output_pitch = output.strides[0]}};
  axes[0].MapInput(0, IndexList::Identity(input.shape()[0]), input.strides[0]);
  for (const WindowAxis& axis : window) {
    const size_t index = axes.size() + 1;
    axes.push_back({axis.output, axis.kernel, axis.stride, axis.dilation, output.strides[index]});
    axes.back().MapInput(-axis.pad_begin, IndexList::Identity(axis.input), input.strides[index]);
  }
  return axes;
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, const Operands& operands)
      : simd_(cpu.simd),
        how_(op.pooling() == Pooling::kMax ? Combination::kMax : Combination::kSum),
        fill_(ScratchVector<float>(operands.inputs[0].shape()[1],
                                   how_ == Combination::kMax ? -std::numeric_limits<float>::infinity() : 0)),
        table_(AxesOf(window, operands.inputs[0], operands.outputs[0]), kMostRows, 0, worker_) {
    for (const WindowAxis& axis : window) {
      counts_.push_back(op.counts_padding() ? TapCounts(axis, -axis.pad_begin, axis.input + axis.pad_end)
                                            : TapCounts(axis, 0, axis.input));
    }
    info_ = {how_ == Combination::kMax ? "max pool" : "average pool", 0, worker_.bytes()};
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
              factors[row] = how_ == Combination::kSum ? Share(pixels.begin + row) : 1;
            simd_.combine_taps(how_,
                               {.table = block.table, .pitch = block.pitch, .taps = table_.taps(), .depth = channels},
                               factors.data(), {context.output<float>(), 0, block.output_offsets}, pixels.size());
          }
        });
  }

 private:
  float Share(int64_t pixel) const {
    int64_t count = 1;
    for (const auto& axis : std::views::reverse(counts_)) {
      count *= axis[pixel % std::ssize(axis)];
      pixel /= std::ssize(axis);
    }
    return 1 / static_cast<float>(count);
  }

  const Routines& simd_;
  Combination how_;
  std::vector<float> fill_;
  ScratchLayout worker_;
  WindowTable table_;
  std::vector<std::vector<int64_t>> counts_;  // By spatial axis and output: its factor of the divisor.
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
  const LayoutNeed channels_last = LayoutNeed::UnitStride(ChannelsLastOrder(operands.inputs[0].rank()));
  return Offer{{channels_last},
               {channels_last},
               {},
               [&cpu, pool, window = std::move(window)](const Operands& placed, WeightCache&) {
                 return std::make_unique<PoolKernel>(cpu, *pool, window, placed);
               }};
}

}  // namespace ortlite::cpu
