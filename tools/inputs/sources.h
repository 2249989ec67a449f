// Which word of the command line feeds which input.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ortlite/value.h"

namespace ortlite::cli {

struct InputWord {
  std::optional<size_t> input;  // Where NAME= names one.
  std::string text;
};

struct Source {
  std::string text;                  // A path or a literal.
  std::optional<std::string> array;  // Within an .npz file.
  bool is_shared = false;            // A table that several inputs take their columns from.
};

// The length of the longest of `names` that `word` starts with, followed by "=". Names and paths may both hold "=".
std::optional<size_t> NameLength(const std::string& word, const std::vector<std::string>& names);

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& values);

std::vector<InputWord> ParseInputWords(const std::vector<std::string>& words, const std::vector<ValueInfo>& declared);

// The same, for commands in which a pattern does not stand for many runs, but for its files, as on a shell's line.
std::vector<InputWord> WordsOfOneRun(const std::vector<std::string>& words, const std::vector<ValueInfo>& declared);

// Those without a default that no word names.
std::vector<ValueInfo> UnnamedInputs(const std::vector<InputWord>& words, const std::vector<ValueInfo>& declared);

// For each declared input, its source if it has one. The arrays of an .npz go by their names, and other unnamed words,
// in order, to the inputs that are left.
std::vector<std::optional<Source>> AssignSources(const std::vector<InputWord>& words,
                                                 const std::vector<ValueInfo>& declared);

// "The model takes:" and a line for each input, for messages.
std::string ListInputs(const std::vector<ValueInfo>& declared);

}  // namespace ortlite::cli
