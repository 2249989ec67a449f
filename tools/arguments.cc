// The command line's grammar. This is the only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "core/error.h"
#include "tools/commands.h"

namespace ortlite::cli {
namespace {

constexpr int kMaxThreads = 4096;

// CLI11's own conversions read "010" as octal, wrap "-1" into an unsigned number and let "nan" through a range check.
template <typename Number, typename Target>
CLI::Option* AddNumber(CLI::App& command, const std::string& flag, Target& target, Number least, Number most,
                       const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const bool in_range = number >= least && number <= most;
    if (error != std::errc() || end != text.data() + text.size() || !in_range) {
      throw CLI::ValidationError(flag, fmt::format("{} is not a {}number from {} to {}", text,
                                                   std::is_integral_v<Number> ? "whole " : "", least, most));
    }
    target = number;
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name(std::is_integral_v<Number> ? "N" : "X");
}

template <typename Enum, typename Target>
void AddChoice(CLI::App& command, const std::string& flag, Target& target, const std::map<std::string, Enum>& choices,
               const std::string& help) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  const auto store = [=, &target](const std::string& text) {
    const auto found = choices.find(text);
    if (found == choices.end()) throw CLI::ValidationError(flag, fmt::format("{} is not one of {}", text, names));
    target = found->second;
  };
  command.add_option_function<std::string>(flag, store, help)->type_name(names);
}

CLI::Option* AddPath(CLI::App& command, const std::string& flag, std::optional<std::string>& target,
                     const std::string& help) {
  const auto store = [flag, &target](const std::string& path) {
    if (path.empty()) throw CLI::ValidationError(flag, "the path is empty");
    target = path;
  };
  return command.add_option_function<std::string>(flag, store, help);
}

// "512M", "1.5GiB": every suffix is a power of 1024.
int64_t ParseSize(const std::string& flag, const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string unit = CLI::detail::to_lower(end);
  const size_t power = unit.empty() || unit == "b" ? 0 : std::string_view(" kmgt").find(unit[0], 1);
  const bool known =
      power != std::string_view::npos && (unit.size() < 2 || unit.substr(1) == "b" || unit.substr(1) == "ib");
  const double bytes = known ? std::ldexp(number, 10 * static_cast<int>(power)) : 0;
  if (error != std::errc() || !(bytes >= 1 && bytes < 0x1p62)) {
    throw CLI::ValidationError(flag, fmt::format("{} is not a size such as 512M or 2G", text));
  }
  return static_cast<int64_t>(bytes);
}

void AddRuntimeFlags(CLI::App& command, Arguments& arguments) {
  ModelOptions& model = arguments.model_options;
  SessionOptions& session = arguments.session_options;
  AddChoice<Device>(command, "--device", model.device, {{"cpu", Device::kCpu}, {"cuda", Device::kCuda}},
                    "Where to compute (default: cpu)");
  AddChoice<Precision>(command, "--precision", model.precision,
                       {{"fp32", Precision::kFloat32}, {"tf32", Precision::kTf32}, {"fp16", Precision::kFloat16}},
                       "Of the factors in convolutions and products on CUDA (default: fp32)");
  command.add_flag_callback(
      "--no-fallback", [&model] { model.fallback = false; }, "Refuse a node that CUDA would leave to the CPU");
  AddNumber(command, "--threads", session.threads, 0, kMaxThreads, "CPU threads (default: all that are available)");
  AddChoice<Isa>(command, "--isa", model.isa,
                 {{"avx512", Isa::kAvx512}, {"avx2", Isa::kAvx2}, {"baseline", Isa::kBaseline}, {"neon", Isa::kNeon}},
                 "Instruction set (default: the best available)");
  command.add_flag_callback(
      "--no-optimize", [&model] { model.optimize = false; }, "Run the reference kernels on the graph as written");
  AddChoice<ConvAlgorithm>(command, "--conv", model.conv,
                           {{"auto", ConvAlgorithm::kAuto}, {"direct", ConvAlgorithm::kDirect}},
                           "direct turns Winograd convolution off (default: auto)");
  AddChoice<MemoryMode>(command, "--memory", model.memory, {{"fast", MemoryMode::kFast}, {"low", MemoryMode::kLow}},
                        "low holds weights at their own size (default: fast)");
  command.add_flag("--mmap", model.mmap, "Map the weights that are used as they lie");
  command
      .add_option_function<std::string>(
          "--memory-limit",
          [&model](const std::string& text) { model.memory_limit = ParseSize("--memory-limit", text); },
          "The most memory for weights and work, as 512M or 2G")
      ->type_name("SIZE");
  AddNumber(command, "--seed", session.seed, uint64_t{0}, std::numeric_limits<uint64_t>::max(),
            "Seed of the random operators (default: unpredictable)");
}

CLI::App& AddModelCommand(CLI::App& app, const std::string& name, const std::string& help, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", arguments.model_path, "An .onnx file")->required()->type_name("");

  // --input takes one word, so that it cannot swallow MODEL; further words are inputs too.
  command.add_option("-i,--input", arguments.inputs, "A .npy or .pb file; unnamed ones go in the model's order")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command.add_option("INPUT", arguments.inputs, "The same as --input")->type_name("");
  AddRuntimeFlags(command, arguments);
  return command;
}

// CLI11 reports values option by option; this restores the order in which they were typed.
std::vector<std::string> InputsAsTyped(const CLI::App& command) {
  std::vector<std::string> inputs;
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* option : command.parse_order()) {
    if (option->check_name("--input") || option->check_name("INPUT")) {
      inputs.push_back(option->results().at(taken[option]++));
    }
  }
  return inputs;
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  constexpr int kMaxRuns = 100'000'000;
  constexpr double kMaxReal = 1e9;

