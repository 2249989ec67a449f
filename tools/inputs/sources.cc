#include "tools/inputs/sources.h"

#include <algorithm>
#include <system_error>

#include "core/error.h"
#include "tools/formats/content.h"
#include "tools/formats/media_files.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"
#include "tools/support/tensor_text.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

bool IsArchive(const std::string& path) { return Exists(path) && ContentOf(InputFile(path)) == Content::kZip; }

Source NamedSource(const std::string& text, const std::string& input) {
  if (!IsArchive(text)) return {text};
  const std::vector<std::string> arrays = NpzNames(text);
  if (arrays.size() == 1) return {text, arrays[0]};
  if (std::ranges::count(arrays, input) == 0) {
    Invalid("{} has no array {}, only {}. Save it under the input's name", Quoted(text), Quoted(input),
            QuotedList(arrays));
  }
  return {text, input};
}

// Returns the arrays that go by position. An input that is named on the command line keeps its source.
std::vector<Source> AssignArrays(const std::string& path, const std::vector<ValueInfo>& declared,
                                 std::vector<std::optional<Source>>& sources) {
  const std::vector<std::string> arrays = NpzNames(path);
  std::vector<Source> positional;
  std::vector<std::string> unused;
  for (const std::string& name : arrays) {
    const size_t input = std::ranges::find(declared, name, &ValueInfo::name) - declared.begin();
    if (input < declared.size() && !sources[input]) {
      sources[input] = {path, name};
    } else if (input == declared.size() && (arrays.size() == 1 || name == fmt::format("arr_{}", positional.size()))) {
      positional.push_back({path, name});
    } else {
      unused.push_back(name);
    }
  }
  if (unused.size() == arrays.size()) {
    Invalid("{} holds {}, which no input is left for. {}", Quoted(path), QuotedList(arrays), ListInputs(declared));
  }
  if (!unused.empty()) Note(fmt::format("not fed from the .npz file: {}", QuotedList(unused)));
  return positional;
}

}  // namespace

std::string ListInputs(const std::vector<ValueInfo>& declared) {
  std::string text;
  for (const ValueInfo& input : declared) {
    if (!input.has_default) text += fmt::format("\n  {}: {}", Printable(input.name), DescribeType(input));
  }
  return text.empty() ? "The model needs no inputs." : "The model takes:" + text;
}

std::optional<size_t> NameLength(const std::string& word, const std::vector<std::string>& names) {
  for (size_t equals = word.rfind('='); equals != std::string::npos && equals > 0;
       equals = word.rfind('=', equals - 1)) {
    if (std::ranges::count(names, word.substr(0, equals)) > 0) return equals;
  }
  return std::nullopt;
}

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &ValueInfo::name);
  return names;
}

std::vector<InputWord> ParseInputWords(const std::vector<std::string>& words, const std::vector<ValueInfo>& declared) {
  const std::vector<std::string> names = NamesOf(declared);
  std::vector<InputWord> parsed;
  for (const std::string& word : words) {
    if (const std::optional<size_t> length = NameLength(word, names)) {
      parsed.push_back({std::ranges::find(names, word.substr(0, *length)) - names.begin(), word.substr(*length + 1)});
      continue;
    }
    // JSON may hold "=" of its own.
    if (const size_t equals = word.find('=');
        equals < word.find_first_of("{\"") && !Exists(word) && Glob(word).empty()) {
      const std::string name = word.substr(0, equals);
      Invalid("there is no input {}.{} {}", Quoted(name), Suggestion(name, names), ListInputs(declared));
    }
    parsed.push_back({std::nullopt, word});
  }
  return parsed;
}

std::vector<InputWord> WordsOfOneRun(const std::vector<std::string>& words, const std::vector<ValueInfo>& declared) {
  std::vector<InputWord> expanded;
  for (const InputWord& word : ParseInputWords(words, declared)) {
    const bool is_text = word.input && declared[*word.input].dtype == DType::kString;
    for (const std::string& path : is_text ? std::vector{word.text} : ExpandAsShell(word.text))
      expanded.push_back({word.input, path});
  }
  return expanded;
}

std::vector<ValueInfo> UnnamedInputs(const std::vector<InputWord>& words, const std::vector<ValueInfo>& declared) {
  std::vector<ValueInfo> unnamed;
  for (size_t index = 0; index < declared.size(); ++index) {
    if (!declared[index].has_default && std::ranges::count(words, index, &InputWord::input) == 0)
      unnamed.push_back(declared[index]);
  }
  return unnamed;
}

std::vector<std::optional<Source>> AssignSources(const std::vector<InputWord>& words,
                                                 const std::vector<ValueInfo>& declared) {
  std::vector<std::optional<Source>> sources(declared.size());
  for (const auto& [input, text] : words) {
    if (!input) continue;
    if (sources[*input]) Invalid("input {} is given twice", Quoted(declared[*input].name));
    sources[*input] = NamedSource(text, declared[*input].name);
  }
  std::vector<Source> unnamed;
  for (const auto& [input, text] : words) {
    if (input) continue;
    const std::vector<Source> more =
        IsArchive(text) ? AssignArrays(text, declared, sources) : std::vector<Source>{{text}};
    unnamed.insert(unnamed.end(), more.begin(), more.end());
  }
  auto next = unnamed.begin();
  for (size_t index = 0; index < declared.size() && next != unnamed.end(); ++index) {
    if (!sources[index] && !declared[index].has_default) sources[index] = *next++;
  }
  if (next != unnamed.end()) Invalid("no input is left for the file {}. {}", Quoted(next->text), ListInputs(declared));
  return sources;
}

}  // namespace ortlite::cli
