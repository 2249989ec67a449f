// This is the only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "core/error.h"
#include "tools/grammar/grammar.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

// CLI11 would take [1,2,3] apart, and read -inf as a flag. It is shown neither, but a mark and the word's number.
constexpr char kMark = '\0';

bool NeedsDisguise(const std::string& word) {
  return word.empty() || word.starts_with('[') || word == "-inf" || word.starts_with("-.");
}

CLI::Option* Declare(CLI::App& app, const Flag& flag) {
  const std::string names = flag.alias.empty() ? flag.name : flag.alias + "," + flag.name;
  if (flag.value.empty()) return app.add_flag(names);
  CLI::Option* option = app.add_option(names)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  // A flag takes one word, so that it cannot swallow MODEL.
  if (flag.is_positional() && flag.repeats()) option->expected(0, -1)->allow_extra_args();
  return option;
}

[[noreturn]] void RefuseExtra(const Command& command, const std::vector<Flag>& flags, const std::string& word) {
  if (!word.starts_with('-'))
    throw UsageError(fmt::format("`ortlite {}` has no use for {}", command.name, Quoted(word)));
  const std::string name = word.substr(0, word.find('='));
  std::vector<std::string> owners;
  for (const Command& other : Commands()) {
    if (std::ranges::count(other.Flags(), name, &Flag::name) > 0) owners.push_back(other.name);
  }
  std::vector<std::string> known(flags.size());
  std::ranges::transform(flags, known.begin(), &Flag::name);
  throw UsageError(fmt::format("`ortlite {}` has no flag {}.{}", command.name, Printable(name),
                               owners.empty() ? Suggestion(name, known) : " It belongs to " + Join(owners, ", ")));
}

}  // namespace

Arguments ParseArguments(const Command& command, const std::vector<std::string>& words) {
  const std::vector<Flag> flags = command.Flags();
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.allow_windows_style_options(false);  // There /models/a.onnx would be a flag.
  std::map<const CLI::Option*, const Flag*> declared;
  for (const Flag& flag : flags) {
    // Declaring takes time at every start, so flags that cannot have been typed are left out.
    const auto may_be_it = [&](const std::string& word) {
      return word.starts_with(flag.name) || (!flag.alias.empty() && !word.starts_with("--") && word.starts_with('-'));
    };
    if (flag.is_positional() || std::ranges::any_of(words, may_be_it)) declared[Declare(app, flag)] = &flag;
  }
  std::vector<std::string> reversed;
  for (size_t index = words.size(); index-- > 0;)
    reversed.push_back(NeedsDisguise(words[index]) ? kMark + std::to_string(index) : words[index]);
  const auto as_typed = [&](const std::string& word) {
    return word.starts_with(kMark) ? words[std::stoul(word.substr(1))] : word;
  };
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    const auto last = std::ranges::find_if(
        flags, [&](const Flag& flag) { return words.back() == flag.name || words.back() == flag.alias; });
    throw UsageError(last != flags.end() && !last->value.empty()
                         ? fmt::format("{} needs a value: {}", last->name, last->value)
                         : Printable(error.what()));
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") RefuseExtra(command, flags, as_typed(extra));
  }

  Arguments arguments;
  std::map<const Flag*, size_t> counts;
  for (const CLI::Option* option : app.parse_order()) {
    const Flag& flag = *declared.at(option);
    const std::string text = as_typed(option->results().at(counts[&flag]++));
    try {
      if (counts[&flag] > 1 && !flag.repeats() && !flag.value.empty()) throw UsageError("it is given twice");
      if (std::ranges::count(flags, text, &Flag::name) > 0 && text.starts_with("--"))
        throw UsageError("it needs a value: " + flag.value);
      const auto gives_value = [&](const std::string& word) { return word.starts_with(flag.name + "="); };
      if (flag.value.empty() && std::ranges::any_of(words, gives_value)) throw UsageError("it takes no value");
      flag.store(arguments, text);
      arguments.typed_flags[flag.name] = text;
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", flag.name, error.what()));
    }
  }
  for (const Flag& flag : flags) {
    const bool needed = flag.count == Count::kRequired || flag.count == Count::kSome;
    if (needed && counts[&flag] == 0)
      throw UsageError(fmt::format("{} is missing. Usage: {}", flag.name, command.Usage()));
  }
  CheckCombinations(arguments);
  return arguments;
}

}  // namespace ortlite::cli
