// From a parsed model's main graph to a Graph, with its subgraphs imported and its functions inlined.
#pragma once

#include "core/function_ref.h"
#include "ops/custom.h"
#include "runtime/onnx/importer.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {

// Fills all but the metadata and the properties.
ImportedModel ImportGraph(const proto::ModelProto& model, const CustomOperators& custom, TensorReader& tensors,
                          FunctionRef<void(std::string_view)> warn);

}  // namespace ortlite
