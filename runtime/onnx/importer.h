// From an ONNX file to a Graph. Protobuf types and opset numbers stop here.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "core/graph.h"

namespace ortlite {

struct ImportedModel {
  Graph graph;
  std::vector<ValueInfo> inputs;  // Parallel to graph.inputs.
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;
};

ImportedModel ImportModel(const std::string& path, FunctionRef<void(std::string_view)> warn);

}  // namespace ortlite
