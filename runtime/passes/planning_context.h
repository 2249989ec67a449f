#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend/backend.h"
#include "core/backend/weight_cache.h"
#include "core/system/fork_safe_mutex.h"
#include "ortlite/model.h"
#include "runtime/passes/constant_pool.h"

namespace ortlite {

// What all plans of one model share.
class PlanningContext {
 public:
  bool optimize = true;
  bool fallback = true;
  bool bfloat16 = false;  // Whether the CPU rounds the factors of products with constant weights.
  Limits limits;
  std::vector<std::shared_ptr<const Backend>> backends;  // In order of preference; the last is the reference.
  int64_t guard_bytes = 0;  // For tests: the width of a checked gap on both sides of every buffer that a step writes.
  std::function<void(std::string_view)> on_warning;
  std::function<void(std::string_view)> on_note;  // May be empty.
  WeightCache weights;
  ConstantPool constants;

  // Reports each text once. The callback may use the model or fork, so no lock is held meanwhile.
  void Warn(std::string_view message) {
    if (const std::lock_guard lock(mutex_); !warned_.emplace(message).second) return;
    if (on_warning) on_warning(message);
  }

 private:
  ForkSafeMutex mutex_;
  std::set<std::string, std::less<>> warned_;
};

}  // namespace ortlite
