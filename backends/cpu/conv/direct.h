// Convolution as sums of products: the indirect GEMM, or its relatives for small groups and few channels.
#pragma once

#include "backends/cpu/bfloat16/product.h"
#include "backends/cpu/conv/padded_input.h"
#include "backends/cpu/conv/problem.h"

namespace ortlite::cpu {

class DirectConv final : public ConvMethod {
 public:
  // With `most_rows` it serves only Redo, for up to that many pixels at a time, and takes little scratch.
  DirectConv(const Cpu& cpu, const ConvProblem& problem, WeightCache& cache, ScratchLayout& shared,
             ScratchLayout& worker, std::optional<int64_t> most_rows = std::nullopt);

  // For panels that the caller has packed for cpu.simd.multiply_panel. With `rounding` they are packed for that
  // instead, and the problem must be a matrix product.
  DirectConv(const Cpu& cpu, ConvProblem problem, ConvPanels panels, std::shared_ptr<const Bfloat16Product> rounding,
             ScratchLayout& worker);

  // Whether it has one group and one tap, on evenly spaced pixels.
  static bool IsMatrixProduct(const ConvProblem& problem);

  // Whether it has so few input channels that it reads a PaddedInput, and so takes any layout.
  static bool IsShallow(const Cpu& cpu, const ConvProblem& problem);

  std::string name() const override;
  void Run(const ConvRun& run) const override;

  // Computes these pixels, counted row-major, on the calling thread.
  void Redo(const ConvRun& run, Range pixels, int worker) const;

 private:
  enum class Style : uint8_t { kPanels, kShallow, kNarrow, kSmallGroups, kDepthwise };

  DirectConv(const Cpu& cpu, ConvProblem problem, Style style, FunctionRef<ConvPanels(const DirectConv&)> weights,
             ScratchLayout& worker, std::optional<int64_t> most_rows);

  static Style ChooseStyle(const Cpu& cpu, const ConvProblem& problem);
  bool TakesGroupsTogether() const { return style_ == Style::kSmallGroups || style_ == Style::kDepthwise; }
  bool ReadsPanels() const { return style_ == Style::kPanels || style_ == Style::kShallow; }
  int64_t MergedChannels() const;
  int64_t MostRows() const;
  int64_t GroupFloats() const;
  int64_t AllFloats() const;
  ConvPanels ConstantWeights(WeightCache& cache) const;
  void Pack(const float* weights, float* packed) const;

  Product Address(const ConvRun& run, Range pixels, std::byte* scratch) const;
  void ApplyPrologue(const ConvRun& run, Range pixels, Gathered& a, std::byte* scratch) const;
  void RunAndSummarize(const ConvRun& run, const float* packed) const;

  // Computes `columns` of each group for these pixels. Returns where the pixels' results lie.
  Rows RunBlock(const ConvRun& run, const float* packed, Range pixels, Range columns, int worker) const;

  Cpu cpu_;
  ConvProblem problem_;
  Style style_;
  ConvPanels weights_;  // Packed for the style's routine (simd/routines.h). Without data if they are not constant.
  int64_t merged_channels_;
  std::optional<PaddedInput> padded_;
  WindowTable table_;
  int64_t depth_;  // The floats that one entry of the table points at, for one group.
  std::vector<float> fill_;
  std::optional<LoopNest> even_;  // If no table is needed: the pixels' pitches in the input, output and residual.
  ScratchLayout::Part<float> padded_copy_;
  ScratchLayout::Part<float> fed_weights_;
  ScratchLayout::Part<float> prologue_results_;
  std::optional<ScratchLayout::Part<float>> staging_;
  std::shared_ptr<const Bfloat16Product> rounding_;
};

}  // namespace ortlite::cpu
