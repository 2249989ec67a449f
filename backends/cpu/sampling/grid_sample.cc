// GridSample. The taps of a point are found once, and serve all its channels.
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/resample.h"
#include "ops/nn/grid.h"
#include "ops/nn/window.h"

namespace ortlite::cpu {
namespace {

struct PointTaps {
  static constexpr int kMost = 64;  // Cubic on each axis.

  int64_t count;
  std::array<int64_t, kMost> offsets;
  std::array<float, kMost> weights;
};

// For a float32 grid without reflection, and an image whose offsets fit 32 bits.
std::optional<LaneGrid> LaneGridOf(const GridRule& rule, const Operands& operands) {
  const Operand& data = operands.inputs[0];
  if (operands.inputs[1].dtype() != DType::kFloat32 || rule.padding == GridPadding::kReflection) return std::nullopt;
  LaneGrid grid{.rank = data.rank() - 2,
                .taps = rule.mode == Interpolation::kNearest ? 1 : (rule.mode == Interpolation::kLinear ? 2 : 4),
                .align_corners = rule.align_corners,
                .clamps = rule.padding == GridPadding::kBorder};
  int64_t reach = 0;
  for (int index = 0; index < grid.rank; ++index) {
    const int64_t size = data.shape()[data.rank() - 1 - index];
    const int64_t pitch = size > 1 ? data.strides[data.rank() - 1 - index] : 0;
    reach += (size - 1) * std::abs(pitch);
    if (size >= (1 << 24) - 4 || reach > std::numeric_limits<int32_t>::max()) return std::nullopt;
    grid.axes[index] = {static_cast<int32_t>(size), static_cast<int32_t>(pitch)};
  }
  return grid;
}

class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Cpu& cpu, const GridRule& rule, const Operands& operands, bool in_runs)
      : simd_(cpu.simd),
        resample_(ResampleRoutinesFor(cpu.isa)),
        rule_(rule),
        shape_(operands.inputs[0].shape()),
        strides_(operands.inputs[0].strides),
        channel_pitch_(operands.outputs[0].strides[1]),
        wide_grid_(operands.inputs[1].dtype() == DType::kFloat64),
        in_runs_(in_runs) {
    const Operand& output = operands.outputs[0];
    Strides images(output.rank(), 0);
    images[0] = strides_[0];
    AxisOrder order = ChannelsLastOrder(output.rank());
    order.pop_back();
    points_ = Coalesce(output.shape(), order, {images, output.strides});
    if (points_.strides[0].back() == 0 && (in_runs || points_.strides[1].back() == 1))
      lanes_ = LaneGridOf(rule, operands);
    if (lanes_ && lanes_->rank == 2 && lanes_->taps == 2)
      bilinear_ = {lanes_->axes[0], lanes_->axes[1], lanes_->align_corners, lanes_->clamps};
    info_.name = "grid_sample float32";
  }

  void Run(const KernelContext& context) const override {
    const int64_t cycles = (bilinear_ ? 10 : 100) + (in_runs_ ? 1 : 6) * shape_[1];
    context.threads().ParallelFor(ElementCount(points_.sizes), cycles, [&](int64_t begin, int64_t end, int) {
      if (bilinear_ && in_runs_) return SampleRuns(context, {begin, end});
      ForEachRun(points_, {begin, end}, [&](int64_t first, int64_t count) {
        wide_grid_ ? Sample<double>(context, first, count) : Sample<float>(context, first, count);
      });
    });
  }

 private:
  template <typename Real>
  void Sample(const KernelContext& context, int64_t first, int64_t count) const {
    const int64_t axes = std::ssize(shape_) - 2;
    const Real* grid = context.input<Real>(1) + first * axes;
    const float* input = context.input<float>(0) + OffsetIn(points_, 0, first);
    const int64_t image_pitch = points_.strides[0].back();  // 0, unless each image has one point.
    const Rows outputs{context.output<float>() + OffsetIn(points_, 1, first), points_.strides[1].back()};
    if constexpr (std::is_same_v<Real, float>) {
      if (bilinear_) return SampleBilinearly(input, grid, outputs, count);
      if (lanes_ && !in_runs_) return SamplePlanes(input, grid, outputs.data, count);
    }
    PointTaps taps;
    for (int64_t point = 0; point < count; ++point) {
      ListTaps(grid + point * axes, taps);
      Blend(input + point * image_pitch, taps, outputs.Row(point));
    }
  }

  // The result may be part of a Concat, whose points follow each other only in fours, as in deformable attention. So
  // corners are found for a block of points, whatever runs those belong to.
  void SampleRuns(const KernelContext& context, Range points) const {
    Corners corners;
    Corners part;
    for (int64_t block = points.begin; block < points.end; block += Corners::kMostPoints) {
      const int64_t end = std::min(block + Corners::kMostPoints, points.end);
      simd_.find_corners(*bilinear_, context.input<float>(1) + 2 * block, end - block, corners);
      ForEachRun(points_, {block, end}, [&](int64_t first, int64_t count) {
        for (int corner = 0; corner < 4 && first > block; ++corner) {
          for (int64_t point = 0; point < count; ++point) {
            part.offsets[corner][point] = corners.offsets[corner][first - block + point];
            part.weights[corner][point] = corners.weights[corner][first - block + point];
          }
        }
        const Rows outputs{context.output<float>() + OffsetIn(points_, 1, first), points_.strides[1].back()};
        simd_.blend_corner_runs(first > block ? part : corners, context.input<float>(0) + OffsetIn(points_, 0, first),
                                outputs, count, shape_[1]);
      });
    }
  }

