#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/backend/weight.h"
#include "ops/quantization/level_weights.h"
#include "ops/quantization/quantize.h"

namespace ortlite {

// DequantizeLinear of constants. Each element is (code - zero point) * scale, rounded to the weight's type. The codes
// are mostly integers, but may be floats of 8 bits or fewer. For LevelWeightsOp, each stands for one of its levels.
class QuantizedWeight final : public Weight {
 public:
  // Which elements share a scale and a zero point.
  enum class Granularity : uint8_t { kTensor, kAxis, kBlock };

  // `op` has accepted the inputs, which all have elements, and gives `dtype` for them.
  QuantizedWeight(const QuantizationOp& op, const Inputs& inputs, DType dtype);

  // In float32. The codes are a matrix of uint4, in blocks along its rows.
  QuantizedWeight(const Levels& levels, Tensor codes, Tensor scales, int64_t block_size);

  const Levels* levels() const { return scaling_.levels; }  // Null if the codes count as their numbers.
  const Tensor& codes() const { return codes_; }
  const Tensor& scales() const { return scaling_.scales; }
  const Tensor& zero_points() const { return scaling_.zero_points; }  // Undefined if there are none.
  bool has_zero_points() const { return zero_points().dtype() != DType::kUndefined; }

  Granularity granularity() const;
  int axis() const { return scaling_.axis; }
  int64_t block_size() const { return scaling_.block_size; }

  std::optional<int> channel_axis() const override;
  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

  // Each program and plan may make a weight of its own from the same constants. Those share their forms.
  std::shared_ptr<void> Form(WeightCache& cache, FormKey key, WeightCache::Maker make) const override;

  // Writes `count` elements from the row-major position `first` on.
  void Read(int64_t first, int64_t count, Tensor& to, int64_t to_position) const;

  // As the Gather operator, which reports an index that is out of range.
  void Gather(int axis, std::span<const int64_t> indices, Tensor& to) const;

 private:
  struct Scaling {
    Tensor scales;
    Tensor zero_points;
    int axis = 0;
    int64_t block_size = 0;
    const Levels* levels = nullptr;

    bool operator==(const Scaling& other) const;
  };
  struct Key;

  template <typename Wide>
  void ReadAs(int64_t first, int64_t count, Tensor& to, int64_t to_position) const;

  Tensor codes_;
  Scaling scaling_;
};

// Null unless it is one.
inline std::shared_ptr<const QuantizedWeight> AsQuantized(const std::shared_ptr<const Weight>& weight) {
  return std::dynamic_pointer_cast<const QuantizedWeight>(weight);
}

}  // namespace ortlite
