#include "tools/outputs/targets.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/formats/file_system.h"
#include "tools/formats/staged_file.h"
#include "tools/graph/outline.h"
#include "tools/inputs/sources.h"
#include "tools/support/paths.h"
#include "tools/support/terminal.h"
#include "tools/support/text.h"

namespace ortlite::cli {
namespace {

constexpr size_t kMaxStemBytes = 230;  // File systems allow 255, which leaves room for suffixes.

std::string SafeStem(std::string stem) {
  const bool printable = Printable(stem) == stem;
  for (char& letter : stem) {
    const bool plain_ascii = letter >= ' ' && letter <= '~';
    if (letter == '/' || letter == '\\' || (!printable && !plain_ascii)) letter = '_';
  }
  if (stem.starts_with('.')) stem[0] = '_';
  return LegalName(Truncated(stem, kMaxStemBytes));
}

void AddOnce(std::vector<std::string>& list, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(list, name) == 0) list.push_back(name);
  }
}

// The length of NAME in NAME=FILE, if the word has one.
std::optional<size_t> TensorNameLength(const std::string& word, const std::vector<std::string>& outputs,
                                       const std::string& model_path) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos) return std::nullopt;
  if (const std::optional<size_t> length = NameLength(word, outputs)) return length;
  const std::vector<std::string> names = TensorNames(ReadOutline(model_path));
  if (const std::optional<size_t> length = NameLength(word, names)) return length;
  // As in runs/lr=3/y.npy or ./lr=3.npy.
  const std::string name = word.substr(0, equals);
  const std::string folder = ToPath(name).parent_path().string();
  const bool in_a_folder = Exists(ToPath(word).parent_path().string()) || (folder != "/" && Exists(folder));
  if (in_a_folder && FormatOf(word)) return std::nullopt;
  Invalid("the model has no tensor {}.{} `ortlite inspect --nodes` lists them", Quoted(name), Suggestion(name, names));
}

// Equal for paths at which writes would land in the same file.
std::string PlaceOf(const std::string& path) { return NameKey(Destination(path)); }

bool HoldsSeveral(FileFormat format) { return format == FileFormat::kNpz || IsTable(format); }

void AddFile(Targets& targets, const std::string& path, FileFormat format, const std::vector<std::string>& tensors) {
  const auto same =
      std::ranges::find_if(targets.files, [&](const FileTarget& file) { return PlaceOf(file.path) == PlaceOf(path); });
  if (same == targets.files.end()) {
    AddOnce(targets.files.emplace_back(FileTarget{path, format}).tensors, tensors);
  } else if (HoldsSeveral(format) && same->format == format) {
    AddOnce(same->tensors, tensors);
  } else {
    Invalid("{} is named for two outputs. Only an .npz file or a table holds several", Quoted(path));
  }
}

}  // namespace

std::optional<FileFormat> FormatOf(const std::string& path) {
  const std::string lower = Lowercase(path);
  if (lower.ends_with(".npy")) return FileFormat::kNpy;
  if (lower.ends_with(".npz")) return FileFormat::kNpz;
  if (lower.ends_with(".png")) return FileFormat::kPng;
  if (lower.ends_with(".jpg") || lower.ends_with(".jpeg")) return FileFormat::kJpeg;
  if (lower.ends_with(".wav")) return FileFormat::kWav;
  if (lower.ends_with(".csv")) return FileFormat::kCsv;
  if (lower.ends_with(".tsv")) return FileFormat::kTsv;
  return std::nullopt;
}

Targets Targets::ForJob(const std::string& name) const {
  Targets own = *this;
  if (folder) own.folder = (ToPath(*folder) / ToPath(name)).string();
  for (FileTarget& file : own.files) {
    for (size_t at = 0; (at = file.path.find(kNamePlaceholder, at)) != std::string::npos; at += name.size()) {
      file.path.replace(at, kNamePlaceholder.size(), name);
    }
  }
  return own;
}

std::vector<FileTarget> Targets::KnownFiles() const {
  std::vector<FileTarget> known = files;
  if (!folder) return known;
  std::vector<std::string> names;
  for (const ValueInfo& output : model_outputs)
    AddOnce(names, {output.kind == ValueKind::kSequence ? output.name + ".0" : output.name});
  const std::vector<std::string> stems = SafeStems(names);
  for (size_t index = 0; index < names.size(); ++index)
    known.push_back({(ToPath(*folder) / ToPath(stems[index] + ".npy")).string(), FileFormat::kNpy, {names[index]}});
  return known;
}

Targets ChooseTargets(const OutputOptions& options, const std::vector<ValueInfo>& outputs,
                      const std::string& model_path) {
  const std::vector<std::string> names = NamesOf(outputs);
  Targets targets = {.folder = options.folder, .model_outputs = outputs};
  size_t next = 0;
  for (const std::string& word : options.words) {
    const std::optional<size_t> length = TensorNameLength(word, names, model_path);
    const std::string path = length ? word.substr(*length + 1) : word;
    const std::optional<FileFormat> format = FormatOf(path);
    std::vector<std::string> tensors = names;
    if (length) {
      tensors = {word.substr(0, *length)};
    } else if (format && !HoldsSeveral(*format)) {
      if (next == names.size())
        Invalid("no output is left for {}: the model has {}. Name one, as NAME=FILE", Quoted(path), names.size());
      tensors = {names[next++]};
    }
    format ? AddFile(targets, path, *format, tensors) : AddOnce(targets.printed, tensors);
    AddOnce(targets.tensors, tensors);
  }
  if (next > 0 && next < names.size() && !options.folder) {
    Note(fmt::format("the model has {} outputs, and files without NAME= take them in order, from {}", names.size(),
                     Quoted(names[0])));
  }
  const bool ranks = options.top || options.labels;
  if (options.words.empty() && !options.folder && !ranks) AddOnce(targets.printed, names);
  if (options.words.empty() || options.folder || ranks) AddOnce(targets.tensors, names);
  return targets;
}

void RefuseSharedFiles(const std::vector<std::string>& paths) {
  std::unordered_set<std::string> seen;
  for (const std::string& path : paths) {
    if (!seen.insert(PlaceOf(path)).second) Invalid("{} is named for two outputs", Quoted(path));
  }
}

void PrepareTargets(const Targets& targets) {
  if (targets.folder) CreateFolder(*targets.folder);
  for (const FileTarget& file : targets.KnownFiles()) {
    CreateFolderFor(file.path);
    const StagedFile trial(file.path);
  }
}

std::vector<std::string> SafeStems(std::vector<std::string> names) {
  std::unordered_set<std::string> taken;
  std::vector<std::string*> renamed;
  for (std::string& name : names) {
    if (SafeStem(name) != name || !taken.insert(NameKey(name)).second) renamed.push_back(&name);
  }
  std::unordered_map<std::string, int> repeats;
  for (std::string* name : renamed) {
    const std::string base = SafeStem(*name);
    *name = base;
    while (!taken.insert(NameKey(*name)).second) *name = fmt::format("{}_{}", base, ++repeats[base] + 1);
  }
  return names;
}

}  // namespace ortlite::cli
