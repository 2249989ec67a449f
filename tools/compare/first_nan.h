// Finding where NaN and infinity arise.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/compare/lineage.h"
#include "tools/compare/probe.h"

namespace ortlite::cli {

struct NonFinite {
  bool nan = false;
  bool infinity = false;
};
NonFinite NonFiniteIn(const Value& value);

struct Origin {
  std::optional<OutlineNode> node;  // Absent for an input of the model.
  std::string tensor;
  std::string summary;
  std::vector<std::pair<std::string, std::string>> operands;  // The name and summary of each of the node's inputs.
};

struct Origins {
  std::optional<Origin> nan;
  std::optional<Origin> infinity;  // Only if it comes before the first NaN.
};

// Looks at every tensor, since a NaN may be hidden later, as by ArgMax or a comparison.
Origins FindOrigins(const Lineage& lineage, const Probe& probe);

}  // namespace ortlite::cli
