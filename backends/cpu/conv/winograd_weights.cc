#include "backends/cpu/conv/winograd_weights.h"

#include <utility>

#include "backends/cpu/gemm.h"
#include "backends/cpu/simd/toom_cook.h"

namespace ortlite::cpu {
namespace {

// Works on a slab of a panel at a time: a few input channels, for all taps of one split.
class WeightTransform {
 public:
  WeightTransform(const Routines& simd, const ConvProblem& problem, const Tiling& tiling)
      : simd_(simd), problem_(problem), tiling_(tiling), slab_rows_(std::max<int64_t>(256 / simd.panel_columns, 1)) {
    for (const AxisTiling& axis : tiling.axes) {
      splits_.push_back(axis.splits);
      taps_.push_back(axis.taps);
      if (!axis.transformed()) continue;
      std::vector<float>& filter = filters_.emplace_back();
      transformed_.push_back(axis);
      for (int point = 0; point < axis.points(); ++point) {
        const ToomCook::Row row = ToomCook(axis.points()).FilterRow(point, axis.taps);
        filter.insert(filter.end(), row.begin(), row.begin() + axis.taps);
      }
    }
    current_.resize(tiling.Points() * slab_rows_ * simd.panel_columns);
    next_.resize(current_.size());
  }

  void Run(const float* weights, float* packed) {
    const int64_t depth = tiling_.Splits() * problem_.inputs;
    for (int64_t column = 0; column < problem_.outputs; column += simd_.panel_columns) {
      const Range columns{column, std::min(column + simd_.panel_columns, problem_.outputs)};
      const int64_t width = RoundUp(columns.size(), simd_.lanes);
      std::vector<int64_t> split(splits_.size(), 0);
      float* to = packed + column * depth;
      do {
        for (int64_t input = 0; input < problem_.inputs; input += slab_rows_) {
          const Range rows{input, std::min(input + slab_rows_, problem_.inputs)};
          Load(weights, split, rows, columns, width);
          Transform(rows.size() * width, {to, PackedFloats(simd_, depth, problem_.outputs)});
          to += rows.size() * width;
        }
      } while (NextIndex(split, splits_));
    }
  }

 private:
  void Load(const float* weights, const std::vector<int64_t>& split, Range rows, Range columns, int64_t width) {
    const WeightLayout& layout = problem_.weight_layout;
    float* to = current_.data();
    std::vector<int64_t> tap(taps_.size(), 0);
    do {
      int64_t offset = layout.start + rows.begin * layout.input_stride + columns.begin * layout.output_stride;
      bool exists = true;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        const int64_t index = tiling_.axes[axis].TapOf(problem_.axes[axis], split[axis], tap[axis]);
        exists = exists && index < problem_.axes[axis].kernel;
        offset += index * layout.tap_strides[axis];
      }
      if (exists) {
        PackRows(simd_, {weights + offset, layout.input_stride, layout.output_stride}, rows.size(), columns.size(),
                 problem_.scale.empty() ? nullptr : &problem_.scale[columns.begin], to, width);
      } else {
        std::fill_n(to, rows.size() * width, 0.0F);
      }
      to += rows.size() * width;
    } while (NextIndex(tap, taps_));
  }

  // Axis by axis, [outer][taps][inner] becomes [outer][points][inner]; the last step writes the result.
  void Transform(int64_t floats, const Rows& result) {
    int64_t outer = 1;
    int64_t inner = ElementCount(taps_) * floats;
    for (size_t index = 0; index < transformed_.size(); ++index) {
      const AxisTiling& axis = transformed_[index];
      inner /= axis.taps;
      std::array<int64_t, size_t{kMostPoints} * ToomCook::kMostTaps> offsets;
      for (int i = 0; i < axis.points() * axis.taps; ++i) offsets[i] = i % axis.taps * inner;
      const Rows to = index + 1 == transformed_.size() ? result : Rows{next_.data(), inner};
      for (int64_t slice = 0; slice < outer; ++slice) {
        simd_.interpolate(&current_[slice * axis.taps * inner], offsets.data(), filters_[index].data(), axis.taps,
                          {to.Row(slice * axis.points()), to.pitch}, axis.points(), inner);
      }
      outer *= axis.points();
      std::swap(current_, next_);
    }
  }

  const Routines& simd_;
  const ConvProblem& problem_;
  const Tiling& tiling_;
  int64_t slab_rows_;
  Shape splits_;
  Shape taps_;
  std::vector<AxisTiling> transformed_;
  std::vector<std::vector<float>> filters_;  // G for each of those.
  std::vector<float> current_;
  std::vector<float> next_;
};

}  // namespace

std::shared_ptr<void> WinogradWeights(const Cpu& cpu, const ConvProblem& problem, const Tiling& tiling,
                                      WeightCache& cache) {
  const int64_t floats = PackedFloats(cpu.simd, tiling.Points() * tiling.Splits() * problem.inputs, problem.outputs);
  return problem.Packed(cache, tiling.ToString(), floats, [&](const float* weights, float* packed) {
    WeightTransform(cpu.simd, problem, tiling).Run(weights, packed);
  });
}

}  // namespace ortlite::cpu
