#include "backends/cpu/window/plane_pool.h"

#include <bit>
#include <cmath>
#include <utility>

#include "backends/cpu/simd/window_lines.h"
#include "backends/cpu/window/volume.h"

namespace ortlite::cpu {
namespace {

// A line of the output, and the taps along the depth and the height that lie in the input.
struct OutputLine {
  int64_t plane = 0;  // Counts the images and channels.
  int64_t z = 0;
  int64_t y = 0;
  Range depth_taps;
  Range height_taps;
};

// Shares out the lines of the output. A long line goes in pieces, so that nothing here grows with it.
class LinePoolKernel : public Kernel {
 public:
  void Run(const KernelContext& context) const final {
    const int64_t lines = planes_ * axes_[0].output * axes_[1].output;
    context.threads().ParallelFor(
        CeilDiv(width().output, piece_) * lines, cycles_, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t piece = begin / lines; piece * lines < end; ++piece) {
            PoolLines(context, {std::max<int64_t>(begin - piece * lines, 0), std::min(end - piece * lines, lines)},
                      {piece * piece_, std::min((piece + 1) * piece_, width().output)}, context.scratch_of(worker));
          }
        });
  }

 protected:
  LinePoolKernel(const Window& window, const Operand& input)
      : axes_(VolumeOf(window)),
        planes_(ElementCount(input.shape(), 0, 2)),
        piece_(std::min<int64_t>(width().output, 2048)) {}

  // Computes the same `outputs` of each of the `lines`.
  virtual void PoolLines(const KernelContext& context, Range lines, Range outputs, std::byte* scratch) const = 0;

  const WindowAxis& width() const { return axes_[2]; }

  template <typename Visit>
  void ForEachLine(Range lines, const Visit& visit) const {
    const auto& [depth, height, across] = axes_;
    for (int64_t slice = lines.begin / height.output; slice * height.output < lines.end; ++slice) {
      OutputLine line{slice / depth.output, slice % depth.output};
      line.depth_taps = TapsWithin(depth, line.z, 0, depth.input);
      const int64_t end = std::min(height.output, lines.end - slice * height.output);
      for (line.y = std::max<int64_t>(lines.begin - slice * height.output, 0); line.y < end; ++line.y) {
        line.height_taps = TapsWithin(height, line.y, 0, height.input);
        visit(line);
      }
    }
  }

  Volume axes_;
  int64_t planes_;
  int64_t piece_;       // The most outputs of a line that are computed at once.
  int64_t cycles_ = 0;  // For those.
};

// Where the lines of an operand lie.
struct LinePitches {
  explicit LinePitches(const Operand& operand)
      : channels(operand.shape()[1]),
        image(operand.strides[0]),
        channel(operand.strides[1]),
        depth(operand.rank() > 4 ? operand.strides.end()[-3] : 0),
        row(operand.rank() > 3 ? operand.strides.end()[-2] : 0) {}

  int64_t OffsetOfPlane(int64_t plane) const { return plane / channels * image + plane % channels * channel; }

  int64_t channels;
  int64_t image;
  int64_t channel;
  int64_t depth;
  int64_t row;
};

class PlanePoolKernel final : public LinePoolKernel {
 public:
  PlanePoolKernel(const Cpu& cpu, const PoolOp& op, const Window& window, const Operands& operands)
      : LinePoolKernel(window, operands.inputs[0]),
        pool_line_(op.pooling() == Pooling::kMax ? WindowRoutinesFor(cpu.isa).max_line
                                                 : WindowRoutinesFor(cpu.isa).sum_line),
        pooling_(op.pooling()),
        counts_padding_(op.counts_padding()),
        input_(operands.inputs[0]),
        output_(operands.outputs[0]),
        padded_floats_(RoundUp(piece_, kMostLanes) * width().stride + Extent(width()) + kMostLanes) {
    ScratchLayout worker;
    padded_ = worker.Add<float>(padded_floats_);
    counts_ = worker.Add<float>(piece_);
    cycles_ = piece_ * (width().stride * axes_[0].kernel * axes_[1].kernel + width().kernel) / 8 + 60;
    info_ = {KernelName(pooling_), 0, worker.bytes()};
  }