  CLI::App& run = AddModelCommand(app, "run", "Run a model once, and print or save its outputs", arguments);
  AddPath(run, "-o,--output-dir", arguments.output_dir, "Write DIR/<output name>.npy")->type_name("DIR");

  CLI::App& bench = AddModelCommand(app, "bench", "Time a model", arguments);
  AddNumber(bench, "--seconds", arguments.seconds, 0.0, kMaxReal, "How long to keep running (default: 2)")
      ->excludes(AddNumber(bench, "--runs", arguments.runs, 1, kMaxRuns, "How many runs to time"));
  bench.add_flag("--json", arguments.json, "Print JSON");

  CLI::App& profile = AddModelCommand(app, "profile", "Time each step of a model", arguments);
  AddNumber(profile, "--runs", arguments.runs, 1, kMaxRuns, "How many runs to take the median of (default: 9)");
  AddPath(profile, "--trace", arguments.trace_path, "Write a Chrome trace")->type_name("FILE");
  profile.add_flag("--json", arguments.json, "Print JSON");

  CLI::App& test = *app.add_subcommand("test", "Check models against stored results, in ONNX's test-data layout");
  test.add_option("DIR", arguments.folders, "A case, or a folder with cases at any depth")->required()->type_name("");
  AddRuntimeFlags(test, arguments);
  AddNumber(test, "--rtol", arguments.rtol, 0.0, kMaxReal, "Relative tolerance (default: the case's, else 1e-3)");
  AddNumber(test, "--atol", arguments.atol, 0.0, kMaxReal, "Absolute tolerance (default: the case's, else 1e-7)");
  test.add_flag("-v,--verbose", arguments.verbose, "Name each case on standard error as it starts");
  test.add_flag("--json", arguments.json, "Print JSON");

  app.add_subcommand("operators", "List the supported operators")->add_flag("--json", arguments.json, "Print JSON");
}

}  // namespace

int Dispatch(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("A fast, exact inference runtime for ONNX models", "ortlite");
  app.set_version_flag("--version", "ortlite " ORTLITE_VERSION);
  app.require_subcommand(0, 1);
  AddCommands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    fmt::print(stderr, "error: {}\nSee `ortlite {}--help`.\n", Printable(error.what()), command);
    return kExitBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kExitBadUsage;
  }

  const CLI::App& command = *app.get_subcommands()[0];
  arguments.inputs = InputsAsTyped(command);
  arguments.model_options.load_threads = arguments.session_options.threads;
  const std::map<std::string, int (*)(const Arguments&)> commands = {
      {"run", Run}, {"bench", Bench}, {"profile", Profile}, {"test", Test}, {"operators", Operators}};
  return commands.at(command.get_name())(arguments);
}

}  // namespace ortlite::cli
