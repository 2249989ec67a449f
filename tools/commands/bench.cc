#include <algorithm>

#include "core/error.h"
#include "tools/commands/commands.h"
#include "tools/compare/verdict.h"
#include "tools/peer/onnxruntime.h"
#include "tools/support/json.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"
#include "tools/support/timing.h"
#include "tools/timing/measurement.h"

namespace ortlite::cli {
namespace {

// The rms error, in standard deviations, that is allowed to a decoder whose products round their data to 8 bits. There
// each layer can turn a last bit into a whole step.
constexpr double kShareForBytes = 1.0 / 3;

struct Duel {
  bool agrees() const { return std::ranges::all_of(verdicts, &Verdict::agrees); }

  PeerRun peer;
  std::vector<Verdict> verdicts;
};

Duel FaceOnnxRuntime(const Arguments& arguments, const Measurement& ours) {
  Duel duel = {ours.generation ? RunOnnxRuntime(arguments, *ours.generation, ours.bound, ours.threads)
                               : RunOnnxRuntime(arguments, ours.inputs, ours.threads, ours.outputs.size())};
  const bool coarse = ours.generation && ours.generation->rounds_to_bytes && !arguments.rtol && !arguments.atol;
  for (size_t index = 0; index < ours.outputs.size(); ++index) {
    const auto& [name, value] = ours.outputs[index];
    const std::optional<Value>& theirs = duel.peer.outputs[index];
    if (!theirs) {
      Warn(fmt::format("output {} is neither a tensor nor a map, and is not compared", Quoted(name)));
    } else if (coarse) {
      duel.verdicts.emplace_back(name, value, *theirs, kShareForBytes);
    } else {
      duel.verdicts.emplace_back(name, value, *theirs, arguments);
    }
  }
  return duel;
}

// Both count the tokens of the whole batch.
double TokenRate(const Generation& generation, const Timing& timing) {
  return 1e3 * static_cast<double>(generation.batch) / timing.median_ms;
}
std::optional<double> PromptRate(const Generation& generation, const Timing& timing) {
  if (!timing.prompt_ms) return std::nullopt;
  return 1e3 * static_cast<double>(generation.batch * generation.context) / *timing.prompt_ms;
}

std::optional<double> PromptRatio(const Timing& ours, const Timing& peer) {
  return ours.prompt_ms && peer.prompt_ms ? std::optional(*peer.prompt_ms / *ours.prompt_ms) : std::nullopt;
}

double ThroughputRatio(const Timing& ours, const Timing& peer) { return ours.runs_per_second / peer.runs_per_second; }

Json::Members TimingMembers(Json::Members first, const Timing& timing, const std::optional<Generation>& generation) {
  first.insert(first.end(), {{"load_ms", timing.load_ms},
                             {"first_run_ms", timing.first_run_ms},
                             {"median_ms", timing.median_ms},
                             {"p90_ms", timing.p90_ms},
                             {"p99_ms", timing.p99_ms},
                             {"min_ms", timing.min_ms},
                             {"runs", timing.runs},
                             {"runs_per_second", timing.runs_per_second}});
  if (generation) {
    first.insert(first.end(), {{"prompt_ms", timing.prompt_ms},
                               {"prompt_tokens_per_second", PromptRate(*generation, timing)},
                               {"tokens_per_second", TokenRate(*generation, timing)}});
  }
  return first;
}

void PrintJson(const Arguments& arguments, const Measurement& ours, const std::optional<Duel>& duel) {
  Json::Members members = TimingMembers({{"model", arguments.model_path},
                                         {"isa", KernelSetName(arguments.model_options)},
                                         {"threads", ours.threads},
                                         {"concurrency", arguments.concurrency}},
                                        ours.timing, ours.generation);
  if (const std::optional<Generation>& generation = ours.generation) {
    members.insert(members.end(), {{"context", generation->context},
                                   {"tokens", generation->tokens()},
                                   {"batch", generation->batch},
                                   {"bound", ours.bound}});
  }
  members.insert(members.end(), {{"arena_mib", ours.arena_mib}, {"peak_rss_mib", ours.peak_rss_mib}});
  if (duel) {
    std::vector<Json> outputs(duel->verdicts.size());
    std::ranges::transform(duel->verdicts, outputs.begin(), &Verdict::ToJson);
    Json::Members against =
        TimingMembers({{"name", "onnxruntime"}, {"version", duel->peer.version}}, duel->peer.timing, ours.generation);
    if (ours.generation) against.emplace_back("prompt_ratio", PromptRatio(ours.timing, duel->peer.timing));
    against.insert(against.end(), {{"ratio", duel->peer.timing.median_ms / ours.timing.median_ms},
                                   {"throughput_ratio", ThroughputRatio(ours.timing, duel->peer.timing)},
                                   {"agrees", duel->agrees()},
                                   {"outputs", Json::Array(outputs)}});
    members.emplace_back("against", Json::Object(against));
  }
  fmt::print("{}\n", Json::Object(members).text());
}

void PrintTiming(const Arguments& arguments, const Timing& timing, const std::optional<Generation>& generation) {
  const std::string spread = fmt::format("min {:.3f}, p90 {:.3f}; runs: {}", timing.min_ms, timing.p90_ms, timing.runs);
  if (generation) {
    if (const std::optional<double> rate = PromptRate(*generation, timing))
      fmt::print("prompt     {:.1f} a second, {:.3f} ms in all\n", *rate, *timing.prompt_ms);
    fmt::print("tokens     {:.1f} a second, {:.3f} ms each ({})\n", TokenRate(*generation, timing), timing.median_ms,
               spread);
  } else {
    fmt::print("median     {:.3f} ms ({})\n", timing.median_ms, spread);
  }
  if (arguments.concurrency > 1) {
    fmt::print("served     {:.1f} runs a second, {} at once; p99 {:.3f} ms\n", timing.runs_per_second,
               arguments.concurrency, timing.p99_ms);
  }
  fmt::print("load       {:.3f} ms\nfirst run  {:.3f} ms\n", timing.load_ms, timing.first_run_ms);
}

void PrintOurs(const Arguments& arguments, const Measurement& ours) {
  PrintTiming(arguments, ours.timing, ours.generation);
  if (const std::optional<Generation>& generation = ours.generation) {
    fmt::print("context    {} and then {} more, in a batch of {}\ncache      {}\n",
               Counted(generation->context, "token"), generation->tokens(), generation->batch,
               ours.bound ? "bound, and updated in place" : "new in each run");
  }
  fmt::print("memory     {:.1f} MiB of arena, {:.1f} MiB resident at the peak\n", ours.arena_mib, ours.peak_rss_mib);
  fmt::print("kernels    {}\nthreads    {}\n", KernelSetName(arguments.model_options), ours.threads);
  std::fflush(stdout);
}

void PrintDuel(const Arguments& arguments, const Measurement& ours, const Duel& duel) {
  fmt::print("\n{}\n", Heading("onnxruntime " + duel.peer.version));
  PrintTiming(arguments, duel.peer.timing, ours.generation);
  fmt::print("\n{}\n", Heading(duel.agrees() ? "The outputs agree" : "The outputs differ"));
  for (const Verdict& verdict : duel.verdicts) fmt::print("{}", verdict.Text("  "));
  fmt::print("\nortlite is {:.2f} times as fast as onnxruntime", duel.peer.timing.median_ms / ours.timing.median_ms);
  if (const std::optional<double> ratio = PromptRatio(ours.timing, duel.peer.timing))
    fmt::print(" on tokens, and {:.2f} times on the prompt", *ratio);
  if (arguments.concurrency > 1)
    fmt::print(", and serves {:.2f} times as many runs", ThroughputRatio(ours.timing, duel.peer.timing));
  fmt::print("\n");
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
    PrintDuel(arguments, ours, *duel);
  }
  return !duel || duel->agrees() ? kExitDone : kExitBadData;
}

}  // namespace ortlite::cli
