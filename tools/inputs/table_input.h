// CSV files as inputs: the columns of their names, all numbers as one matrix, or each row as a map.
#pragma once

#include <string>
#include <vector>

#include "core/system/platform.h"
#include "tools/inputs/feed.h"
#include "tools/inputs/options.h"

namespace ortlite::cli {

// How many of several inputs and of the `chosen` names have a column in the file; none if it is another kind of input.
int64_t CountNamedColumns(const std::string& path, const std::vector<ValueInfo>& inputs,
                          const std::vector<std::string>& chosen);

// A feed for each input, but for an optional one that has no column. Each has the input's type and shape.
std::vector<Feed> ReadTableInputs(const InputFile& file, const std::vector<ValueInfo>& inputs,
                                  const InputOptions& options);

}  // namespace ortlite::cli
