// Convolutions that are depthwise, or have few output channels and a usual kernel width: line by line, sharing each
// load between neighbouring outputs.
#pragma once

#include "backends/cpu/conv/problem.h"

namespace ortlite::cpu {

// Packs as Routines::multiply_depthwise draws it, with each channel times problem.scale.
void PackDepthwise(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed);

// The key of that form in the WeightCache. DirectConv shares it.
struct DepthwiseKey {
  bool operator==(const DepthwiseKey&) const = default;
};

// Packs one vector of a filter's input channels from `first` on, with zeros past the last. Returns the place after it.
float* PackInputs(const Routines& simd, const ConvProblem& problem, const float* filter, int64_t first, float* packed);

class SlidingConv final : public ConvMethod {
 public:
  static bool Takes(const Cpu& cpu, const ConvProblem& problem);

  // The outputs of a line that lie one dilation apart are a problem without dilation. Returns those problems if this
  // class takes them, and else `problem` alone.
  static std::vector<ConvProblem> Undilated(const Cpu& cpu, ConvProblem problem);

  SlidingConv(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache, ScratchLayout& worker);

  std::string name() const override { return depthwise_ ? "depthwise" : "narrow"; }
  void Run(const ConvRun& run) const override;

  // How many entries the table needs for each input line.
  int64_t InputsFor(int64_t outputs) const {
    return (RoundUp(outputs, TileOutputs()) - 1) * line_.stride + line_.kernel;
  }

  // Computes `outputs` of one line, which starts at inputs.output_offsets[0]. If it is depthwise, `columns` may be a
  // part of the channels that starts at a whole vector, and lies `input_offset` into each input.
  void RunLine(const ConvRun& run, const WindowTable::Block& inputs, Range outputs, Range columns,
               int64_t input_offset) const;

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
