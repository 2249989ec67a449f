// One product gives each frame's whole piece of the sound, and the pieces are then added where they overlap.
#include "backends/cpu/conv/planar.h"
#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd/planes.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kMostChannels = 4;
constexpr int64_t kLeastStride = 16;
constexpr int64_t kMostOverlap = 16;  // The pieces take this many times the memory of the result.

struct PiecesKey {
  Shape shape;
  Strides strides;

  bool operator==(const PiecesKey&) const = default;
};

class OverlapAddKernel final : public Kernel {
 public:
  OverlapAddKernel(const Cpu& cpu, const FusedConvOp& op, const Operands& operands, WeightCache& cache)
      : cpu_(cpu),
        planes_(PlaneRoutinesFor(cpu.isa)),
        window_(op.geometry.window[0]),
        sounds_(op.geometry.batch),
        depth_(op.geometry.input_channels),
        channels_(op.geometry.output_channels),
        columns_(channels_ * window_.kernel),
        epilogue_(cpu.simd, op.epilogue, channels_) {
    const Operand& weights = operands.inputs[EpilogueOp::kWeights];
    packed_ = PackedOnce(cache, weights, FormKey(PiecesKey{weights.shape(), weights.strides}),
                         PackedFloats(cpu.simd, depth_, columns_), [&](const float* first, float* packed) {
                           PackMatrix(cpu.simd, {first, columns_, 1}, depth_, columns_, packed);
                         });
    const int64_t floats = CheckedMultiply(sounds_ * window_.input, columns_);
    info_ = {"conv_transpose float32 overlap_add", ByteCount(DType::kFloat32, floats), 0, 2 * floats * depth_};
  }

  void Run(const KernelContext& context) const override {
    auto* pieces = reinterpret_cast<float*>(context.scratch);  // [sound][frame][channel][tap]
    const ProductTasks tasks(cpu_, 1, sounds_ * window_.input, depth_, columns_,
                             ProductTasks::MostRows(cpu_, depth_, columns_));
    tasks.Run(context.threads(), [&](const ProductTasks::Task& task, int) {
      Multiply(cpu_,
               {.rows = task.rows.size(),
                .columns = columns_,
                .a = {.data = context.input<float>(0) + task.rows.begin * depth_, .pitch = depth_, .depth = depth_},
                .b = static_cast<const float*>(packed_.get()),
                .output = {pieces + task.rows.begin * columns_, columns_}},
               task.columns);
    });
    constexpr int64_t kSpan = 4096;
    const int64_t spans = CeilDiv(window_.output, kSpan);
    context.threads().ParallelFor(sounds_ * channels_ * spans, kSpan, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t first = index % spans * kSpan;
        AddPieces(context, pieces, index / spans, {first, std::min(first + kSpan, window_.output)});
      }
    });
  }

 private:
  // `line` counts the channels of all sounds.
  void AddPieces(const KernelContext& context, const float* pieces, int64_t line, Range samples) const {
    float* output = context.output<float>() + line * window_.output;
    std::fill(output + samples.begin, output + samples.end, 0.0F);
    pieces += line / channels_ * window_.input * columns_ + line % channels_ * window_.kernel;
    const int64_t earliest = std::max<int64_t>(samples.begin + window_.pad_begin - window_.kernel, 0) / window_.stride;
    for (int64_t frame = earliest; frame < window_.input; ++frame) {
      const int64_t start = frame * window_.stride - window_.pad_begin;
      if (start >= samples.end) break;
      const Range shared{std::max(start, samples.begin), std::min(start + window_.kernel, samples.end)};
      if (shared.size() <= 0) continue;
      planes_.finish(pieces + frame * columns_ + (shared.begin - start),
                     {output + shared.begin, shared.size(), output + shared.begin}, {});
    }
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    const PlaneRun run{output + samples.begin, samples.size(),
                       residual == nullptr ? nullptr : residual + line * window_.output + samples.begin};
    planes_.finish(run.output, run, PlaneEpilogue::Of(epilogue_.ScaledInRegisters(), line % channels_));
    epilogue_.SecondPass({run.output}, 1, run.count);
  }

  Cpu cpu_;
  const PlaneRoutines& planes_;
  WindowAxis window_;
  int64_t sounds_;
  int64_t depth_;
  int64_t channels_;
  int64_t columns_;
  PreparedEpilogue epilogue_;
  std::shared_ptr<void> packed_;
};

}  // namespace

std::optional<Offer> ConsiderOverlapAdd(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* conv = As<FusedConvOp>(op);
  if (conv == nullptr || !conv->transposed || conv->geometry.window.size() != 1 || conv->geometry.groups != 1 ||
      conv->geometry.output_channels > kMostChannels || conv->HasPrologue()) {
    return std::nullopt;
  }
  const WindowAxis& window = conv->geometry.window[0];
  const Operand& weights = operands.inputs[EpilogueOp::kWeights];
  const LayoutNeed planar = LayoutNeed::Dense(RowMajorOrder(3));
  if (window.stride < kLeastStride || window.dilation != 1 || window.kernel / kMostOverlap > window.stride ||
      !conv->sources[0].IsIdentity() || operands.inputs[0].shape().back() != window.input || !weights.is_constant() ||
      !planar.MetBy(weights.shape(), weights.strides) || operands.inputs[EpilogueOp::kBias].present()) {
    return std::nullopt;
  }
  return Offer{{LayoutNeed::Dense(ChannelsLastOrder(3)), {}, {}, planar},
               {planar},
               {},
               [&cpu, conv](const Operands& placed, WeightCache& cache) {
                 return std::make_unique<OverlapAddKernel>(cpu, *conv, placed, cache);
               }};
}

}  // namespace ortlite::cpu
