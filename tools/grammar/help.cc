// --help, --version and the man page.
#include <algorithm>

#include "core/error.h"
#include "tools/grammar/grammar.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kHelpColumn = 28;

constexpr std::string_view kConventions =
    "Results go to standard output; notes, progress and errors to standard error. The exit status is 0 when done, 1 "
    "for "
    "a bad model, bad data, a failed check or a timeout, and 2 for bad usage.";

// For text that starts at column `indent`.
std::string Wrapped(std::string_view text, size_t indent) {
  std::string lines;
  size_t column = indent;
  for (const std::string& word : Split(text, " ")) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= kLineWidth;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines;
}

std::string NamesOf(const Flag& flag) { return flag.alias.empty() ? flag.name : flag.alias + ", " + flag.name; }
std::string ValueOf(const Flag& flag) { return flag.is_positional() || flag.value.empty() ? "" : " " + flag.value; }

std::string Entry(const std::string& term, std::string_view help, size_t column) {
  const bool fits = term.size() + 4 <= column;
  return fmt::format("  {}{}{:{}}{}\n", term, fits ? "" : "\n", "", fits ? column - 2 - term.size() : column,
                     Wrapped(help, column));
}

std::string ExamplesText(const std::vector<Example>& examples) {
  std::string text = examples.empty() ? "" : fmt::format("\n{}\n", Heading("Examples"));
  for (const auto& [purpose, line] : examples) text += fmt::format("  # {}\n  {}\n", purpose, line);
  return text;
}

std::string Roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    escaped += letter == '-'    ? "\\-"
               : letter == '\\' ? "\\e"
               : letter == '\'' ? "\\(aq"
               : letter == '~'  ? "\\(ti"
                                : std::string(1, letter);
  }
  return escaped;
}

std::string RoffFlags(const FlagGroup& group) {
  std::string text;
  for (const Flag& flag : group.flags)
    text += fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", Roff(NamesOf(flag)), Roff(ValueOf(flag)), Roff(flag.help));
  return text;
}

// The names of the commands that have a group with just these flags.
std::vector<std::string> Sharers(const FlagGroup& group) {
  std::vector<std::string> names;
  for (const Command& command : Commands()) {
    const auto same = [&](const FlagGroup& other) { return RoffFlags(other) == RoffFlags(group); };
    if (std::ranges::any_of(command.groups(), same)) names.push_back(command.name);
  }
  return names;
}

}  // namespace

std::string GeneralHelp() {
  std::string text = fmt::format("{}\n\n{} ortlite COMMAND [ARGUMENT ...]\n\n{}\n", kProgramSummary, Heading("Usage:"),
                                 Heading("Commands"));
  std::vector<Example> examples;
  for (const Command& command : Commands()) {
    text += Entry(command.name, command.summary, 14);
    if (examples.size() < 4) examples.push_back({command.summary, command.examples.front().line});
  }
  return fmt::format(
      "{}{}\n`ortlite COMMAND --help` explains one; `ortlite --version` shows what this machine offers.\n{}\n", text,
      ExamplesText(examples), Wrapped(kConventions, 0));
}

std::string CommandHelp(const Command& command) {
  std::string text = fmt::format("{} {}\n\n{}\n{}", Heading("Usage:"), command.Usage(), Wrapped(command.description, 0),
                                 ExamplesText(command.examples));
  for (const FlagGroup& group : command.groups()) {
    text += fmt::format("\n{}\n", Heading(group.title));
    for (const Flag& flag : group.flags) text += Entry(NamesOf(flag) + ValueOf(flag), flag.help, kHelpColumn);
  }
  return text;
}

std::string VersionText() {
  std::vector<std::string> isas;
  for (const Isa isa : AvailableIsas()) isas.push_back(std::string(Name(isa)) + (isas.empty() ? " (in use)" : ""));
  std::vector<std::string> devices;
  for (const Device device : AvailableDevices()) devices.emplace_back(device == Device::kCuda ? "cuda" : "cpu");
  return fmt::format("ortlite {}\ninstruction sets: {}\ndevices: {}\n", Version(),
                     isas.empty() ? "none" : Join(isas, ", "), Join(devices, ", "));
}

int Help(const Arguments& arguments) {
  PrintResult(arguments.words.empty() ? GeneralHelp() : CommandHelp(FindCommand(arguments.words[0])));
  return kExitDone;
}

int Manual(const Arguments& /*arguments*/) {
  std::string synopsis;
  std::string sections;
  std::string shared;
  for (const Command& command : Commands()) {
    synopsis += Roff(command.Usage()) + "\n";
    sections += fmt::format(".SS ortlite {}\n{}\n", command.name, Roff(command.description));
    for (const FlagGroup& group : command.groups()) {
      const std::vector<std::string> sharers = Sharers(group);
      if (sharers.size() == 1) sections += RoffFlags(group);
      if (sharers.size() > 1 && sharers[0] == command.name)
        shared += fmt::format(".SS {} ({})\n{}", group.title, Join(sharers, ", "), RoffFlags(group));
    }
    for (const auto& [purpose, line] : command.examples)
      sections += fmt::format(".PP\n{}:\n.RS 2\n{}\n.RE\n", Roff(purpose), Roff(line));
  }
  PrintResult(
      fmt::format(".TH ORTLITE 1 \"\" \"ortlite {}\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\nortlite \\- {}\n"
                  ".SH SYNOPSIS\n.nf\n{}ortlite \\-\\-help | \\-\\-version\n.fi\n.SH DESCRIPTION\n{}\n.SH "
                  "COMMANDS\n{}.SH SHARED FLAGS\n{}"
                  ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nUnless empty, it turns colour off.\n",
                  Version(), kProgramSummary, synopsis, kConventions, sections, shared));
  return kExitDone;
}

}  // namespace ortlite::cli
