// The subcommands of `ortlite`. Each returns the exit status, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "ortlite/model.h"
#include "ortlite/session.h"
#include "tools/inputs/options.h"
#include "tools/outputs/options.h"
#include "tools/tiling/options.h"

namespace ortlite::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitBadData = 1;
inline constexpr int kExitBadUsage = 2;

// The command line is wrong, whatever the model and the data.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What results or timings are held against.
enum class Peer : uint8_t { kReference, kCpu, kOnnxRuntime };

struct Arguments {
  std::string model_path;
  InputOptions inputs;
  ModelOptions model_options;
  SessionOptions session_options;
  std::vector<std::string> plugins;
  std::optional<double> timeout;
  bool verbose = false;
  bool json = false;

  // run
  OutputOptions outputs;
  TileOptions tiles;
  bool resume = false;

  // bench and profile
  std::optional<double> seconds;
  std::optional<int> runs;
  std::optional<std::string> python;
  std::optional<std::string> trace_path;

  // inspect
  bool nodes = false;
  bool plan = false;
  std::optional<std::string> html_path;

  // compare, bench and test
  std::optional<Peer> against;
  std::vector<std::string> expected;
  std::optional<double> rtol;
  std::optional<double> atol;

  std::vector<std::string> words;  // The folders of test, the shell of completion, the command of help.
};

int Run(const Arguments& arguments);
int Bench(const Arguments& arguments);
int Profile(const Arguments& arguments);
int Inspect(const Arguments& arguments);
int CompareResults(const Arguments& arguments);
int Test(const Arguments& arguments);
int Operators(const Arguments& arguments);

}  // namespace ortlite::cli
