#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/graph/node_def.h"
#include "core/graph/op.h"

namespace ortlite {

// How a region is sampled along one axis of the image.
struct RegionAxis {
  // A point `fraction` of the way from pixel `low` to pixel `high`.
  struct Sample {
    int64_t low = 0;
    int64_t high = 0;
    double fraction = 0;
  };

  // Nothing for a sample more than a pixel outside the image, which is zero.
  std::optional<Sample> At(int64_t bin, int64_t sample) const {
    const double within = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples);
    const double at = start + (static_cast<double>(bin) + within) * step;
    if (size == 0 || !(at >= -1 && at <= static_cast<double>(size))) return std::nullopt;
    const double inside = std::clamp(at, 0.0, static_cast<double>(size - 1));
    const auto pixel = static_cast<int64_t>(inside);
    return Sample{pixel, std::min(pixel + 1, size - 1), inside - static_cast<double>(pixel)};
  }

  double start = 0;
  double step = 0;      // From one bin to the next.
  int64_t samples = 0;  // In each bin.
  int64_t size = 0;     // Of the image.
};

// Inputs: data [N, C, H, W], regions as rows of x1, y1, x2, y2, and the image of each.
class RoiAlignOp final : public TensorOp {
 public:
  explicit RoiAlignOp(NodeDef& node);

  bool averages() const { return mode_ == Mode::kAverage; }

  // These check values that come from data.
  RegionAxis Cut(double low, double high, int64_t bins, int64_t size) const;
  static int64_t CheckedImage(int64_t image, int64_t images);

  std::vector<TensorType> Infer(const Inputs& inputs) const override;
  void Compute(const Inputs& inputs, Outputs outputs, OpContext& context) const override;

 private:
  enum class Mode : uint8_t { kAverage, kMax };
  enum class Origin : uint8_t { kHalfPixel, kOutputHalfPixel };

  Mode mode_;
  Origin origin_;
  int64_t height_;
  int64_t width_;
  int64_t sampling_ratio_;  // PyTorch writes -1 as well as 0 for "one sample per pixel".
  float scale_;
};

}  // namespace ortlite
