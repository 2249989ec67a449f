// Convolutions that are depthwise, or have few output channels and a usual kernel width: line by line, sharing each
// load between neighbouring outputs.
#pragma once

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/simd/conv_f32_depthwise.h"

namespace ortlite::cpu {

// Packs as Routines::multiply_depthwise draws it, with each channel times problem.scale.
void PackDepthwise(const Routines& simd, const ConvProblem& problem, const float* weights, float* packed);

// The key of that form in the WeightCache. DirectConv shares it.
struct DepthwiseKey {
  bool operator==(const DepthwiseKey&) const = default;
};

// Packs one vector of a filter's input channels from `first` on, with zeros past the last. Returns the place after it.
float* PackInputs(const Routines& simd, const ConvProblem& problem, const float* filter, int64_t first, float* packed);

// The order in which the output's lines are computed: one at a time, or in pairs that share their input lines. Lines
// that lie one dilation apart read the same ones, so they follow each other. For 7 lines and a dilation of 2, in pairs:
//   line     0 1 2 3 4 5 6
//   turn     0 2 0 2 1 3 1
class LineTurns {
 public:
  struct Turn {
    int64_t line = 0;   // The first, counted row-major.
    int64_t lines = 0;  // A few turns have none.
  };

  LineTurns(const Cpu& cpu, const ConvProblem& problem);

  int64_t count() const { return planes_ * phases_ * phase_turns_; }
  Turn At(int64_t index) const;

  // The routine for a turn of two lines, and the way to its second. Null if there are none.
  SlideTwoLines* slide() const { return slide_; }
  SecondLine second() const { return second_; }

  // The axes with a kernel that covers the input lines of a whole turn.
  TapAxes Covering(TapAxes axes) const;

 private:
  int64_t MostLines() const { return slide_ != nullptr ? 2 : 1; }

  SlideTwoLines* slide_ = nullptr;
  SecondLine second_;
  int64_t height_;
  int64_t planes_;
  int64_t phases_;
  int64_t phase_turns_;
};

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

  // Computes `outputs` of a turn's lines, which start at inputs.output_offsets[0]. If it is depthwise, `columns` may be
  // a part of the channels that starts at a whole vector, and lies `input_offset` into each input.
  void RunLines(const ConvRun& run, const WindowTable::Block& inputs, int64_t lines, Range outputs, Range columns,
                int64_t input_offset) const;

 private:
  int64_t TileOutputs() const { return depthwise_ ? kSlidingOutputs : 2 * kSlidingOutputs; }
  TapAxes InputLines(TapAxes axes) const;

  bool depthwise_;
  int64_t columns_;
  bool far_;      // Whether the output is too large for the second-level cache.
  TapAxis line_;  // The last axis.
  int64_t kernel_lines_;
  LineTurns turns_;
  Routines::Slide slide_;
  int64_t output_start_;
  int64_t residual_start_;
  std::vector<float> fill_;
  WindowTable table_;  // Its pixels are the inputs along a line.
  std::shared_ptr<void> weights_;
};

}  // namespace ortlite::cpu