 private:
  void PoolLines(const KernelContext& context, Range lines, Range outputs, std::byte* scratch) const override {
    const int64_t origin = InputOf(width(), outputs.begin, 0);  // The input that padded[0] stands for.
    const Range inputs{std::max<int64_t>(origin, 0),
                       std::min(InputOf(width(), outputs.end - 1, width().kernel - 1) + 1, width().input)};
    PooledLine pooled{.plane_pitch = axes_[0].dilation * input_.depth,
                      .row_pitch = axes_[1].dilation * input_.row,
                      .inputs = inputs.size(),
                      .padded = padded_.In(scratch),
                      .lead = inputs.begin - origin,
                      .taps = width().kernel,
                      .dilation = width().dilation,
                      .stride = width().stride,
                      .counts = pooling_ == Pooling::kAverage ? CountsOf(outputs, counts_.In(scratch)) : nullptr,
                      .outputs = outputs.size()};
    std::fill_n(pooled.padded, pooled.lead, PaddingOf(pooling_));
    std::fill(pooled.padded + pooled.lead + pooled.inputs, pooled.padded + padded_floats_, PaddingOf(pooling_));
    int64_t plane = -1;
    const float* input = nullptr;
    float* output = nullptr;
    ForEachLine(lines, [&](const OutputLine& line) {
      if (std::exchange(plane, line.plane) != line.plane) {
        input = context.input<float>(0) + input_.OffsetOfPlane(plane) + inputs.begin;
        output = context.output<float>() + output_.OffsetOfPlane(plane) + outputs.begin;
      }
      pooled.input = input + InputOf(axes_[0], line.z, line.depth_taps.begin) * input_.depth +
                     InputOf(axes_[1], line.y, line.height_taps.begin) * input_.row;
      pooled.planes = line.depth_taps.size();
      pooled.rows = line.height_taps.size();
      pooled.outer_count =
          static_cast<float>(counts_padding_ ? CountedTaps(axes_[0], line.z, true) * CountedTaps(axes_[1], line.y, true)
                                             : pooled.planes * pooled.rows);
      pooled.output = output + line.z * output_.depth + line.y * output_.row;
      pool_line_(pooled);
    });
  }

  const float* CountsOf(Range outputs, float* counts) const {
    std::fill_n(counts, RoundUp(outputs.size(), kMostLanes), static_cast<float>(width().kernel));
    const auto count = [&](int64_t begin, int64_t end) {
      for (int64_t output = std::max(begin, outputs.begin); output < std::min(end, outputs.end); ++output)
        counts[output - outputs.begin] = static_cast<float>(CountedTaps(width(), output, counts_padding_));
    };
    // The others have their first and their last tap in the input.
    count(0, OutputsInside(width(), 0).begin);
    const Range last = OutputsInside(width(), width().kernel - 1);
    count(last.size() > 0 ? last.end : 0, width().output);
    return counts;
  }

  void (*pool_line_)(const PooledLine& line);
  Pooling pooling_;
  bool counts_padding_;
  LinePitches input_;
  LinePitches output_;
  int64_t padded_floats_;
  ScratchLayout::Part<float> padded_;
  ScratchLayout::Part<float> counts_;
};

// For row-major operands. Each tap is a pass over a line's outputs, so no step waits for the one before it.
class TapByTapKernel final : public LinePoolKernel {
 public:
  TapByTapKernel(const PoolOp& op, const Window& window, const Operands& operands)
      : LinePoolKernel(window, operands.inputs[0]),
        finds_maxima_(op.pooling() == Pooling::kMax),
        squares_(op.power() == 2),
        plane_size_(axes_[0].input * axes_[1].input * width().input),
        index_pitches_(DenseStrides({axes_[0].input, axes_[1].input, width().input},
                                    op.column_major_indices() ? AxisOrder{2, 1, 0} : RowMajorOrder(3))) {
    cycles_ = 2 * piece_ * axes_[0].kernel * axes_[1].kernel * width().kernel + 60;
    info_ = {KernelName(op.pooling()), 0, finds_maxima_ ? 0 : ByteCount(DType::kFloat64, piece_)};
  }

 private:
  // The inputs that one tap gives to some consecutive outputs, the first of which is `skipped` into the piece.
  struct TapRun {
    const float* values;
    int64_t index;  // Of the first, as MaxPool counts.
    int64_t skipped;
    int64_t count;
  };

