// --memory-limit, for what the command allocates outside a model and its sessions.
#pragma once

#include <cstdint>
#include <memory>

#include "core/system/allocator.h"

namespace ortlite::cli {

// The tensors that this thread makes while it lives may together take `bytes`, or what the machine has if that is 0.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t bytes) { account_->limit = bytes; }

 private:
  const std::shared_ptr<MemoryAccount> account_ = std::make_shared<MemoryAccount>();
  const MemoryScope scope_{account_};
};

}  // namespace ortlite::cli
