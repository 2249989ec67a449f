// onnxruntime copies a host tensor to the GPU when it is bound as an input, so its clients may reuse the memory at
// once. It shares one that it reads on the host, and they may change that between runs.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "ortlite/model.h"

namespace ortlite {

// For a model on a GPU, the inputs whose host tensors a binding must copy. Those are all tensors of numbers, but for
// the ones from which a node takes a size or a condition, and those of custom operators.
std::set<std::string, std::less<>> InputsCopiedWhenBound(const Model& model);

}  // namespace ortlite
