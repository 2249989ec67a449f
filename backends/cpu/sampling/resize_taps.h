// What the kernels of Resize share. They work in whatever axis order arrives, a line of the output at a time. A line
// runs along the innermost axis that changes.
#pragma once

#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/resample.h"
#include "core/backend/kept_tables.h"
#include "ops/nn/resize.h"

namespace ortlite::cpu {

struct ResizeLines {
  // Nothing for a Resize that extrapolates, or blends too many lines.
  static std::optional<ResizeLines> Of(const Op& op, const Operands& operands);

  const ResizeSampler& along() const { return axes[order[line]]; }

  std::vector<ResizeSampler> axes;
  AxisOrder order;
  int line = 0;     // The position in `order` of the axis along a line.
  int64_t run = 1;  // The elements for each position along a line: those of the axes inside it.
};

// The taps of some outputs along an axis.
struct Taps {
  int64_t count = 1;
  const int64_t* offsets = nullptr;  // [output][tap]
  const float* weights = nullptr;
};

// The taps of one axis, as a table if that is short.
class AxisTaps {
 public:
  static bool IsShort(const ResizeSampler& sampler) { return sampler.outputs <= kMostKeptEntries / sampler.taps; }

  // Inputs are `stride` elements apart.
  AxisTaps(const ResizeSampler& sampler, int64_t stride) : sampler_(sampler), stride_(stride) {
    if (!IsShort(sampler)) return;
    offsets_.resize(sampler.outputs * sampler.taps);
    weights_.resize(offsets_.size());
    Compute({0, sampler.outputs}, offsets_.data(), weights_.data());
  }

  int64_t count() const { return sampler_.taps; }
  bool kept() const { return !offsets_.empty(); }

  // The taps of the outputs from `output` on. Only if kept().
  Taps From(int64_t output) const { return {count(), &offsets_[output * count()], &weights_[output * count()]}; }

  Taps Compute(Range outputs, int64_t* offsets, float* weights) const {
    const Taps taps{count(), offsets, weights};
    const ResizeSampler sampler = sampler_;  // A copy cannot be aliased by the tables, so it stays in registers.
    for (int64_t output = outputs.begin, stride = stride_; output < outputs.end; ++output) {
      sampler.ForEachTap(output, [&](int64_t source, double weight) {
        *offsets++ = source * stride;
        *weights++ = static_cast<float>(weight);
      });
    }
    return taps;
  }

 private:
  ResizeSampler sampler_;
  int64_t stride_;
  std::vector<int64_t> offsets_;
  std::vector<float> weights_;
};

// For each line of the output, the lines of the input that it blends.
class LineBlends {
 public:
  static constexpr int64_t kMostTaps = 256;

  // Tap t starts at base + taps.offsets[t], and the line at `target` in the output.
  using Visit = FunctionRef<void(int64_t base, const Taps& taps, int64_t target)>;

  // The input's lines follow each other, `pitch` elements apart.
  LineBlends(const ResizeLines& lines, int64_t pitch, const Strides& output_strides);

  int64_t lines() const { return ElementCount(sizes_); }
  int64_t taps() const { return tap_count_; }

  void ForEach(Range lines, Visit visit) const;

 private:
  std::vector<AxisTaps> axes_;  // Outermost first, and never empty.
  Shape sizes_;                 // Of the output, as are the strides.
  Strides strides_;
  int64_t tap_count_ = 1;
};

// Resamples lines of floats. Runs that would fill little of a vector are spread over its lanes.
class LineResampler {
 public:
  // `pitch` is the distance between two runs in the output.
  LineResampler(const Cpu& cpu, const ResizeLines& lines, int64_t pitch);

  const AxisTaps& taps() const { return taps_; }
  bool uses_lanes() const { return !starts_.empty(); }

  // A whole line. Only if its taps are kept.
  void Run(const float* line, float* output) const;

  // Some of its outputs, whose taps are given.
  void Run(const float* line, const Taps& taps, int64_t outputs, float* output) const;

 private:
  void SpreadOverLanes(int64_t line_floats);

  const Routines& simd_;
  const ResampleRoutines& resample_;
  AxisTaps taps_;
  int64_t outputs_;
  int64_t run_;
  int64_t pitch_;

  // The parts of LaneTaps.
  int64_t windows_ = 0;
  std::vector<int32_t> starts_;
  std::vector<int32_t> picks_;
  std::vector<float> weights_;
};

}  // namespace ortlite::cpu
