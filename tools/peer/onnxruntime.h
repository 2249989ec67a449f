// Running the user's model in an onnxruntime that is installed for Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/arguments.h"
#include "tools/decoding/generation.h"
#include "tools/support/json.h"

namespace ortlite::cli {

inline constexpr double kDefaultBenchSeconds = 2;

// Of a decoder, the first run is its first prompt, the next four times are a token's, and `runs` counts generations.
struct Timing {
  double load_ms = 0;
  double first_run_ms = 0;
  double median_ms = 0;
  double p90_ms = 0;
  double p99_ms = 0;
  double min_ms = 0;
  int64_t runs = 0;
  double runs_per_second = 0;       // Of all sessions together.
  std::optional<double> prompt_ms;  // The median.
};

struct PeerRun {
  std::string version;
  Timing timing;
  std::vector<std::optional<Value>> outputs;  // Nothing for one that is neither a tensor nor holds a map.
};

// In a process of its own, on the device and for as long as `arguments` say.
PeerRun RunOnnxRuntime(const Arguments& arguments, const std::vector<NamedValue>& inputs, int threads,
                       size_t output_count);

// The same for a decoder. The outputs are the results of its last token.
PeerRun RunOnnxRuntime(const Arguments& arguments, const Generation& generation, bool bind, int threads);

// Saves its arrays in `folder`, and returns what Generator in onnxruntime_peer.py takes.
Json SaveGeneration(const Generation& generation, const std::string& folder);

}  // namespace ortlite::cli
