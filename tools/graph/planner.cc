#include "tools/graph/planner.h"

#include <algorithm>
#include <utility>

#include "core/system/platform.h"
#include "core/tensor/elements.h"
#include "runtime/executor.h"
#include "runtime/model_state.h"
#include "runtime/weights/weights.h"
#include "tools/inputs/seeded.h"

namespace ortlite::cli {
namespace {

// With `inputs` as its inputs, in their order.
Graph LoadGraph(const std::string& path, const ModelOptions& options, const std::vector<NamedValue>& inputs,
                PlanningContext& context) {
  const auto ignore = [](std::string_view) {};
  const auto load = [&](Graph& graph) { LoadWeights(graph, WeightOptionsFor(options), context); };
  ImportedModel model =
      ImportModel(std::make_shared<InputFile>(path), {ignore, load, options.operators, nullptr, options.limits});
  std::vector<ValueId> fed;
  for (const NamedValue& input : inputs) {
    fed.push_back(
        model.graph.inputs[std::ranges::find(model.inputs, input.name, &ValueInfo::name) - model.inputs.begin()]);
    model.graph.values[fed.back()].tensor = {};
  }
  model.graph.inputs = fed;
  return std::move(model.graph);
}

}  // namespace

PlanDescription DescribePlan(const std::string& path, const ModelOptions& options, std::vector<NamedValue> inputs) {
  PlanningContext context;
  Configure(context, options);
  const Program program(LoadGraph(path, options, inputs, context), context);
  std::vector<const Value*> values(inputs.size());
  std::ranges::transform(inputs, values.begin(), [](const NamedValue& input) { return &input.value; });
  const auto seed_inputs = [&] {
    for (auto& [name, value] : inputs) {
      if (value.kind() == ValueKind::kTensor && !HasElements(value.tensor()))
        value = SeededValue({name}, TypeOf(value.tensor()), 0);
    }
  };
  const int threads = options.load_threads > 0 ? options.load_threads : AvailableCores();
  return Executor(threads, 0).Describe(program, values, seed_inputs);
}

}  // namespace ortlite::cli
