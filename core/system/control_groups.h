// The limits that Linux's control groups, of version 1 or 2, put on a process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/function_ref.h"

namespace ortlite {

// Gives the text of a system file, or none if it is missing.
using SystemFileReader = FunctionRef<std::string(const std::string& path)>;

// Each is the tightest of the process's group and of all groups above it.
std::optional<int64_t> ControlGroupCores(SystemFileReader read);  // A fraction of a core counts as one.
std::optional<int64_t> ControlGroupMemoryBytes(SystemFileReader read);

}  // namespace ortlite
