// SetOptimizedModelFilePath. ortlite optimizes for the shapes of each run, and that has no form in ONNX. So the file
// holds the model as it was loaded.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "bindings/onnxruntime/session_options.h"

namespace ortlite::onnxruntime {

struct ModelSource {
  std::optional<std::string> path;
  std::span<const std::byte> bytes;  // Without a path.
};

// The file appears whole or not at all. Most programs never read it, so a failure is only logged.
void SaveOrWarn(const ModelSource& source, const Model& model, const OrtSessionOptions& options,
                const OrtLogger& logger);

}  // namespace ortlite::onnxruntime
