#include "tools/grammar/flags.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <limits>
#include <utility>

#include "core/error.h"
#include "runtime/limits.h"
#include "tools/formats/table.h"
#include "tools/grammar/values.h"
#include "tools/inputs/normalization.h"
#include "tools/outputs/targets.h"
#include "tools/support/process.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

using Text = const std::string&;

constexpr int kMostThreads = 1024;
constexpr int kMostTokens = 10'000;  // The inputs of all are made beforehand.
constexpr int kMostCount = 100'000'000;

Flag Switch(std::string name, std::string help, void (*set)(Arguments&)) {
  return {std::move(name), "", std::move(help), [set](Arguments& to, Text) { set(to); }};
}

// `set` gets the index of the choice.
Flag Choice(std::string name, const std::vector<std::string>& choices, std::string help,
            void (*set)(Arguments&, size_t)) {
  const auto store = [choices, set](Arguments& to, Text text) { set(to, ParseChoice(text, choices)); };
  return {.name = std::move(name),
          .value = Join(choices, "|"),
          .help = std::move(help),
          .store = store,
          .choices = choices};
}

Flag Aliased(std::string alias, Flag flag) {
  flag.alias = std::move(alias);
  return flag;
}

Flag Offering(std::vector<std::string> choices, Flag flag) {
  flag.choices = std::move(choices);
  return flag;
}

int Whole(Text text, int least, int most) { return static_cast<int>(ParseWhole(text, least, most)); }

void AddInput(Arguments& to, Text text) { to.inputs.words.push_back(text); }
void AddWord(Arguments& to, Text text) { to.words.push_back(text); }
void AddPaths(Arguments& to, Text text) { std::ranges::move(ExpandAsShell(text), std::back_inserter(to.words)); }

void SetModel(Arguments& to, Text text) {
  const std::vector<std::string> paths = ExpandAsShell(ParsePath(text));
  if (paths.size() > 1) throw UsageError(fmt::format("{} matches several: {}", Quoted(text), QuotedList(paths)));
  to.inputs.model_path = to.model_path = paths[0];
}

void AddOutput(Arguments& to, Text text) {
  if (!FormatOf(text) && text != "-" && !text.ends_with("=-")) {
    throw UsageError(
        fmt::format("{} does not end in .npy, .npz, .csv, .tsv, .png, .jpg or .wav. For a folder, use --output-dir; "
                    "to print a tensor, use --output NAME=-",
                    Quoted(text)));
  }
  to.outputs.words.push_back(text);
}

void SetOutputFolder(Arguments& to, Text text) {
  // In other programs -o names a file.
  if (FormatOf(text))
    throw UsageError(
        fmt::format("{} looks like a file. Use --output for that, or end a folder's name in /", Quoted(text)));
  to.outputs.folder = ParsePath(text);
}

// A forgotten word must not cost a model.
std::string ReportPath(Text text) {
  if (text.ends_with(".onnx") || text.ends_with('/') ||
      text.ends_with(char{std::filesystem::path::preferred_separator})) {
    throw UsageError(fmt::format("{} is no name for the file that is to be written", Quoted(text)));
  }
  return ParsePath(text);
}

void AddDimension(Arguments& to, Text text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0)
    throw UsageError(fmt::format("{} is not NAME=SIZE, such as height=512", Quoted(text)));
  to.inputs.dimensions[text.substr(0, equals)] = ParseSizes(text.substr(equals + 1), 0);
}

// They are one line of CSV, so a name may hold a comma in quotation marks.
void SetColumns(Arguments& to, Text text) {
  const Table line(text, {.separator = ',', .head_only = true});
  if (line.rows().size() != 1 || line.rows()[0].filled() != line.rows()[0].cells.size())
    throw UsageError(fmt::format("{} is not a list of names, such as age,height", Quoted(text)));
  to.inputs.columns.assign(line.rows()[0].cells.begin(), line.rows()[0].cells.end());
}

