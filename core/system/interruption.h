// Stopping a run in the middle of a step.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace ortlite {

// While it lives, long work on this thread calls `check` every millisecond or so, which stops that work by throwing.
class InterruptionScope {
 public:
  // `check` must outlive the scope. With null, nothing interrupts, whatever the scope around it says.
  explicit InterruptionScope(const FunctionRef<void()>* check);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

  // That of this thread's innermost scope, or null.
  static const FunctionRef<void()>* Current();

 private:
  const FunctionRef<void()>* outer_;
};

inline constexpr int64_t kCyclesBetweenChecks = int64_t{1} << 22;

// Reports about so many cycles of work, and may throw. ParallelFor does that between its items, so this is for other
// loops whose time can grow faster than their memory.
void CountWork(int64_t cycles);

}  // namespace ortlite
