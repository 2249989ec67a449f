// GridSample and AffineGrid. A grid's last axis lists coordinates in [-1, 1], innermost spatial axis first.
#include "ops/nn/grid.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/system/interruption.h"
#include "core/system/scratch.h"
#include "core/system/threads.h"
#include "core/tensor/convert.h"
#include "core/tensor/elements.h"
#include "ops/nn/interpolation.h"
#include "ops/nn/window.h"
#include "ops/registry.h"
#include "ops/tensor/indexing.h"

namespace ortlite {
namespace {

Interpolation ParseGridMode(const NodeDef& node) {
  const std::string mode = node.GetString("mode", "");  // Version 16 has the names for two axes.
  if (mode == "bilinear") return Interpolation::kLinear;
  if (mode == "bicubic") return Interpolation::kCubic;
  return node.GetChoice("mode", {"nearest", "linear", "cubic"}, Interpolation::kLinear);
}

// The specification casts to an integer type. Weights sum to 1 only up to rounding, which must not darken a flat image.
double Truncate(double value) {
  const double nearest = std::nearbyint(value);
  return std::abs(value - nearest) <= 1e-13 * std::abs(value) ? nearest : std::trunc(value);
}

class GridSampleOp final : public GridSamplingOp {
 public:
  explicit GridSampleOp(NodeDef& node)
      : GridSamplingOp({ParseGridMode(node),
                        node.GetChoice("padding_mode", {"zeros", "border", "reflection"}, GridPadding::kZeros),
                        node.GetBool("align_corners", false)}) {}

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    const Tensor& data = inputs[0];
    const std::span<const int64_t> sizes = SpatialSizes(data);
    const Shape& grid = inputs.Typed(1, "the grid", kFloatTypes).shape();
    if (std::ssize(grid) != data.rank() || grid[0] != data.shape()[0] || grid.back() != std::ssize(sizes)) {
      Invalid("the grid {} does not fit the input {}", ToString(grid), ToString(data.shape()));
    }
    if (rule().mode != Interpolation::kNearest && data.dtype() == DType::kString) {
      Invalid("strings cannot be interpolated; only the mode \"nearest\" takes them");
    }
    Shape shape = {grid[0], data.shape()[1]};
    shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
    if (data.size() == 0 && ElementCount(shape) > 0) Invalid("the input {} is empty", ToString(data.shape()));
    return {{data.dtype(), shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override {
    const Tensor& data = inputs[0];
    const std::span<const int64_t> sizes = SpatialSizes(data);
    const std::vector<double> grid = Widen<double>(inputs[1]);
    const bool single = inputs[1].dtype() != DType::kFloat64;
    const int64_t channels = data.shape()[1];
    const int64_t plane = ElementCount(sizes);
    const int64_t positions = ElementCount(SpatialSizes(outputs[0]));
    const int64_t parts = PartCount(data.dtype());

    // The nearest element is copied, which is exact for every type.
    const bool copies = rule().mode == Interpolation::kNearest;
    if (copies) FillZero(outputs[0]);
    const std::vector<double> values = copies ? std::vector<double>() : Widen<double>(RealParts(data));
    std::vector<double> results = ScratchVector<double>(copies ? 0 : outputs[0].size() * parts);

    const auto sample = [&](int64_t begin, int64_t end, int /*worker*/) {
      std::vector<Tap> taps;
      for (int64_t point = begin; point < end; ++point) {
        ListTaps(sizes, &grid[point * sizes.size()], single, taps);
        const int64_t first_plane = point / positions * channels;
        const int64_t position = point % positions;
        for (int64_t i = first_plane; i < first_plane + channels; ++i) {
          const int64_t to = i * positions + position;
          CountWork(4 * std::ssize(taps));
          for (const Tap& tap : taps) {
            const int64_t from = i * plane + tap.cell;
            if (copies) {
              CopyElements(data, from, outputs[0], to);
              continue;
            }
            for (int64_t part = 0; part < parts; ++part)
              results[to * parts + part] += tap.weight * values[from * parts + part];
          }
        }
      }
    };
    context.threads().ParallelFor(data.shape()[0] * positions, 200 + channels * 16, sample);
    if (kIntegerTypes.Has(data.dtype())) std::ranges::transform(results, results.begin(), Truncate);
    if (!copies) NarrowRounded(std::move(results), outputs[0]);
  }

 private:
  void ListTaps(std::span<const int64_t> sizes, const double* point, bool single, std::vector<Tap>& taps) const {
    taps.assign(1, Tap());
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t size = sizes[axis];
      const double coordinate = point[sizes.size() - 1 - axis];
      const AxisTaps along =
          single ? TapsAt(rule(), static_cast<float>(coordinate), size) : TapsAt(rule(), coordinate, size);
      const int64_t before = std::ssize(taps);
      // Each axis multiplies the taps, even one of a single element.
      RequireRoom(before, int64_t{sizeof(Tap)} * 2 * (1 + along.count));
      for (int i = 0; i < along.count; ++i) AppendTaps(before, size, along.taps[i].cell, along.taps[i].weight, taps);
      taps.erase(taps.begin(), taps.begin() + before);
    }
  }
};

// Inputs: matrices [N, rank, rank + 1], the size [N, C, ...] of the image to be made.
class AffineGridOp final : public TensorOp {
 public:
  explicit AffineGridOp(NodeDef& node) : align_corners_(node.GetBool("align_corners", false)) {}

