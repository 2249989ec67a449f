// From an ONNX file to a Graph. Protobuf types and opset numbers stop here.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "core/graph/graph.h"
#include "core/system/platform.h"
#include "ortlite/model.h"

namespace ortlite {

struct ImportedModel {
  Graph graph;
  int named_values = 0;           // The first values of the graph are those that the main graph names.
  std::vector<ValueInfo> inputs;  // Parallel to graph.inputs.
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;
  ModelProperties properties;
};

struct ImportOptions {
  FunctionRef<void(std::string_view)> warn;
  FunctionRef<void(Graph&)> load_weights;  // Must replace every StoredTensor. Until it has, no file may change.
  std::span<const CustomOperator> operators;
  const ExternalData* external = nullptr;  // Null if it lies beside the file.
  Limits limits;
  const std::map<std::string, Tensor>* initializers = nullptr;  // As in ModelOptions.
};

ImportedModel ImportModel(std::shared_ptr<const InputFile> file, const ImportOptions& options);

}  // namespace ortlite
