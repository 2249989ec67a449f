// In a beam search, all beams of an entry attend to the same keys and values from the encoder.
#pragma once

#include "core/graph/op.h"
#include "ops/transformer/heads.h"

namespace ortlite {

// For an operator whose inputs begin with the query, the key and the value.
class CrossAttention {
 public:
  virtual ~CrossAttention() = default;

  // One that lets consecutive rows of the query share a row of the keys and values. Null if it has a past or a present.
  virtual OpPointer WithSharedKeys() const = 0;
};

// Attend for such operands, without a past. The beams become a group of heads, which reads its keys once.
Attended AttendToSharedKeys(Builder& builder, const Wire& query, const Wire& key, const Wire& value,
                            const AttentionOptions& options);

}  // namespace ortlite
