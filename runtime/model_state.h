// What is behind a Model.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/system/allocator.h"
#include "core/system/fork_safe_mutex.h"
#include "ortlite/model.h"
#include "runtime/onnx/importer.h"
#include "runtime/program.h"

namespace ortlite {

// Sets the backends and switches that `options` ask for.
void Configure(PlanningContext& context, const ModelOptions& options);

struct Model::State {
  static const State& Of(const Model& model) { return *model.state_; }

  // The program in which the inputs that are not `fed` are constants. Its inputs are the fed ones, in order, and its
  // outputs the tensors named in `outputs`, or the model's if there are none. A recent request allocates nothing.
  std::shared_ptr<const Program> ProgramFor(const std::vector<bool>& fed, std::span<const std::string> outputs);

  // Whatever allocates for the model or its sessions does so in a MemoryScope of this.
  const std::shared_ptr<MemoryAccount> memory = std::make_shared<MemoryAccount>();
  PlanningContext context;
  ImportedModel imported;
  std::set<std::string> custom_op_types;

 private:
  struct Request {
    std::vector<bool> fed;
    std::vector<std::string> outputs;
    std::shared_ptr<const Program> program;
  };

  ForkSafeMutex mutex_;
  std::vector<Request> requests_;  // Most recently used first.
};

}  // namespace ortlite
