// What a loaded model costs beyond its runs: `ortlite_sessions CASE_FOLDER THREADS`. bench/startup_peer.py measures
// the same for onnxruntime.
#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include "bench/program_main.h"
#include "core/error.h"
#include "core/tensor/elements.h"
#include "ortlite/session.h"
#include "tools/formats/npy.h"

namespace ortlite::cli {
namespace {

constexpr std::chrono::milliseconds kIdleTime(200);

double ResidentMebibytes() { return static_cast<double>(ResidentBytes()) / (1 << 20); }

bool Same(const std::vector<Value>& a, const std::vector<Value>& b) {
  return std::ranges::equal(a, b, Identical, &Value::tensor, &Value::tensor);
}

void Measure(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2) Invalid("usage: ortlite_sessions CASE_FOLDER THREADS");
  const int threads = std::stoi(arguments[1]);
  const std::vector<NamedValue> inputs = {{"x", ReadNpy(InputFile(arguments[0] + "/x.npy"), DType::kUndefined)}};
  const Model model = Model::Load(arguments[0] + "/model.onnx");
  Session first(model, {.threads = threads});
  const std::vector<Value> expected = first.Run(inputs);
  const bool repeats = Same(first.Run(inputs), expected);

  const std::clock_t busy = std::clock();
  std::this_thread::sleep_for(kIdleTime);
  const double idle_cpu_ms = 1e3 * static_cast<double>(std::clock() - busy) / CLOCKS_PER_SEC;

  const double before = ResidentMebibytes();
  Session second(model, {.threads = 1});
  const bool any_threads = Same(second.Run(inputs), expected);
  fmt::print(R"({{"second_session_mib": {}, "idle_cpu_ms": {}, "repeats": {}, "any_threads": {}}})"
             "\n",
             ResidentMebibytes() - before, idle_cpu_ms, repeats, any_threads);
}

}  // namespace
}  // namespace ortlite::cli

int main(int argc, char** argv) { return ortlite::cli::ProgramMain(argc, argv, ortlite::cli::Measure); }
