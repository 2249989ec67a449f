// ortlite's side of `./dev bench`: `ortlite_timer CASE_FOLDER THREADS [ISA or bf16]`.
//
// It loads the case, runs it once and prints a line. Then each line that it reads is the length of a turn in
// milliseconds, and it answers with the time of one Session::Run in that turn.
#include <filesystem>
#include <iostream>
#include <numeric>

#include "bench/program_main.h"
#include "core/error.h"
#include "ortlite/session.h"
#include "tools/formats/npy.h"
#include "tools/support/timing.h"

namespace ortlite::cli {
namespace {

double Milliseconds(Session& session, const std::vector<NamedValue>& inputs) {
  const Stopwatch watch;
  session.Run(inputs);
  return watch.seconds() * 1e3;
}

// Where there is time for several runs, the first only refills the caches.
double TakeTurn(Session& session, const std::vector<NamedValue>& inputs, double turn_ms) {
  const double first = Milliseconds(session, inputs);
  if (first >= turn_ms) return first;
  std::vector<double> times;
  do {
    times.push_back(Milliseconds(session, inputs));
  } while (std::accumulate(times.begin(), times.end(), first) < turn_ms);
  return Quantile(times, 0.5);
}

void Serve(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) Invalid("usage: ortlite_timer CASE_FOLDER THREADS [ISA or bf16]");
  ModelOptions options;
  if (arguments.size() > 2 && arguments[2] == "bf16") {
    options.precision = Precision::kBfloat16;
  } else if (arguments.size() > 2) {
    options.isa = IsaNamed(arguments[2]);
  }
  Session session(Model::Load(arguments[0] + "/model.onnx", options), {.threads = std::stoi(arguments[1])});
  std::vector<NamedValue> inputs;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(arguments[0])) {
    if (file.extension() != ".npy") continue;
    inputs.emplace_back(file.stem().string(), ReadNpy(InputFile(file.string()), DType::kUndefined));
  }
  session.Run(inputs);
  std::cout << KernelSetName(options) << std::endl;
  for (double turn_ms = 0; std::cin >> turn_ms;) std::cout << TakeTurn(session, inputs, turn_ms) << std::endl;
}

}  // namespace
}  // namespace ortlite::cli

int main(int argc, char** argv) { return ortlite::cli::ProgramMain(argc, argv, ortlite::cli::Serve); }
