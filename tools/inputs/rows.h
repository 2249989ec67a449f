// A table for a model that takes one row at a time.
#pragma once

#include <vector>

#include "core/function_ref.h"
#include "tools/inputs/feed.h"

namespace ortlite::cli {

// Calls `run` for each row of the feeds that have rows, or once if none has. The results are joined as if the model had
// taken all rows at once: along a first axis of size 1, or else along a new one.
std::vector<NamedValue> RunEachRow(const std::vector<Feed>& feeds,
                                   FunctionRef<std::vector<NamedValue>(const std::vector<Feed>&)> run);

}  // namespace ortlite::cli
