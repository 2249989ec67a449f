// What a command line asks for.
#pragma once

#include <cstdint>
#include <map>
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
  std::map<std::string, std::string> typed_flags;  // The last value of each flag that was given, by its long name.

  // run
  OutputOptions outputs;
  TileOptions tiles;
  bool resume = false;

  // bench and profile
  std::optional<double> seconds;
  std::optional<int> runs;
  int concurrency = 1;
  std::optional<std::string> python;
  std::optional<std::string> trace_path;

  // Decoders with a cache, in bench, profile, inspect and compare
  std::optional<int> context;
  std::optional<int> tokens;
  bool prompt = false;
  bool unbound = false;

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

// Whether a float32 model's results are coarser at this precision.
inline bool RoundsFloat32(Precision precision) {
  return precision != Precision::kFloat32 && precision != Precision::kAuto;
}

}  // namespace ortlite::cli
