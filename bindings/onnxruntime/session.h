// A loaded model, which any number of threads may run.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "bindings/onnxruntime/background.h"
#include "bindings/onnxruntime/memory_info.h"
#include "bindings/onnxruntime/profile.h"
#include "bindings/onnxruntime/session_options.h"
#include "runtime/concurrent_sessions.h"

namespace ortlite::onnxruntime {

struct OrtSession {
  OrtSession(const Model& model, int threads, const OrtSessionOptions& options, OrtLogger logger);

  const Model& model() const { return sessions.model(); }

  ConcurrentSessions sessions;
  OrtLogger logger;
  std::optional<CudaChoice> cuda;
  OrtMemoryInfo host_memory;
  OrtMemoryInfo memory;  // Where its tensors are best.

  // As clients are told them.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> overridable_initializers;
  std::map<std::string, int64_t> sizes_by_name;
  mutable std::once_flag infers_outputs;
  mutable std::vector<ValueInfo> inferred_outputs;

  Profile profile;
  Background background;
};

}  // namespace ortlite::onnxruntime
