// operator new, and the two system calls behind ortlite's own allocator, with one failure where a test wants it.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace ortlite::testing {

// Calls `work`, in which this thread's allocation number `index` fails. Returns whether there were that many.
bool WithFailedAllocation(int64_t index, FunctionRef<void()> work);

// Blocks from operator new that have not been deleted.
int64_t LiveAllocations();

}  // namespace ortlite::testing
