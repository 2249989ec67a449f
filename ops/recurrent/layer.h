#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/builder.h"
#include "ops/recurrent/recurrence.h"

namespace ortlite {

// RNN, GRU or LSTM: one product for the inputs of all steps, and then a RecurrenceOp.
class RecurrentLayerOp : public CompositeOp {
 public:
  enum Input : uint8_t {
    kData,
    kWeights,
    kRecurrentWeights,
    kBias,
    kLengths,
    kInitialHidden,
    kInitialCell,
    kPeepholes
  };

  RecurrentLayerOp(const NodeDef& node, Cell cell, bool quantizes_state = false);

  std::vector<Wire> Expand(Builder& builder, const std::vector<Wire>& inputs) const override;

  const RecurrenceSettings& settings() const { return settings_; }
  std::optional<int64_t> hidden_size() const { return hidden_size_; }

 private:
  RecurrenceSizes Validate(const Inputs& inputs) const;

  RecurrenceSettings settings_;
  std::optional<int64_t> hidden_size_;
  bool batch_first_;
};

}  // namespace ortlite
