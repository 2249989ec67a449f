// Folders and patterns as inputs: one run for each file.
#pragma once

#include <string>
#include <vector>

#include "tools/inputs/sources.h"

namespace ortlite::cli {

struct Job {
  std::string file;  // That stands for the job in messages.
  std::string name;  // For its outputs: its path below the folder that all share, without the extension. Unique.
  std::vector<InputWord> words;
  std::string problem;  // Why it cannot run, if it cannot.
};

// A job for each file of a folder, a pattern, or the list that a shell has made of one. The files of several such
// inputs are paired by name. Empty if every word is one file or literal, unless `always`.
std::vector<Job> FindJobs(const std::vector<InputWord>& words, const std::vector<ValueInfo>& declared, bool always);

}  // namespace ortlite::cli
