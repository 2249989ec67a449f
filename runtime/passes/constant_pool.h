#pragma once

#include <unordered_map>

#include "core/system/fork_safe_mutex.h"
#include "ortlite/tensor.h"

namespace ortlite {

// Packed forms of a constant are found by its address. So a constant that one plan folds must be the very one that an
// earlier plan folded, if it is equal. Safe between threads.
class ConstantPool {
 public:
  // An equal constant from the pool, or else this one.
  Tensor Share(Tensor constant);

  // Drops those that nothing else holds.
  void Trim();

 private:
  ForkSafeMutex mutex_;
  std::unordered_map<size_t, Tensor> by_hash_;
};

}  // namespace ortlite
