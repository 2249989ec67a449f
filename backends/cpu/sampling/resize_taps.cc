#include "backends/cpu/sampling/resize_taps.h"

#include <limits>

namespace ortlite::cpu {
namespace {

// Room for the taps of one line.
struct TapList {
  // Each of the `outer` taps with each of the `inner` ones.
  Taps Cross(const Taps& outer, const Taps& inner) {
    for (int64_t i = 0; i < outer.count; ++i) {
      for (int64_t j = 0; j < inner.count; ++j) {
        offsets[i * inner.count + j] = outer.offsets[i] + inner.offsets[j];
        weights[i * inner.count + j] = outer.weights[i] * inner.weights[j];
      }
    }
    return {outer.count * inner.count, offsets.data(), weights.data()};
  }

  Taps Of(const AxisTaps& axis, int64_t output) {
    return axis.kept() ? axis.From(output) : axis.Compute({output, output + 1}, offsets.data(), weights.data());
  }

  std::array<int64_t, LineBlends::kMostTaps> offsets;
  std::array<float, LineBlends::kMostTaps> weights;
};

}  // namespace

std::optional<ResizeLines> ResizeLines::Of(const Op& op, const Operands& operands) {
  const auto* resize = As<ResamplingOp>(op);
  if (resize == nullptr || operands.inputs[0].rank() == 0) return std::nullopt;
  const Operand& input = operands.inputs[0];
  ResizeLines lines{resize->Samplers(operands.Tensors()), OrderOf(input), input.rank() - 1};
  for (; lines.line > 0 && !lines.along().Changes(); --lines.line) lines.run *= lines.along().inputs;
  int64_t blended = 1;
  for (int position = 0; position < input.rank(); ++position) {
    const ResizeSampler& axis = lines.axes[lines.order[position]];
    if (position < lines.line) blended *= std::min(axis.taps, LineBlends::kMostTaps + 1);
    if (blended > LineBlends::kMostTaps || axis.Extrapolates()) return std::nullopt;
  }
  return lines;
}

LineBlends::LineBlends(const ResizeLines& lines, int64_t pitch, const Strides& output_strides) {
  const auto add = [&](const ResizeSampler& axis, int64_t output_stride) {
    axes_.emplace(axes_.begin(), axis, pitch);
    sizes_.insert(sizes_.begin(), axis.outputs);
    strides_.insert(strides_.begin(), output_stride);
    pitch *= axis.inputs;
    tap_count_ *= axis.taps;
  };
  for (int position = lines.line - 1; position >= 0; --position) {
    const ResizeSampler& axis = lines.axes[lines.order[position]];
    if (axis.inputs > 1 || axis.outputs > 1 || axis.taps > 1) add(axis, output_strides[lines.order[position]]);
  }
  if (axes_.empty()) add({}, 0);
}

// The lines along the innermost of the axes form a plane, whose taps along the others are listed once.
void LineBlends::ForEach(Range lines, Visit visit) const {
  constexpr int64_t kStart = 0;
  constexpr float kWhole = 1;
  std::array<TapList, 2> crossed;
  TapList own;
  const int64_t height = sizes_.back();
  for (int64_t plane = lines.begin / height; plane * height < lines.end; ++plane) {
    Taps outer{1, &kStart, &kWhole};
    int64_t position = plane;
    for (size_t axis = axes_.size() - 1; axis-- > 0; position /= sizes_[axis])
      outer = crossed[axis % 2].Cross(own.Of(axes_[axis], position % sizes_[axis]), outer);
    const int64_t target = OffsetAt(plane * height, sizes_, strides_);
    const int64_t end = std::min(height, lines.end - plane * height);
    for (int64_t row = std::max<int64_t>(lines.begin - plane * height, 0); row < end; ++row) {
      const Taps inner = own.Of(axes_.back(), row);
      const bool alone = outer.count == 1;
      visit(alone ? outer.offsets[0] : 0, alone ? inner : crossed[1].Cross(outer, inner),
            target + row * strides_.back());
    }
  }
}

LineResampler::LineResampler(const Cpu& cpu, const ResizeLines& lines, int64_t pitch)
    : simd_(cpu.simd),
      resample_(ResampleRoutinesFor(cpu.isa)),
      taps_(lines.along(), lines.run),
      outputs_(lines.along().outputs),
      run_(lines.run),
      pitch_(pitch) {
  const int64_t line_floats = lines.along().inputs * run_;
  if (taps_.kept() && run_ <= 4 && run_ < simd_.lanes && pitch == run_ &&
      line_floats <= std::numeric_limits<int32_t>::max()) {
    SpreadOverLanes(line_floats);
  }
}

void LineResampler::SpreadOverLanes(int64_t line_floats) {
  const int64_t lanes = simd_.lanes;
  const Taps all = taps_.From(0);
  starts_.resize(CeilDiv(outputs_ * run_, lanes) * all.count);
  picks_.resize(starts_.size() * lanes);
  weights_.resize(picks_.size());
  const auto picks_of = [&](int64_t entry) { return std::span(picks_).subspan(entry * lanes, lanes); };
  for (int64_t entry = 0; entry < std::ssize(starts_); ++entry) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t element = std::min(entry / all.count * lanes + lane, outputs_ * run_ - 1);
      const int64_t tap = element / run_ * all.count + entry % all.count;
      picks_[entry * lanes + lane] = static_cast<int32_t>(all.offsets[tap] + element % run_);
      weights_[entry * lanes + lane] = all.weights[tap];
    }
    const auto [lowest, highest] = std::ranges::minmax(picks_of(entry));
    starts_[entry] = lowest;
    windows_ = std::max(windows_, CeilDiv(highest - lowest + 1, lanes));
  }
  if (windows_ > lanes * 3 / 4 || windows_ * lanes > line_floats) windows_ = 0;
  for (int64_t entry = 0; entry < std::ssize(starts_); ++entry) {
    starts_[entry] = std::min(starts_[entry], static_cast<int32_t>(line_floats - windows_ * lanes));
    for (int32_t& pick : picks_of(entry)) pick -= starts_[entry];
  }
}

void LineResampler::Run(const float* line, float* output) const {
  if (!uses_lanes()) return Run(line, taps_.From(0), outputs_, output);
  resample_.resample_line({taps_.count(), windows_, starts_.data(), picks_.data(), weights_.data()}, line, output,
                          outputs_ * run_);
}

void LineResampler::Run(const float* line, const Taps& taps, int64_t outputs, float* output) const {
  if (run_ > 1) return simd_.interpolate(line, taps.offsets, taps.weights, taps.count, {output, pitch_}, outputs, run_);
  for (int64_t index = 0; index < outputs; ++index) {
    float sum = -0.0F;
    for (int64_t tap = index * taps.count; tap < (index + 1) * taps.count; ++tap) {
      if (taps.weights[tap] != 0) sum += line[taps.offsets[tap]] * taps.weights[tap];
    }
    output[index * pitch_] = sum;
  }
}

}  // namespace ortlite::cpu
