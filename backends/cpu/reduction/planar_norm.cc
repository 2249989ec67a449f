// Instance and group norms of images that arrive planar, where each group is one run of memory.
#include <cmath>

#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/reduction/channel_statistics.h"
#include "backends/cpu/reduction/considerations.h"
#include "backends/cpu/simd/planes.h"

namespace ortlite::cpu {
namespace {

constexpr int64_t kLeastPixels = 128;
constexpr int64_t kPiece = 16 << 10;  // Each plane is cut into pieces of at most so many pixels.

class PlanarNormKernel final : public Kernel {
 public:
  PlanarNormKernel(const Cpu& cpu, const FusedNormOp& op, const Shape& shape)
      : simd_(cpu.simd),
        planes_(PlaneRoutinesFor(cpu.isa)),
        epsilon_(op.epsilon),
        centred_(op.centred),
        channels_(shape[1]),
        pixels_(ElementCount(shape) / shape[0] / shape[1]),
        group_planes_(op.axes[0] == 1 ? channels_ / op.groups : 1),
        groups_(shape[0] * channels_ / group_planes_),
        plane_pieces_(CeilDiv(pixels_, kPiece)),
        group_pieces_(group_planes_ * plane_pieces_),
        epilogue_(cpu.simd, op.epilogue, channels_) {
    ScratchLayout shared;
    moments_ = shared.Add<Moments>(groups_ * group_pieces_);
    found_ = shared.Add<Standardization>(groups_);
    info_ = {"norm float32 planes", shared.bytes()};
  }

  // Both schedules give the same bits.
  void Run(const KernelContext& context) const override {
    const auto for_each = [&](int64_t items, int64_t cycles, FunctionRef<void(int64_t)> work) {
      context.threads().ParallelFor(items, cycles, [&](int64_t begin, int64_t end, int) {
        for (int64_t item = begin; item < end; ++item) work(item);
      });
    };
    if (groups_ % context.threads().count() == 0 || groups_ >= int64_t{4} * context.threads().count()) {
      // A group is still in the cache when it is written.
      return for_each(groups_, group_planes_ * pixels_ / 2, [&](int64_t group) {
        for (int64_t piece = 0; piece < group_pieces_; ++piece) Measure(context, group * group_pieces_ + piece);
        Conclude(context, group);
        for (int64_t piece = 0; piece < group_pieces_; ++piece) Apply(context, group * group_pieces_ + piece);
      });
    }
    const int64_t cycles = pixels_ / plane_pieces_ / 4;
    for_each(groups_ * group_pieces_, cycles, [&](int64_t piece) { Measure(context, piece); });
    for_each(groups_, 10 * group_pieces_, [&](int64_t group) { Conclude(context, group); });
    for_each(groups_ * group_pieces_, cycles, [&](int64_t piece) { Apply(context, piece); });
  }

 private:
  Range ElementsOf(int64_t piece) const {
    const Range part = PartOf(pixels_, plane_pieces_, piece % plane_pieces_, kMostLanes);
    const int64_t plane = piece / plane_pieces_ * pixels_;
    return {plane + part.begin, plane + part.end};
  }

  void Measure(const KernelContext& context, int64_t piece) const {
    const Range elements = ElementsOf(piece);
    simd_.row_moments(context.input<float>(0) + elements.begin, 1, elements.size(),
                      moments_.In(context.scratch) + piece);
  }

  void Conclude(const KernelContext& context, int64_t group) const {
    const int64_t count = group_planes_ * pixels_;
    const Moments* pieces = moments_.In(context.scratch) + group * group_pieces_;
    const auto size_of = [&](int64_t piece) { return static_cast<double>(ElementsOf(piece).size()); };
    double mean = 0;
    for (int64_t piece = 0; centred_ && piece < group_pieces_; ++piece) mean += pieces[piece].mean * size_of(piece);
    mean /= static_cast<double>(count);
    double squares = 0;
    for (int64_t piece = 0; piece < group_pieces_; ++piece) {
      const double distance = pieces[piece].mean - mean;
      squares += pieces[piece].squares + distance * distance * size_of(piece);
    }
    Standardization found{mean, 1 / std::sqrt(std::max(squares, 0.0) / static_cast<double>(count) + epsilon_)};
    if (!IsSafeFactor(found.factor))
      found = StandardizationOf({context.input<float>(0) + group * count}, 1, count, centred_, epsilon_);
    found_.In(context.scratch)[group] = found;
  }

  void Apply(const KernelContext& context, int64_t piece) const {
    const Range elements = ElementsOf(piece);
    const Standardization found = found_.In(context.scratch)[piece / group_pieces_];
    const auto* residual = context.input<float>(EpilogueOp::kResidual);
    const PlaneRun run{context.output<float>() + elements.begin, elements.size(),
                       residual == nullptr ? nullptr : residual + elements.begin};
    const float* input = context.input<float>(0) + elements.begin;
    PlaneEpilogue epilogue = PlaneEpilogue::Of(epilogue_.ScaledInRegisters(), piece / plane_pieces_ % channels_);
    if (IsSafeFactor(found.factor)) {
      epilogue.centre = static_cast<float>(found.mean);
      epilogue.scale = static_cast<float>(epilogue.scale * found.factor);
    } else {
      for (int64_t at = 0; at < run.count; ++at)
        run.output[at] = static_cast<float>((input[at] - found.mean) * found.factor);
      input = run.output;
    }
    planes_.finish(input, run, epilogue);
    epilogue_.SecondPass({run.output}, 1, run.count);
  }

  const Routines& simd_;
  const PlaneRoutines& planes_;
  float epsilon_;
  bool centred_;
  int64_t channels_;
  int64_t pixels_;
  int64_t group_planes_;
  int64_t groups_;  // Of all images.
  int64_t plane_pieces_;
  int64_t group_pieces_;
  PreparedEpilogue epilogue_;
  ScratchLayout::Part<Moments> moments_;        // By piece.
  ScratchLayout::Part<Standardization> found_;  // By group.
};

}  // namespace

std::optional<Offer> ConsiderPlanarNorm(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* norm = As<FusedNormOp>(op);
  if (norm == nullptr || norm->channel_axes.empty() || !norm->IsOverImages(operands.inputs[0].rank()))
    return std::nullopt;
  const Shape& shape = operands.inputs[0].shape();
  const LayoutNeed planar = LayoutNeed::Dense(RowMajorOrder(operands.inputs[0].rank()));
  const auto arrives_planar = [&](const Operand& operand) {
    return !operand.present() || planar.MetBy(shape, operand.strides);
  };
  if (ElementCount(shape) / shape[0] / shape[1] < kLeastPixels || !std::ranges::all_of(operands.inputs, arrives_planar))
    return std::nullopt;
  // Extreme data is written twice, which would spoil a residual that is the data itself.
  std::vector<int> overwritable;
  if (!norm->epilogue.residual) overwritable.push_back(EpilogueOp::kData);
  return Offer{
      {planar, {}, {}, planar}, {planar}, std::move(overwritable), [&cpu, norm](const Operands& placed, WeightCache&) {
        return std::make_unique<PlanarNormKernel>(cpu, *norm, placed.inputs[0].shape());
      }};
}

}  // namespace ortlite::cpu
