// What the command says beside its results. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/support/timing.h"

namespace ortlite::cli {

// These write to standard error. A note or warning appears once, however many files or tiles give rise to it.
void Note(std::string_view text);
void Warn(std::string_view text);
void PrintError(std::string_view text);

// Writes to standard output at once, around a progress bar.
void PrintResult(std::string_view text);

// Bold where standard output shows colour.
std::string Heading(std::string_view text);

// A bar on standard error, if that is a terminal and no other bar is there.
class Progress {
 public:
  Progress(int64_t total, std::string unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Advance();

 private:
  void Draw() const;

  int64_t total_;
  std::string unit_;
  int64_t done_ = 0;
  bool shown_ = false;
  Stopwatch watch_;
};

}  // namespace ortlite::cli
