// The flags of each command.
#pragma once

#include <vector>

#include "tools/grammar/grammar.h"

namespace ortlite::cli {

std::vector<FlagGroup> RunFlags();
std::vector<FlagGroup> InspectFlags();
std::vector<FlagGroup> CompareFlags();
std::vector<FlagGroup> BenchFlags();
std::vector<FlagGroup> ProfileFlags();
std::vector<FlagGroup> TestFlags();
std::vector<FlagGroup> OperatorsFlags();
std::vector<FlagGroup> CompletionFlags();
std::vector<FlagGroup> ManualFlags();
std::vector<FlagGroup> HelpFlags();

}  // namespace ortlite::cli
