// The command's own calls into the operating system: signals, terminals and other programs.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// From now on the standard streams pass bytes as they are. A write to a closed pipe, or past the limit on file sizes,
// fails rather than ends the process.
void PrepareStreams();

// The paths that the word matches, where the shell leaves wildcards to programs, as those of Windows do. Else the word.
std::vector<std::string> ExpandAsShell(const std::string& word);

// From now on Ctrl-C, the like of SIGTERM and SIGHUP, and the timeout cancel runs. Work that cannot be cancelled, such
// as loading or one long step, gets a second to finish. Call it before any thread is started.
void WatchForInterruptions(std::optional<double> timeout_seconds);

// Options with which a run heeds that.
RunOptions Interruptible(std::vector<std::string> outputs = {});

bool IsInterrupted();

// Throws ErrorKind::kCancelled after an interruption.
void CheckInterruption();

// If there was an interruption, this says so, removes unfinished files and ends the process: by the signal, so that a
// shell's loop stops too, or with status 1 after a timeout.
void ExitIfInterrupted();

// These take stdout or stderr.
bool IsTerminal(std::FILE* stream);
bool EnableColours(std::FILE* stream);                     // False unless a terminal now heeds their escape sequences.
bool WriteText(std::string_view text, std::FILE* stream);  // UTF-8, at once. False if that failed.

// What Python may be called, in the order in which to try.
std::vector<std::string> PythonNames();

// Runs a program, sought on the PATH, without a shell. All that it prints goes to the file `log`. Returns its exit
// status, or nothing if there is no such program.
std::optional<int> RunProgram(const std::vector<std::string>& words, const std::string& log);

}  // namespace ortlite::cli
