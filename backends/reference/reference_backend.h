#pragma once

#include <memory>

#include "core/backend/backend.h"

namespace ortlite {

// Takes every TensorOp, on row-major tensors in host memory, and runs its reference kernel.
std::shared_ptr<const Backend> MakeReferenceBackend();

}  // namespace ortlite