  bool ReadsValue(int input) const override { return input == 1; }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    Shape shape = inputs.Ints(1, "size");
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
      Invalid("size {} holds a negative value", ToString(shape));
    const int64_t rank = std::ssize(shape) - 2;
    if (rank != 2 && rank != 3) Invalid("size is {}, but must have 4 or 5 values", ToString(shape));
    if (inputs[0].shape() != Shape{shape[0], rank, rank + 1}) {
      Invalid("theta {} does not fit the size {}", ToString(inputs[0].shape()), ToString(shape));
    }
    shape.erase(shape.begin() + 1);
    shape.push_back(rank);
    return {{inputs[0].dtype(), shape}};
  }

  void Compute(const Inputs& inputs, Outputs outputs, OpContext& /*context*/) const override {
    const std::vector<double> theta = Widen<double>(inputs[0]);
    const Shape& shape = outputs[0].shape();
    const int64_t rank = shape.back();
    const Shape lines(shape.begin(), shape.end() - 2);
    std::vector<double> xs = ScratchVector<double>(shape[rank]);
    for (int64_t at = 0; at < shape[rank]; ++at) xs[at] = Normalized(at, shape[rank]);
    std::vector<double> results = ScratchVector<double>(shape[rank] * rank);
    std::vector<int64_t> index(lines.size());
    int64_t written = 0;
    do {
      for (int64_t row = 0; row < rank; ++row) {
        const double* factors = &theta[(index[0] * rank + row) * (rank + 1)];
        double rest = factors[rank];
        for (int64_t i = 1; i < rank; ++i) rest += factors[i] * Normalized(index[rank - i], lines[rank - i]);
        const double slope = factors[0];
        for (size_t at = 0; at < xs.size(); ++at) results[at * rank + row] = rest + slope * xs[at];
      }
      Narrow<double>(results, outputs[0], written);
      written += std::ssize(results);
    } while (NextIndex(index, lines));
  }

 private:
  double Normalized(int64_t at, int64_t size) const {
    if (size == 1) return 0;
    return static_cast<double>(2 * at + 1 - size) / static_cast<double>(align_corners_ ? size - 1 : size);
  }

  bool align_corners_;
};

}  // namespace

void RegisterGrids(Registry& registry) {
  constexpr TypeSet kSampledTypes = kNumericTypes | kBoolType | kStringType | kComplexTypes;
  registry.Add({"GridSample", 16, {2, 2}, {1, 1}, kSampledTypes, Parse<GridSampleOp>});
  registry.Add({"AffineGrid", 20, {2, 2}, {1, 1}, kFloatTypes, Parse<AffineGridOp>});
}

}  // namespace ortlite
