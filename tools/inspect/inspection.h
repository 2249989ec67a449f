// All that `ortlite inspect` finds out about a model.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/arguments.h"
#include "tools/graph/outline.h"
#include "tools/graph/planner.h"
#include "tools/support/json.h"

namespace ortlite::cli {

struct Inspection {
  std::optional<int64_t> flops() const;

  std::string path;
  Outline outline;
  bool loads = false;
  std::optional<std::string> error;  // Why it does not load, or has no plan.
  std::vector<NodeProblem> problems;
  std::map<std::string, TensorType> types;  // At the shapes that were given or assumed, where they are known.
  std::optional<PlanDescription> plan;
};

// Throws only if the file is no model, or if the flags do not fit it.
Inspection InspectModel(const Arguments& arguments);

void PrintInspection(const Inspection& inspection, bool with_nodes, bool with_plan);
Json InspectionJson(const Inspection& inspection, bool with_nodes, bool with_plan);

// One HTML file that needs no other.
std::string InspectionPage(const Inspection& inspection);

}  // namespace ortlite::cli
