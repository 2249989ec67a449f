// One forward convolution on channels-last data: all of a Conv, or one output phase of a ConvTranspose.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/reduction/channel_statistics.h"
#include "backends/cpu/window/window_table.h"
#include "core/backend/weight_cache.h"

namespace ortlite::cpu {

// Where the weight for a group, an output channel, an input channel and a tap lies. In floats.
struct WeightLayout {
  int64_t group_stride = 0;
  int64_t output_stride = 0;
  int64_t input_stride = 0;
  std::vector<int64_t> tap_offsets;  // Row-major over the axes.
};

// For each group a packed matrix (gemm/gemm.h), with a column for each output channel and a row for each tap and input
// channel. With 2 taps and 3 input channels:
//   row        0 1 2 | 3 4 5
//   tap        0 0 0 | 1 1 1
//   channel    0 1 2 | 0 1 2
struct ConvPanels {
  const float* data = nullptr;
  std::shared_ptr<void> owner;
  int64_t rows = 0;
  std::vector<int64_t> tap_rows;  // The row at which each tap starts. Empty if the problem uses all rows, in order.
};

struct ConvProblem {
  int64_t groups = 1;
  int64_t inputs = 1;  // Channels of one group.
  int64_t outputs = 1;
  TapAxes axes;
  int64_t pixel_pitch = 0;    // Of the input, along the last axis.
  int64_t channel_pitch = 1;  // Of the input. Only a shallow DirectConv takes another than 1.
  int64_t output_start = 0;
  int64_t residual_start = 0;
  float fill = 0;
  bool has_prologue = false;
  bool transposed = false;
  bool plain_sums = false;  // Forbids Winograd (see EpilogueOp).

  WeightLayout weight_layout;
  std::vector<float> scale;  // The epilogue's, if depthwise: the weights are packed times it.
  Operand weights;

  bool IsDepthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }
  bool IsNarrow(const Routines& simd) const;
  int64_t Taps() const { return std::ssize(weight_layout.tap_offsets); }
  int64_t Pixels() const;

  // The constant weights as panels: those that the model holds, or else ones packed once.
  ConvPanels ConstantPanels(const Routines& simd, WeightCache& cache) const;
  int64_t PanelFloats(const Routines& simd) const;  // Of one group.
  void PackPanels(const Routines& simd, const float* weights, float* packed) const;

  // The constant weights in the form that `pack` writes, of `floats` floats; made once for each `format`.
  std::shared_ptr<void> Packed(WeightCache& cache, FormKey format, int64_t floats,
                               FunctionRef<void(const float* weights, float* packed)> pack) const;
};

// Each phase of a transposed convolution has tables of its own, which may dwarf its few outputs.
bool HasTooManyPhases(const Window& window);

// The problems whose outputs together are the operator's.
std::vector<ConvProblem> ProblemsOf(const FusedConvOp& op, const Operands& operands);

// What one run of a convolution works on.
struct ConvRun {
  const KernelContext& context;
  const PreparedEpilogue& prepared_epilogue;
  RegisterEpilogue epilogue;  // That of prepared_epilogue, with the bias of this run if it is not constant.
  const ChannelStatistics* statistics = nullptr;
  Affine prologue;                         // With `statistics`, those give all of it but the activation.
  const ChannelTotals* summary = nullptr;  // Set if the sums for a following norm go into output 1.

  // Cuts the `items` of each image, pixels or tiles, into the summary's parts, at multiples of `unit`. On all threads,
  // it calls work(image, the part's items, the part's totals, worker).
  void ForEachSummaryPart(int64_t images, int64_t items, int64_t unit,
                          FunctionRef<void(int64_t, Range, double*, int)> work) const;

  const float* input() const { return context.input<float>(EpilogueOp::kData); }
  Affine PrologueOf(int64_t image) const {
    return statistics == nullptr ? prologue : statistics->AffineOf(image, context, prologue.epilogue);
  }
};

// One way to compute a ConvProblem.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;

  virtual std::string name() const = 0;
  virtual void Run(const ConvRun& run) const = 0;
};

}  // namespace ortlite::cpu