void SetResize(Arguments& to, Text text) {
  const Shape sizes = ParseSizes(text, 1);
  if (sizes.size() > 2) throw UsageError(fmt::format("{} is not WIDTHxHEIGHT", Quoted(text)));
  to.inputs.picture.resize = {sizes.front(), sizes.back()};
}

Normalization NormalizationOf(Text text) {
  if (std::optional<Normalization> parsed = ParseNormalization(text)) return *std::move(parsed);
  throw UsageError(fmt::format("{} is not a range such as 0..1 or -1..1, imagenet, or MEAN,STD such as 0.5,0.25.{}",
                               Quoted(text), Suggestion(text, {"imagenet"})));
}

std::vector<std::string> UsualRanges() { return {"0..1", "-1..1", "0..255", "imagenet"}; }

Flag JsonFlag() {
  return Switch("--json", "Print JSON", [](Arguments& to) { to.json = true; });
}

Flag RelativeTolerance(std::string help) {
  return {"--rtol", "X", std::move(help), [](Arguments& to, Text text) { to.rtol = ParseReal(text, 0); }};
}
Flag AbsoluteTolerance(std::string help) {
  return {"--atol", "X", std::move(help), [](Arguments& to, Text text) { to.atol = ParseReal(text, 0); }};
}
Flag Runs(std::string help) {
  return {"--runs", "N", std::move(help), [](Arguments& to, Text text) { to.runs = Whole(text, 1, kMostCount); }};
}

void AddTolerances(FlagGroup& group) {
  group.flags.push_back(
      RelativeTolerance("Relative tolerance (default: 1e-3; 3e-2 at 16 bits or in tf32; 0.24 in bf16)"));
  group.flags.push_back(
      AbsoluteTolerance("Absolute tolerance (default: that share of the tensor's standard deviation)"));
}

FlagGroup Inputs(bool may_be_seeded) {
  FlagGroup group = {
      "Inputs",
      {{"MODEL", "FILE", "An .onnx file", SetModel, Count::kRequired},
       {"INPUT", "FILE", "The same as --input", AddInput, Count::kAny},
       {"--input", "[NAME=]FILE",
        std::string(
            "A .npy, .npz, .pb, CSV, JSON, PNG, JPEG or WAV file, or a value such as 0.5 or [1,2,3]. Unnamed ones "
            "go in the model's order. ") +
            (may_be_seeded ? "Inputs that are left out are seeded" : "A folder or a pattern runs each of its files"),
        AddInput, Count::kAny, "-i"},
       {"--columns", "A,B,...", "The columns of a table to feed, in this order, where their names are not the inputs'",
        SetColumns}}};
  if (may_be_seeded) {
    group.flags.push_back({"--dim", "NAME=SIZE",
                           "The size of an open axis, as height=512, or an input's shape, as x=1x3x512x512",
                           AddDimension, Count::kAny});
  }
  return group;
}

Flag Context(std::string help) {
  return {"--context", "N", std::move(help), [](Arguments& to, Text text) { to.context = Whole(text, 1, kMostCount); }};
}

// For the commands that look at one run.
FlagGroup Decoders() {
  return {"Decoders with a cache",
          {Context("Take one token after N cached ones (default: 128)"),
           Switch("--prompt", "Take the prompt of N tokens instead", [](Arguments& to) { to.prompt = true; })}};
}

FlagGroup Pictures() {
  return {
      "Pictures",
      {{"--resize", "WxH", "Resize pictures to this width and height; one number makes a square", SetResize},
       Offering(UsualRanges(), {"--normalize", "RANGE",
                                "What black to white become: 0..1, -1..1 or another range; imagenet; MEAN,STD; or "
                                "three means and three deviations (default: 0..1)",
                                [](Arguments& to, Text text) { to.inputs.picture.normalize = NormalizationOf(text); }}),
       Switch("--bgr", "The model's colours are blue, green, red", [](Arguments& to) { to.inputs.picture.bgr = true; }),
       Choice("--layout", {"nchw", "nhwc"}, "Where the channels are, if the model's shape does not tell",
              [](Arguments& to, size_t choice) { to.inputs.picture.channels_last = choice == 1; })}};
}

