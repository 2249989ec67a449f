#include "tools/grammar/grammar.h"

#include <algorithm>

#include "core/error.h"
#include "tools/grammar/flags.h"
#include "tools/support/text.h"

namespace ortlite::cli {

const std::vector<Command>& Commands() {
  static const std::vector<Command> commands = {
      {"run",
       "Run a model on arrays, tables, pictures or sounds",
       "Runs the model, and prints a summary of its outputs or writes them to files. A file's content tells its "
       "format. "
       "Every choice and conversion that is made is noted on standard error. Files are written whole or not at all, "
       "and never over one that is read.",
       Run,
       RunFlags,
       {{"A picture in, a picture out", "ortlite run style.onnx photo.jpg --normalize -1..1 --output styled.png"},
        {"Label a picture", "ortlite run resnet50.onnx cat.jpg --resize 224 --normalize imagenet --labels classes.txt"},
        {"A volume that is too large for memory", "ortlite run unet3d.onnx scan.npy --tile 96 --output mask.npy"},
        {"Every file of a folder", "ortlite run style.onnx photos --output 'styled/{name}.png' --resume"},
        {"A table in, a table out", "ortlite run classifier.onnx flowers.csv --output scores.csv"},
        {"Arrays and values", "ortlite run mixer.onnx x=x.npy scale=0.5 'ids=[1,2,3]' --output-dir out"}}},
      {"inspect",
       "Show what a model takes, gives, holds and costs",
       "Prints the inputs, outputs, opsets, operator counts, parameters, FLOPs and arena size, and every node that "
       "cannot "
       "run. It works on models that do not load, too.",
       Inspect,
       InspectFlags,
       {{"At a chosen size, with the kernels", "ortlite inspect model.onnx --dim height=512 --dim width=512 --plan"},
        {"As a page for a browser", "ortlite inspect model.onnx --html model.html"}}},
      {"compare",
       "Find the first node that goes wrong",
       "Holds the results against the reference kernels, the CPU or expected files, and names the first node that "
       "diverges and the first that gives NaN. The exit status is 1 if results differ, or hold a NaN that no file "
       "expects.",
       CompareResults,
       CompareFlags,
       {{"Fast kernels against plain ones, and the first NaN", "ortlite compare model.onnx x.npy"},
        {"Against what another program gave", "ortlite compare model.onnx x.npy --expect y.npy"},
        {"CUDA against the CPU", "ortlite compare model.onnx --device cuda"}}},
      {"bench",
       "Time a model",
       "Loads the model, runs it once, and then times runs from the caller's inputs to the outputs. Of a decoder with "
       "a "
       "cache it times a prompt, and then single tokens.",
       Bench,
       BenchFlags,
       {{"On seeded inputs", "ortlite bench model.onnx --dim height=512 --dim width=512"},
        {"Beside onnxruntime", "ortlite bench model.onnx x.npy --threads 1 --against onnxruntime"},
        {"A language model's prompt and tokens a second", "ortlite bench decoder.onnx --context 1000"}}},
      {"profile",
       "Time each step of a model",
       "Prints each step's median time and how near it comes to the machine's peak, and then totals by kernel.",
       Profile,
       ProfileFlags,
       {{"With a timeline for Perfetto", "ortlite profile model.onnx --trace trace.json"},
        {"One token of a language model", "ortlite profile decoder.onnx --context 1000"}}},
      {"test",
       "Check models against stored results",
       "A case is a folder in ONNX's test-data layout: model.onnx, and test_data_set_0 with input_0.pb and "
       "output_0.pb.",
       Test,
       TestFlags,
       {{"Every case below a folder", "ortlite test cases --rtol 1e-2"}}},
      {"operators", "List the supported operators",
       "Lists each operator's domain, first opset, inputs, outputs and types.", Operators, OperatorsFlags},
      {"completion",
       "Print the completions for a shell",
       "Prints a script with which the shell completes commands, flags and their values.",
       Completion,
       CompletionFlags,
       {{"In ~/.bashrc, or with zsh in ~/.zshrc", "source <(ortlite completion bash)"},
        {"In fish", "ortlite completion fish | source"}}},
      {"manual",
       "Print the man page",
       "Prints the man page's source.",
       Manual,
       ManualFlags,
       {{"Read it", "ortlite manual | man -l -"}}},
      {"help", "Explain a command", "Prints what --help prints.", Help, HelpFlags},
  };
  return commands;
}

std::vector<std::string> CommandNames() {
  std::vector<std::string> names(Commands().size());
  std::ranges::transform(Commands(), names.begin(), &Command::name);
  return names;
}

const Command& FindCommand(const std::string& name) {
  const auto found = std::ranges::find(Commands(), name, &Command::name);
  if (found != Commands().end()) return *found;
  if (name.ends_with(".onnx"))
    throw UsageError(
        fmt::format("a command comes first, as in `ortlite run {0}` or `ortlite inspect {0}`", Printable(name)));
  std::vector<std::string> known = CommandNames();
  known.insert(known.end(), {"--help", "--version"});
  const std::string suggestion = Suggestion(name, known);
  if (name.starts_with('-') && suggestion.empty())
    throw UsageError(fmt::format("a command comes before {}", Quoted(name)));
  throw UsageError(fmt::format("there is no command {}.{}", Quoted(name),
                               suggestion.empty() ? " There are " + Join(CommandNames(), ", ") : suggestion));
}

std::vector<Flag> Command::Flags() const {
  std::vector<Flag> flags;
  for (FlagGroup& group : groups()) std::ranges::move(group.flags, std::back_inserter(flags));
  return flags;
}

std::string Command::Usage() const {
  std::string usage = "ortlite " + name;
  const std::vector<Flag> flags = Flags();
  for (const Flag& flag : flags) {
    if (!flag.is_positional()) continue;
    const std::string text = flag.name + (flag.repeats() ? " ..." : "");
    usage += flag.count == Count::kRequired || flag.count == Count::kSome ? " " + text : " [" + text + "]";
  }
  return std::ranges::all_of(flags, &Flag::is_positional) ? usage : usage + " [FLAG ...]";
}

}  // namespace ortlite::cli
