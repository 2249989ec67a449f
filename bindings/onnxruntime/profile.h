// The steps of a session's runs, for a file in Chrome's trace format with onnxruntime's events. Python writes it too.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "core/function_ref.h"
#include "ortlite/session.h"

namespace ortlite::onnxruntime {

// Safe between threads.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  // For a session that has just loaded. Without a prefix for the file's name, it is off.
  Profile(std::optional<std::string> prefix, std::chrono::nanoseconds load_time);

  bool is_on() const;

  // Since 1970, or 0 if it has always been off.
  uint64_t start_nanoseconds() const { return start_nanoseconds_; }

  // A run of the calling thread.
  void Add(Clock::time_point start, Clock::time_point end, std::span<const StepProfile> steps);

  // Writes the file, and returns its path. That is empty if it was off, as it is afterwards.
  // `warn` is told if the file lacks runs.
  std::string End(FunctionRef<void(std::string_view)> warn);

 private:
  void AddEvent(std::string_view category, std::string_view name, double start_seconds, double seconds,
                std::string_view details);

  const Clock::time_point start_;
  uint64_t start_nanoseconds_ = 0;
  mutable std::mutex mutex_;
  std::optional<std::string> prefix_;
  std::string events_;
  int64_t event_count_ = 0;
  int64_t dropped_runs_ = 0;
};

}  // namespace ortlite::onnxruntime
