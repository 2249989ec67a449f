#include "core/system/interruption.h"

#include <algorithm>
#include <utility>

namespace ortlite {
namespace {

thread_local const FunctionRef<void()>* current_check = nullptr;
thread_local int64_t unchecked_cycles = 0;

}  // namespace

InterruptionScope::InterruptionScope(const FunctionRef<void()>* check) : outer_(std::exchange(current_check, check)) {}

InterruptionScope::~InterruptionScope() { current_check = outer_; }

const FunctionRef<void()>* InterruptionScope::Current() { return current_check; }

void CountWork(int64_t cycles) {
  if (current_check == nullptr) return;
  unchecked_cycles += std::min(cycles, kCyclesBetweenChecks);
  if (unchecked_cycles < kCyclesBetweenChecks) return;
  unchecked_cycles = 0;
  (*current_check)();
}

}  // namespace ortlite
