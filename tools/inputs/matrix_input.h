#pragma once

#include <string>

#include "tools/inputs/feed.h"

namespace ortlite::cli {

// All numbers of a table, for one input.
Feed ReadMatrix(const std::string& text, const ValueInfo& declared);

}  // namespace ortlite::cli
