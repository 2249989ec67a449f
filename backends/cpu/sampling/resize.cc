// Resize of float32. Each line of the output takes two steps: the lines of the input that it depends on are blended,
// and that blend is resampled. Resampling across the lanes is the slower step, so it comes first if the input has far
// fewer lines.
#include "backends/cpu/copy/sink.h"
#include "backends/cpu/sampling/resize_taps.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kPieceTaps = 2048;  // Their table stays in the first cache.

class ResizeKernel final : public Kernel {
 public:
  ResizeKernel(const Cpu& cpu, const ResizeLines& lines, const Operand& input, const Operand& output)
      : simd_(cpu.simd),
        run_(lines.run),
        line_floats_(lines.along().inputs * run_),
        outputs_(lines.along().outputs),
        output_pitch_(outputs_ > 1 ? output.strides[lines.order[lines.line]] : run_),
        resampler_(cpu, lines, output_pitch_),
        resampled_lines_(resampler_.uses_lanes() &&
                                 2 * (input.tensor.size() / line_floats_) <= output.tensor.size() / outputs_ / run_
                             ? input.tensor.size() / line_floats_
                             : 0),
        blends_(lines, resampled_lines_ > 0 ? outputs_ * run_ : line_floats_, output.strides),
        streams_(resampled_lines_ > 0 && output.tensor.byte_size() >= Sink::kStreamingBytes &&
                 IsDense(output.shape(), output.strides, lines.order)) {
    // The worker's scratch starts with a line: the sink's staging, or a blend.
    const int64_t blend_floats = blends_.taps() > 1 ? line_floats_ : 0;
    ScratchLayout worker;
    worker.Add<std::byte>(ByteCount(DType::kFloat32, streams_ ? outputs_ * run_ : blend_floats) + 2 * Sink::kLine);
    if (const AxisTaps& taps = resampler_.taps(); !taps.kept()) {
      piece_outputs_ = std::clamp<int64_t>(kPieceTaps / taps.count(), 1, outputs_);
      piece_offsets_ = worker.Add<int64_t>(piece_outputs_ * taps.count());
      piece_weights_ = worker.Add<float>(piece_outputs_ * taps.count());
    }
    info_ = {"resize float32", ByteCount(DType::kFloat32, resampled_lines_ * outputs_ * run_), worker.bytes()};
  }

  void Run(const KernelContext& context) const override {
    if (resampled_lines_ > 0) return ResampleAndBlend(context);
    if (!resampler_.taps().kept()) return RunInPieces(context);
    context.threads().ParallelFor(blends_.lines(), (line_floats_ + outputs_ * run_) / 2,
                                  [&](int64_t begin, int64_t end, int worker) {
                                    auto* buffer = reinterpret_cast<float*>(context.scratch_of(worker));
                                    blends_.ForEach({begin, end}, [&](int64_t base, const Taps& taps, int64_t target) {
                                      resampler_.Run(Blend(context.input<float>(0) + base, taps, buffer, line_floats_),
                                                     context.output<float>() + target);
                                    });
                                  });
  }

 private:
  // For lines too long for a table. The taps of a piece are worked out once for all the lines that a thread takes.
  void RunInPieces(const KernelContext& context) const {
    const int64_t lines = blends_.lines();
    const int64_t cycles = piece_outputs_ * resampler_.taps().count() * (run_ / 4 + 2);
    context.threads().ParallelFor(
        CeilDiv(outputs_, piece_outputs_) * lines, cycles, [&](int64_t begin, int64_t end, int worker) {
          for (int64_t piece = begin / lines; piece * lines < end; ++piece) {
            ResizePiece(context, {std::max<int64_t>(begin - piece * lines, 0), std::min(end - piece * lines, lines)},
                        {piece * piece_outputs_, std::min((piece + 1) * piece_outputs_, outputs_)},
                        context.scratch_of(worker));
          }
        });
  }

