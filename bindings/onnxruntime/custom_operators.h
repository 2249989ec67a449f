// onnxruntime's custom operators as ortlite's.
#pragma once

#include <string>
#include <vector>

#include "bindings/onnxruntime/abi.h"
#include "ortlite/custom_operator.h"

namespace ortlite::onnxruntime {

// Those of the options' domains.
std::vector<CustomOperator> OperatorsOf(const OrtSessionOptions& options, const OrtLogger& logger);

// Those of a shared library, which stays loaded: a plug-in of ortlite, or else one that defines RegisterCustomOps.
std::vector<CustomOperator> LoadOperatorLibrary(const std::string& path);

}  // namespace ortlite::onnxruntime
