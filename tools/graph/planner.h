// The plan that a run would follow.
#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"
#include "runtime/plan/description.h"

namespace ortlite::cli {

// Nothing is run, unless shapes depend on data. An input without elements is then seeded.
PlanDescription DescribePlan(const std::string& path, const ModelOptions& options, std::vector<NamedValue> inputs);

}  // namespace ortlite::cli
