// Results as one table with a header.
#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"
#include "tools/formats/staged_file.h"

namespace ortlite::cli {

// The first axis of each output gives the rows, and its other elements the columns: `name` for one, `name_key` for
// those of maps, `name_label` where there are as many as `labels`, and else `name[index]`.
void WriteTable(const std::vector<NamedValue>& outputs, const std::vector<std::string>& labels, char separator,
                StagedFile& file);

}  // namespace ortlite::cli
