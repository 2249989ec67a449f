// Convolutions that are depthwise, or have few output channels and a usual kernel width: line by line, sharing each
// load between neighbouring outputs.
#pragma once

#include "backends/cpu/conv/problem.h"

namespace ortlite::cpu {

// [tap][channels, rounded up to whole vectors]
void PackDepthwise(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed);

// The name of that form, which the direct kernel shares.
struct DepthwiseKey {
  bool operator==(const DepthwiseKey&) const = default;
};

// One vector of a filter's input channels from `first` on, with zeros past the last. Returns its end.
float* PackInputs(const Routines& simd, const ConvProblem& problem, const float* filter, int64_t first, float* packed);

class SlidingConv final : public ConvMethod {
 public:
  static bool Takes(const Cpu& cpu, const ConvProblem& problem);

  // The outputs of a line that lie one dilation apart are a problem without dilation. These are such problems, if it
  // takes them, and else the one that it was given.
  static std::vector<ConvProblem> Undilated(const Cpu& cpu, ConvProblem problem);

  SlidingConv(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache, ScratchLayout& worker);

  std::string name() const override { return depthwise_ ? "depthwise" : "narrow"; }
  void Run(const ConvRun& run) const override;

  // How many entries the table needs for each input line.
  int64_t InputsFor(int64_t outputs) const {
    return (RoundUp(outputs, TileOutputs()) - 1) * line_.stride + line_.kernel;
  }

  // Computes part of the line of the output whose offsets are the first in `inputs`.
  void RunLine(const ConvRun& run, const WindowTable::Block& inputs, Range outputs) const;

 private:
  int64_t TileOutputs() const { return depthwise_ ? kSlidingOutputs : 2 * kSlidingOutputs; }
  TapAxes InputLines(TapAxes axes) const;

  bool depthwise_;
  int64_t columns_;
  bool far_;      // Whether the output is too large for the second-level cache.
  TapAxis line_;  // The last axis.
  Routines::Slide slide_;
  int64_t output_start_;
  int64_t residual_start_;
  std::vector<float> fill_;
  WindowTable table_;  // Its pixels are the inputs along a line.
  std::shared_ptr<void> weights_;
};

}  // namespace ortlite::cpu
