#pragma once

#include <string>
#include <vector>

namespace ortlite::cli {

// The names of classes: one on each line, or JSON. A byte-order mark, the kind of line end, white space around a name
// and blank lines at the end make no difference.
std::vector<std::string> ReadLabels(const std::string& path);

}  // namespace ortlite::cli
