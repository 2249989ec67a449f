// The one function that the CUDA module exports.
#pragma once

#include <memory>
#include <string_view>

#include "core/backend.h"
#include "ortlite/model.h"

namespace ortlite {

// Throws if no GPU can be used.
using CudaEntry = void(Precision precision, FunctionRef<void(std::string_view)> warn,
                       std::shared_ptr<const Backend>& backend);

extern "C" [[gnu::visibility("default")]] CudaEntry OrtliteMakeCudaBackend;

}  // namespace ortlite
