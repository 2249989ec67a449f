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

// For each group a packed matrix (see gemm.h) with a row for each tap and input channel.
struct ConvPanels {
  const float* data = nullptr;
  std::shared_ptr<void> owner;
  int64_t rows = 0;
  std::vector<int64_t> tap_rows;  // Where each tap starts. Empty if they are all that there is, in order.
};

struct ConvProblem {
  int64_t groups = 1;
  int64_t inputs = 1;  // Channels of one group.
  int64_t outputs = 1;
  TapAxes axes;
  int64_t pixel_pitch = 0;  // Of the input, along the last axis.
  int64_t output_start = 0;
  int64_t residual_start = 0;
  float fill = 0;
  bool has_prologue = false;
  bool transposed = false;
  bool plain_sums = false;  // As in EpilogueOp.

  WeightLayout weight_layout;
  std::vector<float> scale;  // Only if depthwise, where it goes into the weights.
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

// The problems whose outputs together are the operator's.
std::vector<ConvProblem> ProblemsOf(const FusedConvOp& op, const Operands& operands);

// What one run of a convolution works on.
struct ConvRun {
  const KernelContext& context;
  const PreparedEpilogue& prepared_epilogue;
  RegisterEpilogue epilogue;  // The epilogue's, with a bias that is fed.
  const ChannelStatistics* statistics = nullptr;
  Affine prologue;                         // With statistics, only its epilogue counts.
  const ChannelTotals* summary = nullptr;  // If it is to be gathered, into output 1.

  // Calls work(image, range, part, worker) for each part of the summary, with its share of the `items` of an image.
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
