// The subcommands of `ortlite`. Each returns the exit status, or throws.
#pragma once

#include "tools/arguments.h"

namespace ortlite::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitBadData = 1;
inline constexpr int kExitBadUsage = 2;

int Run(const Arguments& arguments);
int Bench(const Arguments& arguments);
int Profile(const Arguments& arguments);
int Inspect(const Arguments& arguments);
int CompareResults(const Arguments& arguments);
int Test(const Arguments& arguments);
int Operators(const Arguments& arguments);

}  // namespace ortlite::cli
