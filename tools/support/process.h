// The command's own calls into the operating system: signals, terminals, patterns and other programs.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/session.h"

namespace ortlite::cli {

// Makes a write to a closed pipe, or past the limit on file sizes, fail rather than end the process.
void SurviveFailedWrites();

// From now on Ctrl-C, SIGTERM, SIGHUP and the timeout cancel runs. Work that cannot be cancelled, such as loading or
// one long step, gets a second to finish. Call it before any thread is started.
void WatchForInterruptions(std::optional<double> timeout_seconds);

// Options with which a run heeds that.
RunOptions Interruptible(std::vector<std::string> outputs = {});

// Throws ErrorKind::kCancelled after an interruption.
void CheckInterruption();

// If there was an interruption, this says so, removes unfinished files and ends the process: by the signal, so that a
// shell's loop stops too, or with status 1 after a timeout.
void ExitIfInterrupted();

bool IsTerminal(std::FILE* stream);

// The paths that a shell pattern matches.
std::vector<std::string> Glob(const std::string& pattern);

// Runs a program, sought on the PATH, without a shell. All that it prints goes to the file `log`. Returns its exit
// status, or nothing if there is no such program.
std::optional<int> RunProgram(const std::vector<std::string>& words, const std::string& log);

}  // namespace ortlite::cli
