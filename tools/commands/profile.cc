#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/gemm/peak.h"
#include "core/error.h"
#include "core/tensor/shape.h"
#include "tools/commands/commands.h"
#include "tools/decoding/generation.h"
#include "tools/formats/staged_file.h"
#include "tools/outputs/read_files.h"
#include "tools/support/json.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"
#include "tools/support/timing.h"

namespace ortlite::cli {
namespace {

using Steps = std::vector<StepProfile>;

constexpr int kDefaultRuns = 9;
constexpr size_t kMaxNodesWidth = 60;

// The cost of one step, or of all that use one kernel.
struct Cost {
  int steps = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  double bound_seconds = 0;

  void Add(const StepProfile& step, const MachinePeak& peak) {
    ++steps;
    seconds += step.seconds;
    flops += static_cast<double>(step.flops);
    bytes += static_cast<double>(step.bytes);
    // Winograd and int8 need fewer operations than are counted, and a Gather fewer bytes.
    bound_seconds +=
        std::min(step.seconds, peak.BoundSeconds(static_cast<double>(step.flops), static_cast<double>(step.bytes)));
  }
};

Cost CostOf(std::span<const StepProfile> steps, const MachinePeak& peak = {}) {
  Cost cost;
  for (const StepProfile& step : steps) cost.Add(step, peak);
  return cost;
}

std::optional<double> Ratio(double amount, double whole) {
  return amount > 0 && whole > 0 ? std::optional(amount / whole) : std::nullopt;
}

// Arithmetic is measured against the FMA peak, and all else against memcpy.
std::optional<double> ShareOfPeak(const Cost& cost, const MachinePeak& peak) {
  return cost.flops > 0 ? Ratio(cost.flops, cost.seconds * peak.flops_per_second)
                        : Ratio(cost.bytes, cost.seconds * peak.copy_bytes_per_second);
}

struct Report {
  Steps steps;  // Each with its median time.
  Steps typical_run;
  size_t runs = 0;
  int threads = 0;
  std::string_view isa;
  MachinePeak peak{};
};

Report Measure(const Arguments& arguments) {
  const Model model = Model::Load(arguments.model_path, arguments.model_options);
  const std::vector<NamedValue> inputs = InputsOfOneRun(arguments, model.inputs(), model.outputs());
  Session session(model, arguments.session_options);
  const RunOptions options = Interruptible();
  session.Run(inputs, options);
  // A GPU's kernels choose their tilings in the second run.
  if (arguments.model_options.device == Device::kCuda) session.Run(inputs, options);

  const int wanted = arguments.runs.value_or(kDefaultRuns);
  std::vector<Steps> runs = {session.Profile(inputs, options)};
  for (int run = 1; run < wanted; ++run) {
    Steps steps = session.Profile(inputs, options);
    const auto same = [](const StepProfile& a, const StepProfile& b) {
      return a.kernel == b.kernel && a.nodes == b.nodes && a.output_shape == b.output_shape;
    };
    if (std::ranges::equal(steps, runs.front(), same)) runs.push_back(std::move(steps));
  }
  if (std::ssize(runs) < wanted) {
    Note(fmt::format("only {} of {} runs took the same steps as the first; the others are left out", runs.size(),
                     wanted));
  }

  Report report{.steps = runs.front(),
                .runs = runs.size(),
                .threads = session.threads(),
                .isa = KernelSetName(arguments.model_options)};
  for (size_t index = 0; index < report.steps.size(); ++index) {
    std::vector<double> times(runs.size());
    std::ranges::transform(runs, times.begin(), [&](const Steps& run) { return run[index].seconds; });
    report.steps[index].seconds = Quantile(times, 0.5);
  }
  std::ranges::sort(runs, {}, [](const Steps& run) { return CostOf(run).seconds; });
  report.typical_run = runs[runs.size() / 2];

  const std::optional<Isa> isa = ChosenIsa(arguments.model_options);
  if (isa && arguments.model_options.device == Device::kCpu) report.peak = MeasurePeak(*isa, report.threads);
  return report;
}

// The dearest first.
std::vector<std::pair<std::string, Cost>> CostsByKernel(const Report& report) {
  std::map<std::string, Cost> costs;
  for (const StepProfile& step : report.steps) costs[step.kernel].Add(step, report.peak);
  std::vector<std::pair<std::string, Cost>> sorted(costs.begin(), costs.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& entry) { return -entry.second.seconds; });
  return sorted;
}

std::string Percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", *share * 100) : "-"; }

std::string Rate(const Cost& cost) {
  const std::optional<double> rate = Ratio(cost.flops > 0 ? cost.flops : cost.bytes, cost.seconds * 1e9);
  return rate ? fmt::format("{:.1f} {:<7}", *rate, cost.flops > 0 ? "GFLOP/s" : "GB/s") : "-";
}

std::string NodesText(const StepProfile& step) {
  if (step.nodes.empty()) return {};
  std::string types = Printable(Join(step.op_types, "+"));
  if (types.size() > kMaxNodesWidth) types = Printable(step.op_types.front()) + "+...";
  const std::string more = step.nodes.size() > 1 ? fmt::format(" and {} more", step.nodes.size() - 1) : "";
  return fmt::format("{}{} ({})", Printable(step.nodes.front()), more, types);
}

void PrintTables(const Report& report) {
  const double total = CostOf(report.steps).seconds;
  const auto row = [&](int64_t number, const std::string& kernel, const Cost& cost) -> std::vector<std::string> {
    return {std::to_string(number),
            Printable(kernel),
            fmt::format("{:.3f}", cost.seconds * 1e3),
            cost.bound_seconds > 0 ? fmt::format("{:.3f}", cost.bound_seconds * 1e3) : "-",
            Percent(Ratio(cost.seconds, total)),
            Rate(cost),
            Percent(ShareOfPeak(cost, report.peak))};
  };

  std::vector<std::vector<std::string>> rows = {
      {"step", "kernel", "ms", "bound", "share", "rate", "of peak", "output", "nodes"}};
  for (const StepProfile& step : report.steps) {
    rows.push_back(row(&step - report.steps.data(), step.kernel, CostOf({&step, 1}, report.peak)));
    rows.back().push_back(ToString(step.output_shape));
    rows.back().push_back(NodesText(step));
  }
  PrintTable(rows, "rlrrrrrll");

  rows = {{"steps", "kernel", "ms", "bound", "share", "rate", "of peak"}};
  for (const auto& [kernel, cost] : CostsByKernel(report)) rows.push_back(row(cost.steps, kernel, cost));
  rows.push_back(row(std::ssize(report.steps), "total", CostOf(report.steps, report.peak)));
  fmt::print("\n");
  PrintTable(rows, "rlrrrrr");

  fmt::print("\nRuns: {}. Kernels: {}. Threads: {}.", report.runs, report.isa, report.threads);
  if (report.peak.flops_per_second > 0) {
    fmt::print(" Peak: {:.1f} GFLOP/s, {:.1f} GB/s.", report.peak.flops_per_second / 1e9,
               report.peak.copy_bytes_per_second / 1e9);
  }
  fmt::print("\n");
}

void PrintJson(const Report& report) {
  const double total = CostOf(report.steps).seconds;
  const auto object = [&](Json::Members members, const Cost& cost) {
    members.insert(members.end(), {{"ms", cost.seconds * 1e3},
                                   {"bound_ms", Ratio(cost.bound_seconds, 1e-3)},
                                   {"share", Ratio(cost.seconds, total).value_or(0)},
                                   {"flops", static_cast<int64_t>(cost.flops)},
                                   {"bytes", static_cast<int64_t>(cost.bytes)},
                                   {"gflops_per_second", Ratio(cost.flops, cost.seconds * 1e9)},
                                   {"gb_per_second", Ratio(cost.bytes, cost.seconds * 1e9)},
                                   {"share_of_peak", ShareOfPeak(cost, report.peak)}});
    return Json::Object(members);
  };
  std::vector<Json> steps;
  for (const StepProfile& step : report.steps) {
    steps.push_back(object({{"step", steps.size()},
                            {"kernel", step.kernel},
                            {"nodes", Json::Array(step.nodes)},
                            {"op_types", Json::Array(step.op_types)},
                            {"output_shape", Json::Array(step.output_shape)}},
                           CostOf({&step, 1}, report.peak)));
  }
  std::vector<Json> kernels;
  for (const auto& [kernel, cost] : CostsByKernel(report)) {
    kernels.push_back(object({{"kernel", kernel}, {"steps", cost.steps}}, cost));
  }
  const Json json = Json::Object({{"isa", report.isa},
                                  {"threads", report.threads},
                                  {"runs", report.runs},
                                  {"total_ms", total * 1e3},
                                  {"bound_ms", Ratio(CostOf(report.steps, report.peak).bound_seconds, 1e-3)},
                                  {"peak_gflops_per_second", Ratio(report.peak.flops_per_second, 1e9)},
                                  {"peak_gb_per_second", Ratio(report.peak.copy_bytes_per_second, 1e9)},
                                  {"steps", Json::Array(steps)},
                                  {"kernels", Json::Array(kernels)}});
  fmt::print("{}\n", json.text());
}

// Chrome's trace event format, which counts in microseconds.
Json ChromeTrace(const Steps& run) {
  std::vector<Json> events;
  for (const StepProfile& step : run) {
    events.push_back(Json::Object({{"name", step.kernel},
                                   {"cat", Join(step.op_types, ",")},
                                   {"ph", "X"},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"ts", step.start_seconds * 1e6},
                                   {"dur", step.seconds * 1e6},
                                   {"args", Json::Object({{"nodes", Json::Array(step.nodes)},
                                                          {"output_shape", Json::Array(step.output_shape)},
                                                          {"flops", step.flops},
                                                          {"bytes", step.bytes}})}}));
  }
  return Json::Object({{"traceEvents", Json::Array(events)}});
}

}  // namespace

int Profile(const Arguments& arguments) {
  std::optional<StagedFile> trace;
  if (arguments.trace_path) {
    RefuseOverwritingWithReport(arguments, *arguments.trace_path);
    CreateFolderFor(*arguments.trace_path);
    trace.emplace(*arguments.trace_path);
  }
  const Report report = Measure(arguments);
  if (trace) {
    trace->Write(ChromeTrace(report.typical_run).text() + "\n");
    trace->Commit();
  }
  if (arguments.json) {
    PrintJson(report);
  } else {
    PrintTables(report);
  }
  return kExitDone;
}

}  // namespace ortlite::cli
