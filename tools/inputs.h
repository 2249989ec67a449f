// From the --input arguments to a run's inputs.
#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// Each of `arguments` is [NAME=]FILE. Unnamed files go, in order, to the inputs that are still missing.
std::vector<NamedValue> ReadInputs(const std::vector<std::string>& arguments, const std::vector<ValueInfo>& declared);

}  // namespace ortlite::cli
