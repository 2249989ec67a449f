// The one environment of a process.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/onnxruntime/logger.h"

namespace ortlite::onnxruntime {

inline constexpr Text kOnDenormals = "ortlite flushes denormals only within products";

struct OrtEnv {
  // A session takes its own copy.
  OrtLogger Logger() const;

  std::optional<int> shared_threads;  // For the sessions without a count of their own.

  mutable std::mutex mutex;  // For the rest.
  OrtLogger logger;
  std::vector<std::shared_ptr<OrtAllocator>> allocators;  // It owns only those that it made.
};

}  // namespace ortlite::onnxruntime
