// Reading a Forest from the attributes of a node. Whatever is damaged is an error here, found in about linear time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/graph/node_def.h"
#include "ops/ml/forest.h"

namespace ortlite {

// Each leaves `aggregate` as it is, and `base` at zero. Without `targets`, the votes tell how many there are.

// TreeEnsembleRegressor and TreeEnsembleClassifier, whose nodes go by a tree's id and their own. The attributes of the
// votes start with `prefix`: "target" or "class".
Forest ReadForestByIds(const NodeDef& node, const std::string& prefix, std::optional<int64_t> targets);

// TreeEnsemble, whose splits and leaves go by their positions.
Forest ReadForestByPositions(const NodeDef& node, std::optional<int64_t> targets);

}  // namespace ortlite
