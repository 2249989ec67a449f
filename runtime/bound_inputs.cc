#include "runtime/bound_inputs.h"

#include <vector>

#include "runtime/model_state.h"

namespace ortlite {
namespace {

bool ReadsOnHost(const Node& node, int input) {
  const int deciding_inputs = node.op_type == "Loop" ? 2 : node.op_type == "If" ? 1 : 0;
  return input < deciding_inputs || node.op->ReadsValue(input);
}

}  // namespace

std::set<std::string, std::less<>> InputsCopiedWhenBound(const Model& model) {
  const Model::State& state = Model::State::Of(model);
  const Graph& graph = state.imported.graph;
  std::vector<bool> is_read_on_host(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool is_custom = state.custom_op_types.contains(node.op_type);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const ValueId value = node.inputs[input];
      if (value != kNoValue && (is_custom || ReadsOnHost(node, input))) is_read_on_host[value] = true;
    }
  }
  std::set<std::string, std::less<>> names;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const ValueInfo& input = model.inputs()[index];
    if (input.kind == ValueKind::kTensor && input.dtype != DType::kString && !is_read_on_host[graph.inputs[index]])
      names.insert(input.name);
  }
  return names;
}

}  // namespace ortlite
