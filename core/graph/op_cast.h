// dynamic_cast for operators, with the answers remembered. Planning asks mostly in vain, and a failing dynamic_cast
// compares the names of all base classes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <typeinfo>

#include "core/graph/op.h"

namespace ortlite {

// Outside the template, in which g++ 12 takes the static type instead.
inline uintptr_t ClassOf(const Op& op) { return reinterpret_cast<uintptr_t>(&typeid(op)); }

// Null unless `op` is an Operator.
template <typename Operator>
const Operator* As(const Op& op) {
  // Each entry is the address of a class's type_info, with the answer for that class in its lowest bit.
  static std::array<std::atomic<uintptr_t>, 128> answers;
  const uintptr_t type = ClassOf(op);
  std::atomic<uintptr_t>& entry = answers[type / alignof(std::type_info) % answers.size()];
  uintptr_t answer = entry.load(std::memory_order_relaxed);
  if ((answer & ~uintptr_t{1}) != type) {
    answer = type | (dynamic_cast<const Operator*>(&op) != nullptr ? 1 : 0);
    entry.store(answer, std::memory_order_relaxed);
  }
  return (answer & 1) != 0 ? static_cast<const Operator*>(&op) : nullptr;
}

}  // namespace ortlite
