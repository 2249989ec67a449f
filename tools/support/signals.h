// The system's side of interruptions, for process.cc. On Windows the signals are Ctrl-C, Ctrl-Break and a console that
// closes.
#pragma once

#include <chrono>
#include <string_view>

namespace ortlite::cli {

// From now on they wait for AwaitSignal, and no longer end the process; and the reverse.
void HoldSignals();
void ReleaseSignals();

// The signal's number, or 0 if none came.
int AwaitSignal(std::chrono::nanoseconds patience);

// Writes to standard error past the C library's buffers, whose lock a thread that is stuck on a full pipe may hold.
// Then the process ends without unwinding: as that signal would end it, or for 0 with status 1.
[[noreturn]] void EndProcess(std::string_view last_words, int signal);

}  // namespace ortlite::cli
