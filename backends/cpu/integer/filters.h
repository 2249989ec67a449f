// The weights of an IntegerProductOp, packed once for a model.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/integer/int8_form.h"
#include "ops/fused/integer_product.h"

namespace ortlite::cpu {

// A packed matrix (see gemm.h) for each group, whose rows are the units of each tap.
// If depthwise, there is one, whose panels all have the full width and hold int32 with the zero point taken off.
class IntegerFilters {
 public:
  IntegerFilters(const Routines& simd, const IntegerRoutines& routines, const IntegerProductOp& op,
                 const Operand& weights, WeightCache& cache);

  const float* Panel(int64_t group, int64_t column) const { return data() + (group * width_ + column) * rows(); }
  int64_t rows() const { return taps * (depthwise ? 1 : units); }

  ExcessRows ExcessOf(int64_t group, int64_t column) const;

  // A panel of one vector, whose products are the sums of the data. Null if the weights need none.
  const float* ones() const { return zeros.empty() ? nullptr : Panel(groups, 0); }

  // For each channel, of its weights less their zero point.
  const int32_t* sums() const { return reinterpret_cast<const int32_t*>(Panel(groups, lanes_)); }

  DotProduct dot;  // That they are packed for.
  bool depthwise = false;
  int64_t groups = 1;
  int64_t inputs = 0;  // Channels of one group.
  int64_t outputs = 0;
  int64_t taps = 1;
  int64_t per_unit = 4;
  int64_t units = 0;           // Of the inputs of one group.
  std::vector<int32_t> zeros;  // Of the packed weights, by channel and padded. Empty if all are 0.

 private:
  const float* data() const { return static_cast<const float*>(memory_.get()); }
  int64_t PanelIndex(int64_t group, int64_t column) const { return group * CeilDiv(width_, panel_) + column / panel_; }
  int64_t ExcessOffset() const { return CheckedMultiply(groups * width_ + lanes_, rows()) + groups * outputs; }
  const int64_t* excess() const { return static_cast<const int64_t*>(excess_.get()); }
  int64_t ExcessCount() const { return excess_ == nullptr ? 0 : excess()[PanelIndex(groups, 0)]; }

  std::shared_ptr<void> FindExcess(const IntegerProductOp& op, const Operand& weights, WeightCache& cache) const;
  void Pack(const IntegerProductOp& op, const Operand& weights, std::byte* packed) const;
  void Put(std::byte* unit, int64_t index, int value) const;

  int64_t lanes_;
  int64_t panel_;  // Columns.
  int64_t width_ = 0;
  // Only for pairs: where the list of each panel starts, and where the last ends; then those lists.
  std::shared_ptr<void> excess_;
  std::shared_ptr<void> memory_;
};

}  // namespace ortlite::cpu
