#include <algorithm>

#include "core/error.h"
#include "core/system/platform.h"
#include "tools/commands/commands.h"
#include "tools/compare/verdict.h"
#include "tools/inputs/inputs.h"
#include "tools/peer/onnxruntime.h"
#include "tools/support/json.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/timing.h"

namespace ortlite::cli {
namespace {

struct Measurement {
  Timing timing;
  double arena_mib = 0;
  double peak_rss_mib = 0;
  int threads = 0;
  std::vector<NamedValue> inputs;
  std::vector<NamedValue> outputs;  // Only if there is a peer to hold them against.
};

struct Duel {
  bool agrees() const { return std::ranges::all_of(verdicts, &Verdict::agrees); }

  PeerRun peer;
  std::vector<Verdict> verdicts;
};

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// The session's threads are gone when this returns, so they cannot disturb a peer.
Measurement Measure(const Arguments& arguments) {
  const Stopwatch loading;
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  Session session(model, arguments.session_options);
  Measurement result = {.timing = {.load_ms = loading.seconds() * 1e3}, .threads = session.threads()};
  result.inputs = ReadOrMakeInputs(model.inputs(), arguments.inputs, arguments.session_options.seed);

  const RunOptions options = Interruptible();
  const auto time_run_in_ms = [&] {
    const Stopwatch watch;
    const std::vector<Value> outputs = session.Run(result.inputs, options);
    return watch.seconds() * 1e3;
  };
  const double first_run_ms = time_run_in_ms();
  std::vector<double> times;
  const Stopwatch running;
  do {
    times.push_back(time_run_in_ms());
  } while (arguments.runs ? std::ssize(times) < *arguments.runs
                          : running.seconds() < arguments.seconds.value_or(kDefaultBenchSeconds));

  result.peak_rss_mib = Mebibytes(PeakResidentBytes());
  result.arena_mib = Mebibytes(session.arena_bytes());
  result.timing = {result.timing.load_ms, first_run_ms,       Quantile(times, 0.5),
                   Quantile(times, 0.9),  Quantile(times, 0), std::ssize(times)};
  if (!arguments.against) return result;
  for (Value& value : session.Run(result.inputs, options))
    result.outputs.emplace_back(model.outputs()[result.outputs.size()].name, std::move(value));
  return result;
}

Duel FaceOnnxRuntime(const Arguments& arguments, const Measurement& ours) {
  Duel duel = {RunOnnxRuntime(arguments, ours.inputs, ours.threads, ours.outputs.size())};
  for (size_t index = 0; index < ours.outputs.size(); ++index) {
    const auto& [name, value] = ours.outputs[index];
    if (const std::optional<Tensor>& theirs = duel.peer.outputs[index]) {
      duel.verdicts.emplace_back(name, value, *theirs, arguments);
    } else {
      Warn(fmt::format("output {} is no tensor, and is not compared", Quoted(name)));
    }
  }
  return duel;
}

Json::Members TimingMembers(Json::Members first, const Timing& timing) {
  first.insert(first.end(), {{"load_ms", timing.load_ms},
                             {"first_run_ms", timing.first_run_ms},
                             {"median_ms", timing.median_ms},
                             {"p90_ms", timing.p90_ms},
                             {"min_ms", timing.min_ms},
                             {"runs", timing.runs}});
  return first;
}

void PrintJson(const Arguments& arguments, const Measurement& ours, const std::optional<Duel>& duel) {
  Json::Members members = TimingMembers(
      {{"model", arguments.model_path}, {"isa", KernelSetName(arguments.model_options)}, {"threads", ours.threads}},
      ours.timing);
  members.insert(members.end(), {{"arena_mib", ours.arena_mib}, {"peak_rss_mib", ours.peak_rss_mib}});
  if (duel) {
    std::vector<Json> outputs(duel->verdicts.size());
    std::ranges::transform(duel->verdicts, outputs.begin(), &Verdict::ToJson);
    Json::Members against =
        TimingMembers({{"name", "onnxruntime"}, {"version", duel->peer.version}}, duel->peer.timing);
    against.insert(against.end(), {{"ratio", duel->peer.timing.median_ms / ours.timing.median_ms},
                                   {"agrees", duel->agrees()},
                                   {"outputs", Json::Array(outputs)}});
    members.emplace_back("against", Json::Object(against));
  }
  fmt::print("{}\n", Json::Object(members).text());
}

void PrintTiming(const Timing& timing) {
  fmt::print("median     {:.3f} ms (min {:.3f}, p90 {:.3f}; runs: {})\n", timing.median_ms, timing.min_ms,
             timing.p90_ms, timing.runs);
  fmt::print("load       {:.3f} ms\nfirst run  {:.3f} ms\n", timing.load_ms, timing.first_run_ms);
}

void PrintOurs(const Arguments& arguments, const Measurement& ours) {
  PrintTiming(ours.timing);
  fmt::print("memory     {:.1f} MiB of arena, {:.1f} MiB resident at the peak\n", ours.arena_mib, ours.peak_rss_mib);
  fmt::print("kernels    {}\nthreads    {}\n", KernelSetName(arguments.model_options), ours.threads);
  std::fflush(stdout);
}

void PrintDuel(const Measurement& ours, const Duel& duel) {
  fmt::print("\n{}\n", Heading("onnxruntime " + duel.peer.version));
  PrintTiming(duel.peer.timing);
  fmt::print("\n{}\n", Heading(duel.agrees() ? "The outputs agree" : "The outputs differ"));
  for (const Verdict& verdict : duel.verdicts) fmt::print("{}", verdict.Text("  "));
  fmt::print("\nortlite is {:.2f} times as fast as onnxruntime\n", duel.peer.timing.median_ms / ours.timing.median_ms);
}

}  // namespace

int Bench(const Arguments& arguments) {
  const Measurement ours = Measure(arguments);
  if (!arguments.json) PrintOurs(arguments, ours);
  std::optional<Duel> duel;
  if (arguments.against) duel = FaceOnnxRuntime(arguments, ours);
  if (arguments.json) {
    PrintJson(arguments, ours, duel);
  } else if (duel) {
    PrintDuel(ours, *duel);
  }
  return !duel || duel->agrees() ? kExitDone : kExitBadData;
}

}  // namespace ortlite::cli
