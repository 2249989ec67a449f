// What becomes of a run's outputs.
#pragma once

#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// Prints each output's name, type, shape, range and first values.
void PrintSummary(const std::vector<NamedValue>& outputs);

// Writes `folder`/<name>.npy for each tensor, and <name>.<index>.npy for those of a sequence, and prints the paths.
// Names are changed where they would leave the folder or collide. No file is replaced before all are written.
void SaveOutputs(const std::vector<NamedValue>& outputs, const std::string& folder);

}  // namespace ortlite::cli