// The choices stand in the order of their enumerators.
FlagGroup Runtime() {
  return {
      "Runtime",
      {Choice("--device", {"cpu", "cuda"}, "Where to compute (default: cpu)",
              [](Arguments& to, size_t choice) { to.model_options.device = static_cast<Device>(choice); }),
       {"--device-id", "N", "The GPU, as CUDA numbers them (default: 0)",
        [](Arguments& to, Text text) { to.model_options.device_id = Whole(text, 0, std::numeric_limits<int>::max()); }},
       Choice("--precision", {"fp32", "tf32", "fp16", "bf16", "auto"},
              "How floats are multiplied; the CPU has fp32 and bf16 (default: auto, the model's types)",
              [](Arguments& to, size_t choice) { to.model_options.precision = static_cast<Precision>(choice); }),
       Switch("--no-fallback", "Refuse a node that CUDA would leave to the CPU",
              [](Arguments& to) { to.model_options.fallback = false; }),
       {"--threads", "N", "CPU threads (default: one for each physical core)",
        [](Arguments& to, Text text) {
          to.model_options.load_threads = to.session_options.threads = Whole(text, 0, kMostThreads);
        }},
       Choice("--isa", {"baseline", "avx2", "avx512", "neon"}, "Instruction set (default: the best available)",
              [](Arguments& to, size_t choice) { to.model_options.isa = static_cast<Isa>(choice); }),
       Switch("--no-optimize", "Run the reference kernels on the graph as written",
              [](Arguments& to) { to.model_options.optimize = false; }),
       Choice("--conv", {"auto", "direct"}, "direct turns Winograd convolution off (default: auto)",
              [](Arguments& to, size_t choice) { to.model_options.conv = static_cast<ConvAlgorithm>(choice); }),
       Choice("--memory", {"fast", "low"}, "low holds weights at their own size (default: fast)",
              [](Arguments& to, size_t choice) { to.model_options.memory = static_cast<MemoryMode>(choice); }),
       {"--memory-limit", "SIZE", "The most memory for weights and work, and again for the inputs, as 512M or 2G",
        [](Arguments& to, Text text) { to.inputs.memory_limit = to.model_options.memory_limit = ParseBytes(text); }},
       {"--gpu-memory-limit", "SIZE", "The same for the GPU's memory",
        [](Arguments& to, Text text) { to.model_options.gpu_memory_limit = ParseBytes(text); }},
       {"--rank-limit", "N", "The most axes of a tensor (default: 64)",
        [](Arguments& to, Text text) { to.model_options.limits.rank = Whole(text, 1, kHighestRankLimit); }},
       {"--nesting-limit", "N", "How deep subgraphs and function calls may nest (default: 32)",
        [](Arguments& to, Text text) { to.model_options.limits.nesting = Whole(text, 0, kHighestNestingLimit); }},
       {"--node-limit", "N", "The most nodes, with functions inlined (default: 1000000)",
        [](Arguments& to, Text text) {
          to.model_options.limits.nodes = Whole(text, 1, std::numeric_limits<int>::max());
        }},
       Switch("--mmap", "Map the weights that are used as they lie, so that processes share them",
              [](Arguments& to) { to.model_options.mmap = true; }),
       {"--plugin", "FILE", "Load custom operators from a shared library; may be repeated",
        [](Arguments& to, Text text) { to.plugins.push_back(ParsePath(text)); }, Count::kAny},
       {"--seed", "N", "Seed of random operators and of seeded inputs",
        [](Arguments& to, Text text) {
          to.session_options.seed = ParseWhole(text, 0, std::numeric_limits<uint64_t>::max());
        }},
       {"--timeout", "SECONDS", "Give up when the whole command has taken this long",
        [](Arguments& to, Text text) { to.timeout = ParseReal(text, 0.001); }},
       Aliased("-v", Switch("--verbose", "Tell on standard error what is being done",
                            [](Arguments& to) { to.verbose = true; }))}};
}

}  // namespace

