#include <algorithm>
#include <cstdio>
#include <exception>

#include "bindings/onnxruntime/custom_operators.h"
#include "core/error.h"
#include "tools/grammar/grammar.h"
#include "tools/support/process.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

#ifdef ORTLITE_HAS_EXTRAS
#include "ops/extras/extras.h"
#endif
#ifdef _WIN32
#include "core/system/windows_text.h"
#endif

namespace ortlite::cli {
namespace {

bool AsksForHelp(const std::string& word) { return word == "--help" || word == "-h"; }

int Execute(const Command& command, const std::vector<std::string>& words) {
  const auto end_of_flags = std::ranges::find(words, "--");
  if (std::any_of(words.begin(), end_of_flags, AsksForHelp)) return Help({.words = {command.name}});
  Arguments arguments = ParseArguments(command, words);
  WatchForInterruptions(arguments.timeout);
#ifdef ORTLITE_HAS_EXTRAS
  RegisterExtras();
#endif
  ModelOptions& options = arguments.model_options;
  options.on_warning = Warn;
  if (arguments.verbose) options.on_note = Note;
  for (const std::string& plugin : arguments.plugins)
    std::ranges::move(onnxruntime::LoadOperatorLibrary(plugin), std::back_inserter(options.operators));
  return command.run(arguments);
}

int Dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    WriteText(GeneralHelp(), stderr);
    return kExitBadUsage;
  }
  if (AsksForHelp(words[0])) return Help({});
  if (words[0] == "--version") {
    PrintResult(VersionText());
    return kExitDone;
  }
  std::string topic;
  try {
    const Command& command = FindCommand(words[0]);
    topic = command.name + " ";
    return Execute(command, {words.begin() + 1, words.end()});
  } catch (const UsageError& error) {
    PrintError(fmt::format("{}\nSee `ortlite {}--help`.", error.what(), topic));
    return kExitBadUsage;
  }
}

int Main(const std::vector<std::string>& words) {
  PrepareStreams();
  try {
    const int status = Dispatch(words);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  } catch (const std::exception& error) {
    ExitIfInterrupted();
    if (std::ferror(stdout) == 0) PrintError(MessageOf(error));
  }
  if (std::ferror(stdout) != 0) PrintError("cannot write to standard output");
  return kExitBadData;
}

}  // namespace
}  // namespace ortlite::cli

#ifdef _WIN32
// `main` would get its words in the code page, which lacks most scripts.
int wmain(int argc, wchar_t** argv) {
  std::vector<std::string> words;
  for (int index = 1; index < argc; ++index) words.push_back(ortlite::Utf8(argv[index]));
  return ortlite::cli::Main(words);
}
#else
int main(int argc, char** argv) { return ortlite::cli::Main({argv + 1, argv + argc}); }
#endif
