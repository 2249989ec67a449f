// The types of a model's outputs, as far as its inputs' declarations decide them. It is for describing a model: plans
// are made from the shapes that runs really have.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/onnx/importer.h"

namespace ortlite {

// Fills in only what holds for every run. Nothing is assumed of the operators named in `custom_op_types`.
std::vector<ValueInfo> InferOutputTypes(const ImportedModel& model, const std::set<std::string>& custom_op_types);

}  // namespace ortlite
