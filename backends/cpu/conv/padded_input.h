// A copy of a convolution's input with the padding written out, so that all windows have one shape. The input may have
// any layout. A line of the copy holds the channels one after the other, unless they arrive interleaved. For 2 channels
// a and b, 2 pixels and a padding of 1:
//   from planes     (0) a0 a1 (0) | (0) b0 b1 (0)
//   interleaved     (0) (0) a0 b0 a1 b1 (0) (0)
#pragma once

#include <vector>

#include "backends/cpu/conv/problem.h"

namespace ortlite::cpu {

class PaddedInput {
 public:
  // Whether the copy would be no larger than this.
  static bool Fits(const ConvProblem& problem, int64_t floats);

  explicit PaddedInput(const ConvProblem& problem);

  int64_t floats() const { return lines_ * line_floats_; }

  // Axes with a kernel of 1, which find the first element of each window in the copy.
  const TapAxes& origins() const { return origins_; }

  // From there to the window's elements, by tap and then by channel.
  const std::vector<int64_t>& offsets() const { return offsets_; }

  void Copy(Threads& threads, const float* input, float* copy) const;

 private:
  void CopyLine(const float* from, float* to) const;

  TapAxes axes_;
  int64_t unit_;  // The floats of a pixel that stay together: all, or one.
  int64_t planes_;
  int64_t plane_pitch_;  // In the input.
  float fill_;
  int64_t lines_ = 1;
  int64_t line_floats_;
  TapAxes origins_;
  std::vector<int64_t> offsets_;
};

}  // namespace ortlite::cpu
