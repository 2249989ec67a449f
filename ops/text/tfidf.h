#pragma once

#include <cstdint>
#include <span>

#include "core/function_ref.h"
#include "core/graph/op.h"
#include "ops/ml/key_index.h"
#include "ops/ml/lists.h"

namespace ortlite {

// TfIdfVectorizer.
class NgramCountingOp : public TensorOp {
 public:
  // Writes where each of a row's tokens stands in the pool. Several threads call it at once.
  using FindTokens = FunctionRef<void(int64_t row, std::span<int64_t> positions)>;

  virtual const KeyIndex& pool() const = 0;
  virtual int64_t width() const = 0;

  // `results` is [tokens.rows, width()].
  virtual void Count(Table tokens, FindTokens find, float* results, Threads& threads) const = 0;
};

}  // namespace ortlite