std::vector<FlagGroup> RunFlags() {
  const FlagGroup outputs = {
      "Outputs",
      {{"--output", "[NAME=]FILE",
        "Write an output, or any named tensor, as .npy, .npz, .csv, .tsv, .png, .jpg or .wav; - prints it. An unnamed "
        ".npz or table takes all outputs. {name} stands for the input file's name",
        AddOutput, Count::kAny},
       Aliased("-o", {"--output-dir", "DIR", "Write DIR/<output name>.npy for every output", SetOutputFolder}),
       {"--top", "N", "Print the N best classes",
        [](Arguments& to, Text text) { to.outputs.top = Whole(text, 1, kMostCount); }},
       {"--labels", "FILE", "The names of the classes, one on each line, or as JSON",
        [](Arguments& to, Text text) { to.outputs.labels = ParsePath(text); }},
       Offering(UsualRanges(),
                {"--denormalize", "RANGE",
                 "What becomes black to white in a picture that is written (default: as --normalize)",
                 [](Arguments& to, Text text) { to.inputs.picture.denormalize = NormalizationOf(text); }}),
       {"--sample-rate", "HZ", "Of a sound that is written (default: the model's sample_rate, else the input's)",
        [](Arguments& to, Text text) { to.outputs.sample_rate = Whole(text, 1, kMostCount); }},
       Switch("--resume", "Of many files, skip those that are done with this model and these flags",
              [](Arguments& to) { to.resume = true; }),
       JsonFlag()}};
  const FlagGroup tiles = {
      "Large pictures and volumes",
      {Offering({"auto"},
                {"--tile", "N|auto",
                 "Run in pieces of about N along each spatial axis, or of 32x128x128 in the tensor's order",
                 [](Arguments& to, Text text) { to.tiles.tile = text == "auto" ? Shape() : ParseSizes(text, 1); }}),
       {"--overlap", "M",
        "What a piece sees beyond each of its sides (default: enough to equal the whole, where that is possible)",
        [](Arguments& to, Text text) { to.tiles.overlap = ParseSizes(text, 0); }},
       {"--pad-to", "N", "Mirror the input up to a multiple of N, and crop the result back",
        [](Arguments& to, Text text) { to.tiles.pad_to = ParseSizes(text, 1); }}}};
  return {Inputs(false), Pictures(), outputs, tiles, Runtime()};
}

std::vector<FlagGroup> InspectFlags() {
  const FlagGroup report = {"Report",
                            {Switch("--nodes", "List every node and tensor", [](Arguments& to) { to.nodes = true; }),
                             Switch("--plan", "List the steps, with their fused nodes, layouts and kernels",
                                    [](Arguments& to) { to.plan = true; }),
                             {"--html", "FILE", "Write one page with the graph, the plan and the arena's map",
                              [](Arguments& to, Text text) { to.html_path = ReportPath(text); }},
                             JsonFlag()}};
  return {Inputs(true), report, Decoders(), Pictures(), Runtime()};
}

std::vector<FlagGroup> CompareFlags() {
  FlagGroup comparison = {
      "Comparison",
      {{"--expect", "[NAME=]FILE",
        "What an output, or any named tensor, should be: a .npy, .npz or .pb file, or a folder of them",
        [](Arguments& to, Text text) { to.expected.push_back(ParsePath(text)); }, Count::kAny},
       Choice("--against", {"reference", "cpu"},
              "The plain kernels, or the CPU's fast ones (default: reference; cpu for --device cuda)",
              [](Arguments& to, size_t choice) { to.against = static_cast<Peer>(choice); })}};
  AddTolerances(comparison);
  comparison.flags.push_back(JsonFlag());
  return {Inputs(true), comparison, Decoders(), Pictures(), Runtime()};
}

