// A loaded model, which any number of threads may run.
#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "bindings/onnxruntime/background.h"
#include "bindings/onnxruntime/memory_info.h"
#include "bindings/onnxruntime/profile.h"
#include "bindings/onnxruntime/session_options.h"
#include "runtime/concurrent_sessions.h"

namespace ortlite::onnxruntime {

struct OrtSession {
  OrtSession(const Model& model, int threads, const OrtSessionOptions& options, OrtLogger logger,
             std::chrono::nanoseconds load_time);

  const Model& model() const { return sessions.model(); }

  // As Profile::End, with a warning if runs are missing.
  std::string EndProfile();

  ConcurrentSessions sessions;
  OrtLogger logger;
  std::optional<CudaChoice> cuda;
  OrtMemoryInfo host_memory;
  OrtMemoryInfo memory;  // Where its tensors are best.
  std::set<std::string, std::less<>> inputs_copied_when_bound;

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
