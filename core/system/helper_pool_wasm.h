// The helpers of WebAssembly. It cannot start a thread, so JavaScript starts workers, which all pools then share.
#pragma once

namespace ortlite {

// Counts the calling thread among the helpers, and so in AvailableCores. It must go on to ServePools.
void JoinHelpers();

// Answers the pools' calls, and sleeps in between, until DismissHelpers.
void ServePools();

// Lets all helpers return once they are idle. A browser takes seconds to end a worker that does not.
void DismissHelpers();

}  // namespace ortlite
