// Completions for bash, zsh and fish.
#include <algorithm>
#include <array>

#include "core/error.h"
#include "tools/grammar/flags.h"
#include "tools/grammar/values.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

std::vector<Flag> WithHelp(const Command& command) {
  std::vector<Flag> flags = command.Flags();
  flags.push_back({"--help", "", "Explain the command"});
  return flags;
}

// The first sentence, without what would need escaping in one of the shells.
std::string Brief(const std::string& help) {
  std::string text = help.substr(0, std::min({help.find(". "), help.find(" ("), help.find(';'), help.find(':')}));
  std::erase_if(text, [](char letter) { return std::string_view("[]\"$`\\").find(letter) != std::string_view::npos; });
  return text;
}

std::string BashReply(const Flag& flag) {
  if (!flag.choices.empty()) return fmt::format("words='{}'", Join(flag.choices, " "));
  return flag.takes_path() ? "paths=1" : ":";
}

std::string BashScript() {
  std::string cases;
  for (const Command& command : Commands()) {
    std::vector<std::string> names;
    std::string positional = ":";
    std::string values;
    for (const Flag& flag : WithHelp(command)) {
      if (flag.is_positional()) {
        positional = BashReply(flag);
        continue;
      }
      names.push_back(flag.name);
      if (!flag.value.empty())
        values += fmt::format("          {}{}) {} ;;\n", flag.name, flag.alias.empty() ? "" : " | " + flag.alias,
                              BashReply(flag));
    }
    cases += fmt::format(
        "      {})\n        case $previous in\n{}          *) if [[ $current == -* ]]; then words='{}'; else {}; fi "
        ";;\n        esac\n        ;;\n",
        command.name, values, Join(names, " "), positional);
  }
  return fmt::format(R"sh(_ortlite() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words= paths=
  # bash makes three words of --flag=value.
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD == 1)); then
    words='{} --help --version'
  else
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
  if [[ $paths ]]; then compopt -o default 2>/dev/null; fi
  return 0
}}
complete -F _ortlite ortlite
)sh",
                     Join(CommandNames(), " "), cases);
}

std::vector<std::string> ZshSpecs(const Flag& flag) {
  std::string action = flag.choices.empty() ? " " : "(" + Join(flag.choices, " ") + ")";
  if (flag.takes_path()) action = flag.value == "DIR" ? "_files -/" : "_files";
  const std::string_view repeat = flag.repeats() ? "*" : "";
  if (flag.is_positional()) return {fmt::format("\"{}:{}:{}\"", repeat, flag.name, action)};
  std::vector<std::string> specs;
  for (const std::string& name : {flag.name, flag.alias}) {
    if (name.empty()) continue;
    const std::string_view joint = flag.value.empty() ? "" : name == flag.name ? "=" : "+";
    specs.push_back(fmt::format("\"{}{}{}[{}]{}\"", repeat, name, joint, Brief(flag.help),
                                flag.value.empty() ? "" : ":value:" + action));
  }
  return specs;
}

std::string ZshScript() {
  std::string commands;
  std::string cases;
  for (const Command& command : Commands()) {
    commands += fmt::format("    \"{}:{}\"\n", command.name, Brief(command.summary));
    cases += fmt::format("    {}) _arguments", command.name);
    for (const Flag& flag : WithHelp(command)) cases += " \\\n      " + Join(ZshSpecs(flag), " ");
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef ortlite
_ortlite() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    if [[ $PREFIX == -* ]]; then compadd -- --help --version; else _describe command subcommands; fi
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _ortlite ]]; then _ortlite "$@"; else compdef _ortlite ortlite; fi
)sh",
                     commands, cases);
}

std::string FishScript() {
  std::string script = "complete -c ortlite -f\ncomplete -c ortlite -n __fish_use_subcommand -l help -l version\n";
  for (const Command& command : Commands()) {
    script += fmt::format("complete -c ortlite -n __fish_use_subcommand -a {} -d \"{}\"\n", command.name,
                          Brief(command.summary));
    for (const Flag& flag : WithHelp(command)) {
      script += fmt::format("complete -c ortlite -n 'contains -- {} (commandline -opc)[2]'", command.name);
      if (!flag.is_positional()) {
        script += fmt::format(" -l {}{}{} -d \"{}\"", flag.name.substr(2),
                              flag.alias.empty() ? "" : " -s " + flag.alias.substr(1),
                              flag.value.empty()  ? ""
                              : flag.takes_path() ? " -r"
                                                  : " -x",
                              Brief(flag.help));
      }
      if (flag.takes_path()) script += " -F";
      script += flag.choices.empty() ? "\n" : fmt::format(" -a '{}'\n", Join(flag.choices, " "));
    }
  }
  return script;
}

}  // namespace

int Completion(const Arguments& arguments) {
  constexpr std::array kScripts = {BashScript, ZshScript, FishScript};
  PrintResult(kScripts[ParseChoice(arguments.words[0], CompletionFlags()[0].flags[0].choices)]());
  return kExitDone;
}

}  // namespace ortlite::cli
