// What is behind a Model.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ortlite/model.h"
#include "runtime/onnx/importer.h"
#include "runtime/program.h"

namespace ortlite {

// Sets the backends and switches that `options` ask for.
void Configure(PlanningContext& context, const ModelOptions& options);

struct Model::State {
  // The program in which the inputs that are not `fed` are constants. Its inputs are the fed ones, in order.
  const Program& ProgramFor(const std::vector<bool>& fed);

  PlanningContext context;
  ImportedModel imported;

 private:
  std::mutex mutex_;
  std::map<std::vector<bool>, std::unique_ptr<Program>> programs_;
};

}  // namespace ortlite
