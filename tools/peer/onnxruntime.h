// Running the user's model in an onnxruntime that is installed for Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/arguments.h"

namespace ortlite::cli {

inline constexpr double kDefaultBenchSeconds = 2;

struct Timing {
  double load_ms = 0;
  double first_run_ms = 0;
  double median_ms = 0;
  double p90_ms = 0;
  double min_ms = 0;
  int64_t runs = 0;
};

struct PeerRun {
  std::string version;
  Timing timing;
  std::vector<std::optional<Tensor>> outputs;  // Nothing for one that is no tensor.
};

// In a process of its own, on the device and for as long as `arguments` say.
PeerRun RunOnnxRuntime(const Arguments& arguments, const std::vector<NamedValue>& inputs, int threads,
                       size_t output_count);

}  // namespace ortlite::cli
