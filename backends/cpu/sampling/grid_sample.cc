// GridSample. The taps of a point are found once, and serve all its channels.
#include "backends/cpu/cpu.h"
#include "ops/nn/grid.h"
#include "ops/nn/window.h"

namespace ortlite::cpu {
namespace {

constexpr int kMostAxes = 3;

struct PointTaps {
  static constexpr int kMost = 64;  // Cubic, on each axis.

  int64_t count;
  std::array<int64_t, kMost> offsets;
  std::array<float, kMost> weights;
};

class GridSampleKernel final : public Kernel {
 public:
  GridSampleKernel(const Cpu& cpu, const GridRule& rule, const Operands& operands, bool in_runs)
      : simd_(cpu.simd),
        rule_(rule),
        shape_(operands.inputs[0].shape()),
        strides_(operands.inputs[0].strides),
        points_(ElementCount(SpatialSizes(operands.outputs[0].tensor))),
        in_runs_(in_runs) {
    info_.name = "grid sample";
  }

  void Run(const KernelContext& context) const override {
    const int64_t cycles = 60 + (in_runs_ ? 1 : 6) * shape_[1];
    context.threads().ParallelFor(shape_[0] * points_, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t image = begin / points_; image * points_ < end; ++image) {
        const int64_t first = image * points_;
        Sample(context, image, {std::max<int64_t>(begin - first, 0), std::min(end - first, points_)});
      }
    });
  }

 private:
  void Sample(const KernelContext& context, int64_t image, Range points) const {
    const int64_t channels = shape_[1];
    const int64_t axes = std::ssize(shape_) - 2;
    const float* input = context.input<float>(0) + image * strides_[0];
    const float* grid = context.input<float>(1) + image * points_ * axes;
    float* output = context.output<float>() + image * points_ * channels;
    PointTaps taps;
    for (int64_t point = points.begin; point < points.end; ++point) {
      ListTaps(grid + point * axes, taps);
      if (in_runs_ && taps.count == 0) {
        std::fill_n(output + point * channels, channels, 0.0F);
      } else if (in_runs_) {
        simd_.interpolate(input, taps.offsets.data(), taps.weights.data(), taps.count, {output + point * channels}, 1,
                          channels);
      } else {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const float* plane = input + channel * strides_[1];
          float sum = taps.count == 0 ? 0.0F : -0.0F;
          for (int64_t tap = 0; tap < taps.count; ++tap) sum += plane[taps.offsets[tap]] * taps.weights[tap];
          output[channel * points_ + point] = sum;
        }
      }
    }
  }

  void ListTaps(const float* coordinates, PointTaps& taps) const {
    int64_t count = 1;
    taps.offsets[0] = 0;
    taps.weights[0] = 1;
    for (size_t axis = shape_.size() - 1; axis >= 2; --axis) {
      const AxisTaps along = rule_.TapsAt(*coordinates++, shape_[axis]);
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
  GridRule rule_;
  Shape shape_;  // Of the data.
  Strides strides_;
  int64_t points_;  // Of one image.
  bool in_runs_;    // Whether the channels are last, in the data and in the output. Else the output is row-major.
};

}  // namespace

std::optional<Offer> ConsiderGridSample(const Cpu& cpu, const Op& op, const Operands& operands) {
  const auto* sampling = As<GridSamplingOp>(op);
  if (sampling == nullptr) return std::nullopt;
  const Operand& data = operands.inputs[0];
  const int rank = data.rank();
  if (data.dtype() != DType::kFloat32 || operands.inputs[1].dtype() != DType::kFloat32 || rank > 2 + kMostAxes)
    return std::nullopt;
  // Moving the channels last pays unless they are few, or little of the data is read.
  const bool runs =
      data.shape()[1] > 4 && (data.strides[1] == 1 || operands.outputs[0].tensor.size() >= data.tensor.size() / 16);
  const AxisOrder order = runs ? ChannelsLastOrder(rank) : RowMajorOrder(rank);
  return Offer{
      {runs ? LayoutNeed::UnitStride(order) : LayoutNeed::AnyStrides(order), LayoutNeed::Dense(RowMajorOrder(rank))},
      {LayoutNeed::Dense(order)},
      {},
      [&cpu, sampling, runs](const Operands& placed, WeightCache&) {
        return std::make_unique<GridSampleKernel>(cpu, sampling->rule(), placed, runs);
      }};
}

}  // namespace ortlite::cpu
