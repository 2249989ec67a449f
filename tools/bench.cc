#include "core/error.h"
#include "core/platform.h"
#include "tools/commands.h"
#include "tools/inputs.h"
#include "tools/json.h"
#include "tools/timing.h"

namespace ortlite::cli {
namespace {

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double TimeRunInMs(Session& session, const std::vector<NamedValue>& inputs) {
  const Stopwatch watch;
  const std::vector<Value> outputs = session.Run(inputs);
  return watch.seconds() * 1e3;
}

}  // namespace

int Bench(const Arguments& arguments) {
  const Stopwatch loading;
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  Session session(model, arguments.session_options);
  const double load_ms = loading.seconds() * 1e3;

  const std::vector<NamedValue> inputs = ReadInputs(arguments.inputs, model.inputs());
  const double first_run_ms = TimeRunInMs(session, inputs);
  std::vector<double> times;
  const Stopwatch running;
  do {
    times.push_back(TimeRunInMs(session, inputs));
  } while (arguments.runs ? std::ssize(times) < *arguments.runs : running.seconds() < arguments.seconds);

  const double peak_rss_mib = Mebibytes(PeakResidentBytes());
  const double arena_mib = Mebibytes(session.arena_bytes());
  const double median_ms = Quantile(times, 0.5);
  const double p90_ms = Quantile(times, 0.9);
  const double min_ms = Quantile(times, 0);
  const std::string_view kernels = KernelSetName(arguments.model_options);
  if (arguments.json) {
    fmt::print("{}\n", Json::Object({{"model", arguments.model_path},
                                     {"isa", kernels},
                                     {"threads", session.threads()},
                                     {"load_ms", load_ms},
                                     {"first_run_ms", first_run_ms},
                                     {"median_ms", median_ms},
                                     {"p90_ms", p90_ms},
                                     {"min_ms", min_ms},
                                     {"runs", times.size()},
                                     {"arena_mib", arena_mib},
                                     {"peak_rss_mib", peak_rss_mib}})
                           .text());
    return kExitDone;
  }
  fmt::print("median     {:.3f} ms (min {:.3f}, p90 {:.3f}; runs: {})\n", median_ms, min_ms, p90_ms, times.size());
  fmt::print("load       {:.3f} ms\n", load_ms);
  fmt::print("first run  {:.3f} ms\n", first_run_ms);
  fmt::print("memory     {:.1f} MiB of arena, {:.1f} MiB resident at the peak\n", arena_mib, peak_rss_mib);
  fmt::print("kernels    {}\nthreads    {}\n", kernels, session.threads());
  return kExitDone;
}

}  // namespace ortlite::cli