  void PoolLines(const KernelContext& context, Range lines, Range outputs, std::byte* scratch) const override {
    int64_t first = lines.begin * width().output + outputs.begin;
    ForEachLine(lines, [&](const OutputLine& line) {
      float* output = context.output<float>() + first;
      if (finds_maxima_) {
        FindMaxima(context.input<float>(0), line, outputs, output, context.output<int64_t>(1) + first);
      } else {
        FindNorms(context.input<float>(0), line, outputs, output, reinterpret_cast<double*>(scratch));
      }
      first += width().output;
    });
  }

  template <typename Visit>
  void ForEachTap(const float* input, const OutputLine& line, Range outputs, const Visit& visit) const {
    for (int64_t depth_tap = line.depth_taps.begin; depth_tap < line.depth_taps.end; ++depth_tap) {
      for (int64_t height_tap = line.height_taps.begin; height_tap < line.height_taps.end; ++height_tap) {
        const int64_t z = InputOf(axes_[0], line.z, depth_tap);
        const int64_t y = InputOf(axes_[1], line.y, height_tap);
        for (int64_t tap = 0; tap < width().kernel; ++tap) {
          const Range inside = OutputsInside(width(), tap);
          const Range served{std::max(inside.begin, outputs.begin), std::min(inside.end, outputs.end)};
          if (served.size() <= 0) continue;
          const int64_t x = InputOf(width(), served.begin, tap);
          const int64_t plane = line.plane * plane_size_;
          visit(TapRun{input + plane + (z * axes_[1].input + y) * width().input + x,
                       plane + z * index_pitches_[0] + y * index_pitches_[1] + x * index_pitches_[2],
                       served.begin - outputs.begin, served.size()});
        }
      }
    }
  }

  // The first tap with the maximum, or with a NaN.
  void FindMaxima(const float* input, const OutputLine& line, Range outputs, float* maxima, int64_t* indices) const {
    std::fill_n(maxima, outputs.size(), PaddingOf(Pooling::kMax));
    std::fill_n(indices, outputs.size(), -1);
    ForEachTap(
        input, line, outputs, [=, stride = width().stride, step = width().stride * index_pitches_[2]](TapRun run) {
          for (int64_t i = 0; i < run.count; ++i) {
            const float value = run.values[i * stride];
            float& best = maxima[run.skipped + i];
            int64_t& index = indices[run.skipped + i];
            // Bits and not branches, since the winner cannot be foreseen.
            const int64_t wins = (index >> 63) | -(int64_t{!(value <= best)} & int64_t{!std::isnan(best)});
            const auto bits = std::bit_cast<int32_t>(best);
            best = std::bit_cast<float>(bits ^ ((bits ^ std::bit_cast<int32_t>(value)) & static_cast<int32_t>(wins)));
            index ^= (index ^ (run.index + i * step)) & wins;
          }
        });
  }

  // In double, where no square overflows or vanishes.
  void FindNorms(const float* input, const OutputLine& line, Range outputs, float* norms, double* sums) const {
    std::fill_n(sums, outputs.size(), 0);
    ForEachTap(input, line, outputs, [sums, stride = width().stride, squares = squares_](TapRun run) {
      for (int64_t i = 0; i < run.count; ++i) {
        const double value = run.values[i * stride];
        sums[run.skipped + i] += squares ? value * value : std::abs(value);
      }
    });
    for (int64_t i = 0; i < outputs.size(); ++i) norms[i] = static_cast<float>(squares_ ? std::sqrt(sums[i]) : sums[i]);
  }

  bool finds_maxima_;
  bool squares_;
  int64_t plane_size_;
  Strides index_pitches_;
};

}  // namespace

std::unique_ptr<Kernel> PreparePlanePool(const Cpu& cpu, const PoolOp& op, const Window& window,
                                         const Operands& operands) {
  return std::make_unique<PlanePoolKernel>(cpu, op, window, operands);
}

std::optional<Offer> OfferTapByTap(const PoolOp& op, const Window& window, const Operands& operands) {
  if (op.power() != 1 && op.power() != 2) return std::nullopt;
  const LayoutNeed dense = LayoutNeed::Dense(RowMajorOrder(operands.inputs[0].rank()));
  return Offer{
      {dense}, std::vector(operands.outputs.size(), dense), {}, [&op, window](const Operands& placed, WeightCache&) {
        return std::make_unique<TapByTapKernel>(op, window, placed);
      }};
}

}  // namespace ortlite::cpu