  void SampleBilinearly(const float* image, const float* grid, const Rows& outputs, int64_t count) const {
    Corners corners;
    for (int64_t first = 0; first < count; first += Corners::kMostPoints) {
      const int64_t points = std::min(Corners::kMostPoints, count - first);
      float* output = outputs.Row(first);
      simd_.find_corners(*bilinear_, grid + 2 * first, points, corners);
      for (int64_t channel = 0; channel < shape_[1]; ++channel)
        simd_.blend_corners_of_plane(corners, image + channel * strides_[1], output + channel * channel_pitch_, points);
    }
  }

  void SamplePlanes(const float* image, const float* grid, float* output, int64_t count) const {
    PointLanes taps;
    for (int64_t first = 0; first < count; first += PointLanes::kMostPoints) {
      const int64_t points = std::min(PointLanes::kMostPoints, count - first);
      resample_.find_taps(*lanes_, grid + lanes_->rank * first, points, taps);
      for (int64_t channel = 0; channel < shape_[1]; ++channel) {
        resample_.blend_taps(*lanes_, taps, image + channel * strides_[1], output + first + channel * channel_pitch_,
                             points);
      }
    }
  }

  void Blend(const float* input, const PointTaps& taps, float* output) const {
    if (in_runs_ && taps.count > 0)
      return simd_.interpolate(input, taps.offsets.data(), taps.weights.data(), taps.count, {output}, 1, shape_[1]);
    for (int64_t channel = 0; channel < shape_[1]; ++channel) {
      const float* plane = input + channel * strides_[1];
      float sum = taps.count == 0 ? 0.0F : -0.0F;
      for (int64_t tap = 0; tap < taps.count; ++tap) sum += plane[taps.offsets[tap]] * taps.weights[tap];
      output[channel * channel_pitch_] = sum;
    }
  }

  template <typename Real>
  void ListTaps(const Real* coordinates, PointTaps& taps) const {
    int64_t count = 1;
    taps.offsets[0] = 0;
    taps.weights[0] = 1;
    for (size_t axis = shape_.size() - 1; axis >= 2; --axis) {
      const AxisTaps along = TapsAt(rule_, *coordinates++, shape_[axis]);
      for (int64_t tap = along.count - 1; tap >= 0; --tap) {
        for (int64_t i = 0; i < count; ++i) {
          taps.offsets[tap * count + i] = taps.offsets[i] + along.taps[tap].cell * strides_[axis];
          taps.weights[tap * count + i] = taps.weights[i] * static_cast<float>(along.taps[tap].weight);
        }
      }
      count *= along.count;
    }
    taps.count = count;
  }

  const Routines& simd_;
  const ResampleRoutines& resample_;
  GridRule rule_;
  std::optional<LaneGrid> lanes_;         // If vector code can find the taps.
  std::optional<BilinearRule> bilinear_;  // The usual case, which has routines of its own.
  Shape shape_;                           // Of the data.
  Strides strides_;
  LoopNest points_;        // Their images in the data, and their places in the output.
  int64_t channel_pitch_;  // Of the output.
  bool wide_grid_;
  bool in_runs_;  // Whether the channels are last, in the data and in the output.
};

}  // namespace

std::optional<Offer> ConsiderGridSample(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* sampling = As<GridSamplingOp>(op);
  if (sampling == nullptr) return std::nullopt;
  const Operand& data = operands.inputs[0];
  const int rank = data.rank();
  // PyTorch's older exporter makes float64 of a grid that was divided by a size.
  const DType grid = operands.inputs[1].dtype();
  if (data.dtype() != DType::kFloat32 || (grid != DType::kFloat32 && grid != DType::kFloat64) ||
      rank > 2 + LaneGrid::kMostAxes)
    return std::nullopt;
  // Moving the channels last pays unless they are few, or little of the data is read.
  const bool runs =
      data.shape()[1] > 4 && (data.strides[1] == 1 || operands.outputs[0].tensor.size() >= data.tensor.size() / 16);
  const AxisOrder order = runs ? ChannelsLastOrder(rank) : RowMajorOrder(rank);
  const LayoutNeed need = runs ? LayoutNeed::UnitStride(order) : LayoutNeed::AnyStrides(order);
  return Offer{{need, LayoutNeed::Dense(RowMajorOrder(rank))},
               {need},
               {},
               [&cpu, sampling, runs](const Operands& placed, WeightCache&) {
                 return std::make_unique<GridSampleKernel>(cpu, sampling->rule(), placed, runs);
               }};
}

}  // namespace ortlite::cpu
