// The steps of a session's runs, for a file in Chrome's trace format.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "ortlite/session.h"

namespace ortlite::onnxruntime {

// Safe between threads.
class Profile {
 public:
  using Clock = std::chrono::system_clock;

  // Without a prefix for the file's name, it is off.
  explicit Profile(std::optional<std::string> prefix);

  bool is_on() const;
  uint64_t start_nanoseconds() const;

  // A run that began at `start`, and has just ended.
  void Add(Clock::time_point start, std::span<const StepProfile> steps);

  // Writes the file, and returns its path. That is empty if it was off, as it is afterwards.
  std::string End();

 private:
  void AddEvent(std::string_view category, std::string_view name, double start_seconds, double seconds,
                std::string_view details);

  const Clock::time_point start_;
  mutable std::mutex mutex_;
  std::optional<std::string> prefix_;
  std::string events_;
  int64_t event_count_ = 0;
};

}  // namespace ortlite::onnxruntime
