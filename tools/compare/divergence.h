// Finding the node at which two ways of running a model part.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/compare/lineage.h"
#include "tools/compare/probe.h"
#include "tools/compare/verdict.h"

namespace ortlite::cli {

// A node whose inputs agree, and whose output does not.
struct Divergence {
  OutlineNode node;
  Verdict verdict;
  std::optional<StepProfile> step;  // That computes it.

  // If the difference vanishes once the nodes run one by one: those that it takes, and the tensors at any one of which
  // a cut is enough.
  std::vector<std::string> fused_nodes;
  std::vector<std::string> mended_by;

  bool needs_other_outputs = false;  // It agrees when it is the only tensor that is asked for.
};

// `differing` are tensors of the lineage, with how they differ.
Divergence FindDivergence(const Lineage& lineage, const std::vector<Verdict>& differing, const Probe& subject,
                          const Probe& baseline, const Arguments& arguments);

}  // namespace ortlite::cli
