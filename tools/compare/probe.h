// A model with its inputs, from which any tensor can be had.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/support/process.h"

namespace ortlite::cli {

// Each request is a new session with the same seed, so that random operators repeat themselves.
struct Probe {
  std::vector<Value> Fetch(std::vector<std::string> tensors) const {
    return Session(model, options).Run(inputs, Interruptible(std::move(tensors)));
  }

  std::vector<StepProfile> Steps(const std::string& tensor) const {
    return Session(model, options).Profile(inputs, Interruptible({tensor}));
  }

  Model model;
  SessionOptions options;
  std::vector<NamedValue> inputs;
};

}  // namespace ortlite::cli
