// From a parsed model's main graph to a Graph, with its subgraphs imported and its functions inlined.
#pragma once

#include "ops/custom.h"
#include "runtime/onnx/importer.h"
#include "runtime/onnx/tensor_reader.h"

namespace ortlite {

// Fills all but the metadata and the properties.
ImportedModel ImportGraph(const proto::ModelProto& model, const CustomOperators& custom, TensorReader& tensors,
                          const ImportOptions& options);

}  // namespace ortlite
