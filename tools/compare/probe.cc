#include "tools/compare/probe.h"

#include <ortlite_onnx.pb.h>

#include <algorithm>

#include "core/error.h"
#include "core/system/files.h"
#include "core/tensor/elements.h"
#include "core/tensor/shape.h"
#include "tools/formats/content.h"
#include "tools/support/process.h"

namespace ortlite::cli {
namespace {

// A copy that no rule can see through.
CustomOperator Barrier() {
  return {.domain = "ortlite.compare",
          .name = "Barrier",
          .infer = [](const CustomNode&, std::span<const Tensor> inputs) { return std::vector{TypeOf(inputs[0])}; },
          .compute = [](const CustomNode&, std::span<const Tensor> inputs,
                        std::span<Tensor> outputs) { CopyElements(inputs[0], 0, outputs[0], 0, inputs[0].size()); }};
}

std::string WithBarriers(const std::string& path, const std::vector<std::string>& tensors,
                         const CustomOperator& barrier) {
  proto::ModelProto model;
  if (!model.ParseFromString(ReadFile(path))) Invalid("{} can no longer be read", Quoted(path));
  proto::GraphProto& graph = *model.mutable_graph();
  for (int index = graph.node_size(); index-- > 0;) {
    for (std::string& output : *graph.mutable_node(index)->mutable_output()) {
      if (std::ranges::count(tensors, output) == 0) continue;
      proto::NodeProto& node = *graph.add_node();
      node.set_domain(barrier.domain);
      node.set_op_type(barrier.name);
      node.add_output(output);
      output += "/" + barrier.domain;
      node.add_input(output);
    }
  }
  return model.SerializeAsString();
}

}  // namespace

std::vector<Value> Probe::Fetch(std::vector<std::string> tensors) const {
  return Session(model, options).Run(inputs, Interruptible(std::move(tensors)));
}

std::vector<StepProfile> Probe::Steps(const std::string& tensor) const {
  return Session(model, options).Profile(inputs, Interruptible({tensor}));
}

Probe Probe::CutAt(const std::vector<std::string>& tensors, const std::string& path, ModelOptions model_options) const {
  model_options.operators.push_back(Barrier());
  // On CUDA the barriers run on the CPU, which is nothing to warn of.
  model_options.fallback = true;
  model_options.on_warning = [](std::string_view) {};
  const std::string bytes = WithBarriers(path, tensors, model_options.operators.back());
  const ExternalData external = {.folder = ToPath(AbsolutePath(path)).parent_path().string()};
  return {Model::FromBytes(std::as_bytes(std::span(bytes)), model_options, external), options, inputs};
}

}  // namespace ortlite::cli
