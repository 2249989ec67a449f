#include "ortlite/model.h"

#include <cstdio>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "runtime/devices.h"
#include "runtime/model_state.h"

namespace ortlite {

void Configure(PlanningContext& context, const ModelOptions& options) {
  context.optimize = options.optimize;
  context.fallback = options.fallback;
  context.on_warning = options.on_warning;
  if (!context.on_warning) {
    context.on_warning = [](std::string_view text) { std::fputs(fmt::format("warning: {}\n", text).c_str(), stderr); };
  }
  if (options.device == Device::kCuda) {
    if (!options.optimize) Invalid("without optimization the reference kernels run, which cannot use CUDA");
    context.backends.push_back(MakeCudaBackend(options.precision, context));
  } else if (options.precision != Precision::kFloat32) {
    Invalid("a precision other than float32 needs the device CUDA");
  }
  std::shared_ptr<const Backend> cpu = MakeCpuBackend(options.isa, options.conv, options.memory);
  if (options.optimize && cpu != nullptr) context.backends.push_back(std::move(cpu));
  context.backends.push_back(MakeReferenceBackend());
}

const Program& Model::State::ProgramFor(const std::vector<bool>& fed) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Program>& program = programs_[fed];
  if (program == nullptr) {
    Graph graph = imported.graph;
    graph.inputs.clear();
    for (size_t index = 0; index < fed.size(); ++index) {
      if (!fed[index]) continue;
      graph.inputs.push_back(imported.graph.inputs[index]);
      graph.values[graph.inputs.back()].tensor = {};
    }
    program = std::make_unique<Program>(std::move(graph), context);
  }
  return *program;
}

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::Load(const std::string& path, const ModelOptions& options) {
  auto state = std::make_shared<State>();
  Configure(state->context, options);
  state->imported = ImportModel(path, [&](std::string_view message) { state->context.Warn(message); });
  return Model(std::move(state));
}

const std::vector<ValueInfo>& Model::inputs() const { return state_->imported.inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return state_->imported.outputs; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->imported.metadata; }

}  // namespace ortlite
