// Where a session's random operators stand in their streams.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

#include "core/system/fork_safe_mutex.h"

namespace ortlite {

// Safe between threads.
class RandomStreams {
 public:
  // `seed` is for the operators without one of their own. Without it they are unpredictable, in each fork anew.
  explicit RandomStreams(std::optional<uint64_t> seed) : predictable_(seed.has_value()), state_(seed.value_or(0)) {}

  // As in OpContext.
  uint64_t NextSeed();
  uint64_t NextDraw(const void* stream);

 private:
  ForkSafeMutex mutex_;
  bool predictable_;
  uint64_t state_;
  std::optional<int64_t> seeded_at_depth_;  // The ForkDepth of the process that chose an unpredictable `state_`.
  std::unordered_map<const void*, uint64_t> draws_;
};

// For a binding that presents several sessions of one model as one: while it lives, the sessions that this thread
// makes draw on `streams`, so that none repeats another's numbers.
class SharedStreamsScope {
 public:
  explicit SharedStreamsScope(std::shared_ptr<RandomStreams> streams);
  SharedStreamsScope(const SharedStreamsScope&) = delete;
  SharedStreamsScope& operator=(const SharedStreamsScope&) = delete;
  ~SharedStreamsScope();

  // Those of this thread's innermost scope, or else new ones.
  static std::shared_ptr<RandomStreams> CurrentOrNew(std::optional<uint64_t> seed);

 private:
  const SharedStreamsScope* outer_;
  std::shared_ptr<RandomStreams> streams_;
};

}  // namespace ortlite
