// Resize that only picks elements, by their size, and Resize that interpolates bytes.
#include "backends/cpu/sampling/resize_elements.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/sampling/resize_taps.h"
#include "core/system/interruption.h"
#include "core/tensor/units.h"

namespace ortlite::cpu {
namespace {

class NearestKernel final : public Kernel {
 public:
  NearestKernel(const ResizeLines& lines, const Operand& output)
      : element_bytes_(BitWidth(output.dtype()) / 8),
        unit_bytes_(lines.run * element_bytes_),
        outputs_(lines.along().outputs),
        taps_(lines.along(), lines.run),
        sources_(lines, lines.along().inputs * lines.run, output.strides) {
    info_.name = fmt::format("resize {}", Name(output.dtype()));
  }

  void Run(const KernelContext& context) const override {
    const int64_t cycles = outputs_ * (1 + unit_bytes_ / 16) + 30;
    context.threads().ParallelFor(sources_.lines(), cycles, [&](int64_t begin, int64_t end, int) {
      const std::byte* last_source = nullptr;
      const std::byte* last_line = nullptr;
      sources_.ForEach({begin, end}, [&](int64_t base, const Taps& taps, int64_t target) {
        const std::byte* source = context.input<std::byte>(0) + (base + taps.offsets[0]) * element_bytes_;
        std::byte* line = context.output<std::byte>() + target * element_bytes_;
        if (source == last_source) {
          std::memcpy(line, last_line, outputs_ * unit_bytes_);
        } else {
          GatherUnits(source, std::span(taps_.From(0).offsets, outputs_), element_bytes_, unit_bytes_, line);
        }
        last_source = source;
        last_line = line;
      });
    });
  }

 private:
  int64_t element_bytes_;
  int64_t unit_bytes_;
  int64_t outputs_;
  AxisTaps taps_;
  LineBlends sources_;
};

// One output at a time, with the reference's sums in double, in its order.
class ExactBytes {
 public:
  ExactBytes(const ResizeLines& lines, const Operand& input, const Operand& output)
      : is_signed_(input.dtype() == DType::kInt8) {
    const Strides input_strides = DenseStrides(input.shape(), lines.order);
    const Strides output_strides = DenseStrides(output.shape(), lines.order);
    for (const bool shrinking : {true, false}) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        const ResizeSampler& sampler = lines.axes[axis];
        if ((sampler.outputs < sampler.inputs) == shrinking && (sampler.outputs > 1 || !sampler.copies))
          passes_.push_back({sampler, input_strides[axis], output_strides[axis]});
      }
    }
  }

  uint8_t At(const uint8_t* input, int64_t position) const {
    const double value = std::nearbyint(Sum(input, position, passes_.size()));
    return static_cast<uint8_t>(
        static_cast<int>(is_signed_ ? std::clamp(value, -128.0, 127.0) : std::clamp(value, 0.0, 255.0)));
  }

 private:
  struct Pass {
    ResizeSampler sampler;
    int64_t input_stride;
    int64_t output_stride;
  };

  // What the first `passes` give.
  double Sum(const uint8_t* input, int64_t position, size_t passes) const {
    if (passes == 0) return is_signed_ ? static_cast<double>(static_cast<int8_t>(*input)) : *input;
    const Pass& pass = passes_[passes - 1];
    if (pass.sampler.taps > 4) CountWork(20 * pass.sampler.taps);
    double sum = 0;
    pass.sampler.ForEachTap(position / pass.output_stride % pass.sampler.outputs, [&](int64_t source, double weight) {
      if (weight != 0) sum += weight * Sum(input + source * pass.input_stride, position, passes - 1);
    });
    return sum;
  }

  bool is_signed_;
  std::vector<Pass> passes_;
};

// How far a float32 sum of bytes may lie from the true one, if its steps add up `taps` terms in all. It is 0 if the
// weights have so few bits that nothing rounds, as with scales of 2 or 1/2, where ties abound.
double LargestError(const ResizeLines& lines, int64_t taps) {
  double largest = 256;  // Of any partial sum.
  double fineness = 1;   // All are multiples of its reciprocal.
  for (const ResizeSampler& axis : lines.axes) {
    double gain = 1;
    double steps = 1;
    for (int64_t output = 0; output < axis.outputs && axis.taps > 1; ++output) {
      double sum = 0;
      axis.ForEachTap(output, [&](int64_t /*source*/, double weight) {
        sum += std::abs(weight);
        while (steps < 0x1p24 && weight * steps != std::floor(weight * steps)) steps *= 2;
      });
      gain = std::isfinite(sum) ? std::max(gain, sum) : std::numeric_limits<double>::infinity();
    }
    largest *= gain;
    fineness *= steps;
    taps += axis.taps > 1 ? 2 : 0;  // Its weights are rounded, and so are their products with the other axes'.
  }
  return largest * fineness <= 0x1p24 ? 0 : largest * static_cast<double>(taps + 2) * 0x1p-24;
}

