// Takes the exact sums of an IntegerProductOp through the operator's later stages, into its output.
#pragma once

#include <vector>

#include "backends/cpu/elementwise/epilogue.h"
#include "backends/cpu/integer/int8_form.h"
#include "ops/fused/integer_product.h"

namespace ortlite::cpu {

class IntegerOutput {
 public:
  // Where the first channel of each row of a block lies, in elements of the output, whose channels come last.
  struct Place {
    int64_t start = 0;
    const int64_t* offsets = nullptr;  // From `start`. Null if the rows follow each other.
  };

  IntegerOutput(const Cpu& cpu, const IntegerProductOp& op, const Operands& operands);

  int64_t channels() const { return channels_; }

  // Prefetches what the product's columns, from `channel` on, will need, and lets it do so for their results.
  void Prefetch(const KernelContext& context, Place place, int64_t channel, Product& product) const;

  // How to store the panel that starts at `channel`. The caller adds the sums and all that makes them exact.
  Sums Panel(const KernelContext& context, Place place, int64_t channel) const;
  void Store(const Sums& sums) const { store_routine_(sums); }

  // Once these channels are stored: applies an activation that does not fit in registers.
  void Finish(const KernelContext& context, Place place, int64_t rows, Range channels) const;

 private:
  void PrepareInt8(const IntegerProductOp& op, const Quantization& result, DType own_type_if_added);

  int64_t channels_;
  DType dtype_;
  int64_t element_bytes_;
  int64_t fed_scales_;
  PreparedEpilogue epilogue_;
  std::vector<int32_t> sum_bias_;
  std::vector<float> scale_;
  std::vector<float> bias_;
  Sums store_;  // How sums are stored, as far as that is the same for each panel.
  void (*store_routine_)(const Sums& sums) = nullptr;
};

}  // namespace ortlite::cpu
