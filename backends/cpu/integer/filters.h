// The weights of an IntegerProductOp, packed once for a model.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/integer/int8_form.h"
#include "core/backend/weight.h"
#include "ops/fused/integer_product.h"

namespace ortlite::cpu {

struct WeightLayout;

// Each group is a packed matrix (gemm/gemm.h) whose elements are units (simd/integer_routines.h), with a row for each
// tap and each unit of its input channels. The input channels that each byte holds, for 6 of them and 2 columns:
//                    column 0    | column 1
//   tap 0, unit 0    0 1  2   3  | 0 1  2   3
//          unit 1    4 5 (0) (0) | 4 5 (0) (0)    Then tap 1.
// A depthwise layer is one matrix with a row for each tap. Its panels all have the full width, and its elements are
// int32 weights less their zero point.
//
// One block of memory holds, in this order: the groups' matrices, ones(), sums(), and the panels' excess rows.
class IntegerFilters {
 public:
  // `weights` has elements, or is all of an IntegerPanels. The layout counts bytes, and lists the taps to take.
  static IntegerFilters Of(Isa isa, const IntegerProductOp& op, const Operand& weights, const WeightLayout& layout,
                           WeightCache& cache);
  static WeightLayout LayoutOfMatrix(const IntegerProductOp& op, const Operand& weights);

  // Of a matrix, as an int8: uint8 is less 128.
  int At(int64_t input, int64_t column) const;

  const float* Panel(int64_t group, int64_t column) const { return data() + (group * width_ + column) * rows(); }
  int64_t rows() const { return taps * (depthwise ? 1 : units); }

  ExcessRows ExcessOf(int64_t group, int64_t column) const;

  // A panel one vector wide, with ones in its first column: multiplying by it gives Sums::row_sums. Null if no weight
  // has a zero point.
  const float* ones() const { return zero_points.empty() ? nullptr : Panel(groups, 0); }

  // For each output channel, the sum of its packed weights. Padded.
  const int32_t* sums() const { return reinterpret_cast<const int32_t*>(Panel(groups, lanes_)); }

  DotProduct dot;  // The one that the weights are packed for.
  bool depthwise = false;
  int64_t groups = 1;
  int64_t inputs = 0;  // Channels of one group.
  int64_t outputs = 0;
  int64_t taps = 1;
  int64_t per_unit = 4;              // Channels in a unit.
  int64_t units = 0;                 // That the input channels of one group take.
  std::vector<int32_t> zero_points;  // Of the packed weights, by channel and padded. Empty if all are 0.

 private:
  IntegerFilters(Isa isa, const IntegerProductOp& op, const Operand& weights, const WeightLayout& layout,
                 WeightCache& cache);

  const float* data() const { return static_cast<const float*>(memory_.get()); }
  int64_t PanelIndex(int64_t group, int64_t column) const { return group * CeilDiv(width_, panel_) + column / panel_; }
  int64_t ExcessOffset() const { return CheckedMultiply(groups * width_ + lanes_, rows()) + groups * outputs + lanes_; }
  const int64_t* excess() const { return static_cast<const int64_t*>(excess_.get()); }
  int64_t ExcessCount() const { return excess_ == nullptr ? 0 : excess()[PanelIndex(groups, 0)]; }

  const uint8_t* FilterOf(const Operand& weights, const WeightLayout& layout, int64_t channel) const;
  std::shared_ptr<void> FindExcess(const Operand& weights, const WeightLayout& layout, WeightCache& cache) const;
  void Pack(const Operand& weights, const WeightLayout& layout, std::byte* packed) const;
  void PackMatrix(Isa isa, const Operand& weights, float* packed) const;
  void PackOnes(std::byte* ones) const;
  void SetZeroPoints(const IntegerProductOp& op, DType dtype);
  void Put(std::byte* unit, int64_t index, int value) const;

  int64_t lanes_;
  int64_t panel_;      // The columns of a whole panel.
  int64_t width_ = 0;  // The columns of one group, with their padding.

  // Only for Form::kPairs: the int64 index at which each panel's ExcessRows::rows starts, and the last one's end; then
  // those lists. For two panels, of which the first has excess in its rows 5 and 9:   0 3 4 | 5 9 kEnd | kEnd
  std::shared_ptr<void> excess_;
  std::shared_ptr<void> memory_;
};

// A matrix of int8 or uint8 that only integer products multiply by, packed while the model loads. It loses nothing, so
// no other copy need be kept.
class IntegerPanels final : public Weight {
 public:
  // The panels take their memory from `slabs`.
  IntegerPanels(Isa isa, const Tensor& matrix, WeightCache& slabs);

  // Null unless the operand is all of such a weight, as it stands.
  static const IntegerPanels* Of(const Operand& operand);

  const IntegerFilters& filters() const { return filters_; }

  std::optional<int> channel_axis() const override { return 1; }
  float At(int64_t position) const override;
  Tensor Elements(DType dtype) const override;

 private:
  int ElementAt(int64_t position) const;

  IntegerFilters filters_;
};

}  // namespace ortlite::cpu
