// Resize in whatever axis order arrives. Each line of the output takes two steps: the lines of the input that it
// depends on are blended, and that blend is resampled along the innermost axis that changes. Where that is the
// innermost of all, it goes one element at a time, and so comes first if the input has far fewer lines.
#include "ops/nn/resize.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/sink.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostBlended = 256;

struct Taps {
  int64_t count = 1;
  std::vector<int64_t> offsets;  // [output][tap]
  std::vector<float> weights;
};

Taps TapsOf(const ResizeAxis& axis, int64_t stride) {
  Taps taps{axis.taps, axis.sources, {axis.weights.begin(), axis.weights.end()}};
  for (int64_t& offset : taps.offsets) offset *= stride;
  return taps;
}

class ResizeKernel final : public Kernel {
 public:
  // `line` is the position in `order` of the axis along a line.
  ResizeKernel(const Cpu& cpu, const std::vector<ResizeAxis>& axes, const Operands& operands, const AxisOrder& order,
               int line)
      : simd_(cpu.simd) {
    const Operand& input = operands.inputs[0];
    const Operand& output = operands.outputs[0];
    const Strides strides = DenseStrides(input.shape(), order);
    run_ = strides[order[line]];
    line_taps_ = TapsOf(axes[order[line]], run_);
    line_floats_ = input.shape()[order[line]] * run_;
    outputs_ = output.shape()[order[line]];
    output_pitch_ = output.strides[order[line]];
    const int64_t lines = input.tensor.size() / line_floats_;
    if (run_ == 1 && output_pitch_ == 1 && 2 * lines <= output.tensor.size() / outputs_) resampled_lines_ = lines;
    for (int position = 0; position < line; ++position) {
      const int64_t stride = strides[order[position]];
      outer_taps_.push_back(
          TapsOf(axes[order[position]], resampled_lines_ > 0 ? stride / line_floats_ * outputs_ : stride));
      outer_sizes_.push_back(output.shape()[order[position]]);
      outer_strides_.push_back(output.strides[order[position]]);
    }
    streams_ = resampled_lines_ > 0 && output.tensor.byte_size() >= Sink::kStreamingBytes &&
               IsDense(output.shape(), output.strides, order);
    info_ = {"resize", ByteCount(DType::kFloat32, resampled_lines_ * outputs_),
             ByteCount(DType::kFloat32, streams_ ? outputs_ : line_floats_) + 2 * Sink::kLine};
  }

  void Run(const KernelContext& context) const override {
    if (resampled_lines_ > 0) return ResampleAndBlend(context);
    context.threads().ParallelFor(
        ElementCount(outer_sizes_), (line_floats_ + outputs_ * run_) / 2, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t line = begin; line < end; ++line) {
            const float* blend = Blend(context.input<float>(0), line,
                                       reinterpret_cast<float*>(context.scratch_of(worker)), line_floats_);
            Resample(blend, {context.output<float>() + OffsetAt(line, outer_sizes_, outer_strides_), output_pitch_});
          }
        });
  }

 private:
  void ResampleAndBlend(const KernelContext& context) const {
    auto* resampled = reinterpret_cast<float*>(context.scratch);
    context.threads().ParallelFor(
        resampled_lines_, 2 * outputs_ * line_taps_.count, [&](int64_t begin, int64_t end, int) {
          for (int64_t line = begin; line < end; ++line)
            Resample(context.input<float>(0) + line * line_floats_, {resampled + line * outputs_, 1});
        });
    context.threads().ParallelFor(
        ElementCount(outer_sizes_), outputs_ / 2 + 30, [&](int64_t begin, int64_t end, int worker) {
          constexpr int64_t kFloat = sizeof(float);
          Sink sink(simd_, context.output<std::byte>(), streams_ ? context.scratch_of(worker) : nullptr);
          for (int64_t line = begin; line < end; ++line) {
            auto* output =
                reinterpret_cast<float*>(sink.Reserve(OffsetAt(line, outer_sizes_, outer_strides_) * kFloat));
            const float* blend = Blend(resampled, line, output, outputs_);
            if (blend != output) std::copy_n(blend, outputs_, output);
            sink.Commit(outputs_ * kFloat);
          }
          sink.Close();
        });
  }

  const float* Blend(const float* input, int64_t line, float* buffer, int64_t floats) const {
    std::array<int64_t, kMostBlended> offsets;
    std::array<float, kMostBlended> weights;
    offsets[0] = 0;
    weights[0] = 1;
    int64_t count = 1;
    for (size_t axis = outer_sizes_.size(); axis-- > 0; line /= outer_sizes_[axis]) {
      const Taps& taps = outer_taps_[axis];
      const int64_t first = line % outer_sizes_[axis] * taps.count;
      for (int64_t tap = taps.count; tap-- > 0;) {
        for (int64_t i = 0; i < count; ++i) {
          offsets[tap * count + i] = offsets[i] + taps.offsets[first + tap];
          weights[tap * count + i] = weights[i] * taps.weights[first + tap];
        }
      }
      count *= taps.count;
    }
    if (count == 1) return input + offsets[0];
    simd_.interpolate(input, offsets.data(), weights.data(), count, {buffer}, 1, floats);
    return buffer;
  }

  void Resample(const float* line, const Rows& output) const {
    const Taps& taps = line_taps_;
    if (run_ > 1)
      return simd_.interpolate(line, taps.offsets.data(), taps.weights.data(), taps.count, output, outputs_, run_);
    for (int64_t index = 0; index < outputs_; ++index) {
      float sum = -0.0F;
      for (int64_t tap = index * taps.count; tap < (index + 1) * taps.count; ++tap) {
        if (taps.weights[tap] != 0) sum += line[taps.offsets[tap]] * taps.weights[tap];
      }
      output.data[index * output.pitch] = sum;
    }
  }

  const Routines& simd_;
  std::vector<Taps> outer_taps_;
  Shape outer_sizes_;
  Strides outer_strides_;  // Of the output.
  Taps line_taps_;
  int64_t run_ = 1;  // Floats inside the line's axis, which move together.
  int64_t line_floats_ = 0;
  int64_t resampled_lines_ = 0;  // Those of the input, if they are resampled first.
  int64_t outputs_ = 0;
  int64_t output_pitch_ = 0;
  bool streams_ = false;
};

}  // namespace

std::optional<Offer> ConsiderResize(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* resize = As<ResamplingOp>(op);
  if (resize == nullptr || operands.inputs[0].dtype() != DType::kFloat32 || operands.inputs[0].rank() == 0)
    return std::nullopt;
  const Operand& input = operands.inputs[0];
  std::vector<ResizeAxis> axes = resize->Axes(operands.Tensors());
  const AxisOrder order = OrderOf(input);
  int line = input.rank() - 1;
  while (line > 0 && !axes[order[line]].Changes(input.shape()[order[line]])) --line;
  int64_t blended = 1;
  for (int position = 0; position < input.rank(); ++position) {
    if (position < line) blended *= axes[order[position]].taps;
    if (blended > kMostBlended || !axes[order[position]].outside.empty()) return std::nullopt;
  }
  const LayoutNeed output = line + 2 == input.rank() ? LayoutNeed::UnitStride(order) : LayoutNeed::Dense(order);
  return Offer{{LayoutNeed::Dense(order)},
               {output},
               {},
               [&cpu, axes = std::move(axes), order, line](const Operands& placed, WeightCache&) {
                 return std::make_unique<ResizeKernel>(cpu, axes, placed, order, line);
               }};
}

}  // namespace ortlite::cpu