  // Computes the same `outputs` of each of the `lines`.
  void ResizePiece(const KernelContext& context, Range lines, Range outputs, std::byte* scratch) const {
    const std::span<int64_t> offsets(piece_offsets_.In(scratch), outputs.size() * resampler_.taps().count());
    const Taps taps = resampler_.taps().Compute(outputs, offsets.data(), piece_weights_.In(scratch));
    // Only this part of a line is read. A crop may run backwards.
    const int64_t first = std::min(offsets.front(), offsets[offsets.size() - taps.count]);
    const int64_t floats = std::max(offsets.back(), offsets[taps.count - 1]) + run_ - first;
    for (int64_t& offset : offsets) offset -= first;
    blends_.ForEach(lines, [&](int64_t base, const Taps& blended, int64_t target) {
      const float* blend =
          Blend(context.input<float>(0) + base + first, blended, reinterpret_cast<float*>(scratch), floats);
      resampler_.Run(blend, taps, outputs.size(), context.output<float>() + target + outputs.begin * output_pitch_);
    });
  }

  void ResampleAndBlend(const KernelContext& context) const {
    const int64_t floats = outputs_ * run_;
    auto* resampled = reinterpret_cast<float*>(context.scratch);
    context.threads().ParallelFor(
        resampled_lines_, floats * resampler_.taps().count() / 4 + 20, [&](int64_t begin, int64_t end, int) {
          for (int64_t line = begin; line < end; ++line)
            resampler_.Run(context.input<float>(0) + line * line_floats_, resampled + line * floats);
        });
    context.threads().ParallelFor(blends_.lines(), floats / 2 + 30, [&](int64_t begin, int64_t end, int worker) {
      constexpr int64_t kFloat = sizeof(float);
      Sink sink(simd_, context.output<std::byte>(), streams_ ? context.scratch_of(worker) : nullptr);
      blends_.ForEach({begin, end}, [&](int64_t base, const Taps& taps, int64_t target) {
        auto* output = reinterpret_cast<float*>(sink.Reserve(target * kFloat));
        const float* blend = Blend(resampled + base, taps, output, floats);
        if (blend != output) std::copy_n(blend, floats, output);
        sink.Commit(floats * kFloat);
      });
      sink.Close();
    });
  }

  // The blend is in `buffer`, unless it is one of the input's lines.
  const float* Blend(const float* input, const Taps& taps, float* buffer, int64_t floats) const {
    if (taps.count == 1) return input + taps.offsets[0];
    simd_.interpolate(input, taps.offsets, taps.weights, taps.count, {buffer}, 1, floats);
    return buffer;
  }

  const Routines& simd_;
  int64_t run_;
  int64_t line_floats_;
  int64_t outputs_;
  int64_t output_pitch_;
  LineResampler resampler_;
  int64_t resampled_lines_;  // The number of the input's lines if they are resampled first, and else 0.
  LineBlends blends_;
  bool streams_;
  int64_t piece_outputs_ = 0;
  ScratchLayout::Part<int64_t> piece_offsets_;
  ScratchLayout::Part<float> piece_weights_;
};

}  // namespace

std::optional<Offer> ConsiderResize(const Cpu& cpu, const Op& op, const Operands& operands) {
  if (As<ResamplingOp>(op) == nullptr || operands.inputs[0].dtype() != DType::kFloat32) return std::nullopt;
  const std::optional<ResizeLines> lines = ResizeLines::Of(op, operands);
  if (!lines) return std::nullopt;
  const LayoutNeed dense = LayoutNeed::Dense(lines->order);
  return Offer{{dense},
               {lines->line + 2 == operands.inputs[0].rank() ? LayoutNeed::UnitStride(lines->order) : dense},
               {},
               [&cpu, lines = *lines](const Operands& placed, WeightCache&) {
                 return std::make_unique<ResizeKernel>(cpu, lines, placed.inputs[0], placed.outputs[0]);
               }};
}

}  // namespace ortlite::cpu
