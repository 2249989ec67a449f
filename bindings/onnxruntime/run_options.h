// What a client says about one run.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "bindings/onnxruntime/arguments.h"

namespace ortlite::onnxruntime {

struct OrtRunOptions {
  // Any thread may set it during a run. An asynchronous run's copy of the options shares it.
  std::shared_ptr<std::atomic<bool>> terminates = std::make_shared<std::atomic<bool>>(false);
  Entries entries;

  // Only kept for the client to read: messages come from a model's plans, which runs share.
  int log_level = -1;
  int log_verbosity = 0;
  std::string tag;
};

}  // namespace ortlite::onnxruntime