// Sums in float32. The few results that come too close to a tie for that are done again in double.
class ByteKernel final : public Kernel {
 public:
  ByteKernel(const Cpu& cpu, const ResizeLines& lines, double margin, const Operand& input, const Operand& output)
      : simd_(ResampleRoutinesFor(cpu.isa)),
        is_signed_(input.dtype() == DType::kInt8),
        inputs_(lines.along().inputs * lines.run),
        outputs_(lines.along().outputs * lines.run),
        blends_(lines, inputs_, output.strides),
        resampler_(cpu, lines, lines.run),
        exact_(lines, input, output),
        margin_(static_cast<float>(margin)) {
    ScratchLayout worker;
    blend_ = worker.Add<float>(inputs_);
    results_ = worker.Add<float>(outputs_);
    doubtful_ = worker.Add<int32_t>(outputs_);
    info_ = {fmt::format("resize {}", Name(input.dtype())), 0, worker.bytes()};
  }

  void Run(const KernelContext& context) const override {
    const int64_t cycles = (inputs_ * blends_.taps() + outputs_ * (resampler_.taps().count() + 1)) / 4 + 60;
    context.threads().ParallelFor(blends_.lines(), cycles, [&](int64_t begin, int64_t end, int worker) {
      std::byte* scratch = context.scratch_of(worker);
      const auto* input = context.input<uint8_t>(0);
      blends_.ForEach({begin, end}, [&](int64_t base, const Taps& taps, int64_t target) {
        uint8_t* line = context.output<uint8_t>() + target;
        simd_.blend_bytes(input + base, is_signed_, taps.offsets, taps.weights, taps.count, blend_.In(scratch),
                          inputs_);
        resampler_.Run(blend_.In(scratch), results_.In(scratch));
        const int64_t doubts =
            simd_.round_to_bytes(results_.In(scratch), is_signed_, margin_, line, outputs_, doubtful_.In(scratch));
        for (const int32_t at : std::span(doubtful_.In(scratch), doubts)) line[at] = exact_.At(input, target + at);
      });
    });
  }

 private:
  const ResampleRoutines& simd_;
  bool is_signed_;
  int64_t inputs_;  // The elements of a line.
  int64_t outputs_;
  LineBlends blends_;
  LineResampler resampler_;
  ExactBytes exact_;
  float margin_;
  ScratchLayout::Part<float> blend_;
  ScratchLayout::Part<float> results_;
  ScratchLayout::Part<int32_t> doubtful_;
};

}  // namespace

std::optional<Offer> ConsiderResizeElements(const Cpu& cpu, const Op& op, const Operands& operands) {
  const std::optional<ResizeLines> lines = ResizeLines::Of(op, operands);
  if (!lines || !IsPlain(operands.inputs[0].dtype()) || !AxisTaps::IsShort(lines->along())) return std::nullopt;
  const LayoutNeed dense = LayoutNeed::Dense(lines->order);
  if (std::ranges::all_of(lines->axes, [](const ResizeSampler& axis) { return axis.taps == 1; })) {
    return Offer{{dense}, {dense}, {}, [lines = *lines](const Operands& placed, WeightCache&) {
                   return std::make_unique<NearestKernel>(lines, placed.outputs[0]);
                 }};
  }
  const DType dtype = operands.inputs[0].dtype();
  if ((dtype != DType::kUint8 && dtype != DType::kInt8) ||
      lines->along().outputs * lines->run > std::numeric_limits<int32_t>::max()) {
    return std::nullopt;
  }
  int64_t blended = 1;
  for (int position = 0; position < lines->line; ++position) {
    const ResizeSampler& axis = lines->axes[lines->order[position]];
    if (axis.taps > 1 && !AxisTaps::IsShort(axis)) return std::nullopt;
    blended *= axis.taps;
  }
  const double margin = LargestError(*lines, blended + lines->along().taps);
  if (margin > 0.05) return std::nullopt;  // Too many results would be done twice.
  return Offer{{dense}, {dense}, {}, [&cpu, lines = *lines, margin](const Operands& placed, WeightCache&) {
                 return std::make_unique<ByteKernel>(cpu, lines, margin, placed.inputs[0], placed.outputs[0]);
               }};
}

}  // namespace ortlite::cpu
