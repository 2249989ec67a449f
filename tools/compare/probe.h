// A model with its inputs, from which any tensor can be had.
#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// Each request is a new session with the same seed, so that random operators repeat themselves.
struct Probe {
  std::vector<Value> Fetch(std::vector<std::string> tensors) const;
  std::vector<StepProfile> Steps(const std::string& tensor) const;

  // The model at `path` loaded anew, with nothing fused across `tensors`.
  Probe CutAt(const std::vector<std::string>& tensors, const std::string& path, ModelOptions model_options) const;

  Model model;
  SessionOptions options;
  std::vector<NamedValue> inputs;
};

}  // namespace ortlite::cli
