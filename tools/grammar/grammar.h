// The command line's one description. The parser, the help, the man page and the shells' completions follow it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/commands/commands.h"

namespace ortlite::cli {

inline constexpr std::string_view kProgramSummary = "A fast, exact inference runtime for ONNX models";

enum class Count : uint8_t { kOptional, kRequired, kAny, kSome };

struct Flag {
  // Throws UsageError.
  using Store = std::function<void(Arguments& arguments, const std::string& text)>;

  bool is_positional() const { return !name.starts_with('-'); }
  bool repeats() const { return count == Count::kAny || count == Count::kSome; }
  bool takes_path() const { return value.ends_with("FILE") || value == "DIR"; }

  std::string name;   // "--output", or "MODEL".
  std::string value;  // What help calls its value; empty for a switch.
  std::string help;
  Store store;
  Count count = Count::kOptional;
  std::string alias;                 // "-i"
  std::vector<std::string> choices;  // What a shell may offer.
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

struct Example {
  std::string purpose;
  std::string line;
};

struct Command {
  std::vector<Flag> Flags() const;

  // "ortlite run MODEL [INPUT ...] [FLAG ...]"
  std::string Usage() const;

  std::string name;
  std::string summary;
  std::string description;
  int (*run)(const Arguments&) = nullptr;
  std::vector<FlagGroup> (*groups)() = nullptr;  // Built only for the command in use, since every start pays for it.
  std::vector<Example> examples;
};

const std::vector<Command>& Commands();
std::vector<std::string> CommandNames();

// Throws UsageError, with a suggestion, if there is none.
const Command& FindCommand(const std::string& name);

// `words` follow the command's name. Throws UsageError.
Arguments ParseArguments(const Command& command, const std::vector<std::string>& words);

// Refuses flags that contradict each other.
void CheckCombinations(const Arguments& arguments);

// The commands that describe the program itself.
int Help(const Arguments& arguments);
int Manual(const Arguments& arguments);
int Completion(const Arguments& arguments);

std::string GeneralHelp();
std::string CommandHelp(const Command& command);
std::string VersionText();

}  // namespace ortlite::cli