std::vector<FlagGroup> BenchFlags() {
  FlagGroup timing = {
      "Timing",
      {{"--seconds", "X", "How long to keep running (default: 2)",
        [](Arguments& to, Text text) { to.seconds = ParseReal(text, 0); }},
       Runs("How many runs to time instead"),
       {"--concurrency", "N", "Run N sessions at once, for throughput and tail latency; they share the cores",
        [](Arguments& to, Text text) { to.concurrency = Whole(text, 1, 1024); }},
       Choice("--against", {"onnxruntime"}, "Time that too, check that the outputs agree, and print the ratio",
              [](Arguments& to, size_t) { to.against = Peer::kOnnxRuntime; }),
       {"--python", "FILE", "The Python that has onnxruntime (default: python3, then python)",
        [](Arguments& to, Text text) { to.python = ParsePath(text); }}}};
  AddTolerances(timing);
  timing.flags.push_back(JsonFlag());
  const FlagGroup decoders = {
      "Decoders with a cache",
      {Context("Time a prompt of N tokens, and the tokens after it (default: 128)"),
       {"--tokens", "N", "How many single tokens follow each prompt (default: 32)",
        [](Arguments& to, Text text) { to.tokens = Whole(text, 1, kMostTokens); }},
       Switch("--unbound", "Make a new cache in each run, even where one buffer could be past and present",
              [](Arguments& to) { to.unbound = true; })}};
  return {Inputs(true), timing, decoders, Pictures(), Runtime()};
}

std::vector<FlagGroup> ProfileFlags() {
  const FlagGroup timing = {
      "Timing",
      {Runs("How many runs to take the median of (default: 9)"),
       {"--trace", "FILE", "Write a Chrome trace", [](Arguments& to, Text text) { to.trace_path = ReportPath(text); }},
       JsonFlag()}};
  return {Inputs(true), timing, Decoders(), Pictures(), Runtime()};
}

std::vector<FlagGroup> TestFlags() {
  const FlagGroup cases = {"Cases",
                           {{"DIR", "DIR", "A case, or a folder with cases at any depth", AddPaths, Count::kSome},
                            RelativeTolerance("Relative tolerance (default: the case's, else 1e-3)"),
                            AbsoluteTolerance("Absolute tolerance (default: the case's, else 1e-7)"),
                            JsonFlag()}};
  return {cases, Runtime()};
}

std::vector<FlagGroup> OperatorsFlags() { return {{"Flags", {JsonFlag()}}}; }

std::vector<FlagGroup> CompletionFlags() {
  return {{"Arguments",
           {Offering({"bash", "zsh", "fish"}, {"SHELL", "SHELL", "bash, zsh or fish", AddWord, Count::kRequired})}}};
}

std::vector<FlagGroup> ManualFlags() { return {}; }

std::vector<FlagGroup> HelpFlags() {
  return {{"Arguments", {Offering(CommandNames(), {"COMMAND", "COMMAND", "The one to explain", AddWord})}}};
}

void CheckCombinations(const Arguments& arguments) {
  for (const std::string& word : arguments.inputs.words) {
    if (word.ends_with(".onnx") && FormatOf(arguments.model_path))
      throw UsageError("the model comes before its inputs");
  }
  if (arguments.seconds && arguments.runs) throw UsageError("--seconds and --runs exclude each other");
  if (arguments.tiles.overlap && !arguments.tiles.tile) throw UsageError("--overlap needs --tile");
  for (const char* flag : {"--device-id", "--gpu-memory-limit"}) {
    if (arguments.typed_flags.contains(flag) && arguments.model_options.device != Device::kCuda)
      throw UsageError(fmt::format("{} needs --device cuda", flag));
  }
  if (arguments.python && !arguments.against) throw UsageError("--python needs --against onnxruntime");
}

}  // namespace ortlite::cli
