// The subcommands of `ortlite`. Each returns the exit status, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ortlite/model.h"
#include "ortlite/session.h"

namespace ortlite::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitBadData = 1;
inline constexpr int kExitBadUsage = 2;

struct Arguments {
  std::string model_path;
  std::vector<std::string> inputs;  // Each is [NAME=]FILE.
  ModelOptions model_options;
  SessionOptions session_options;
  bool json = false;

  std::optional<std::string> output_dir;  // run
  double seconds = 2;                     // bench
  std::optional<int> runs;                // bench and profile
  std::optional<std::string> trace_path;  // profile

  // test
  std::vector<std::string> folders;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool verbose = false;
};

int Run(const Arguments& arguments);
int Bench(const Arguments& arguments);
int Profile(const Arguments& arguments);
int Test(const Arguments& arguments);
int Operators(const Arguments& arguments);

// Parses the command line and calls the subcommand that it names.
int Dispatch(int argc, char** argv);

}  // namespace ortlite::cli
