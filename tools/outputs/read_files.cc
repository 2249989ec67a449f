#include "tools/outputs/read_files.h"

#include <filesystem>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/graph/outline.h"
#include "tools/support/paths.h"
#include "tools/support/process.h"

namespace ortlite::cli {

namespace fs = std::filesystem;

std::vector<std::string> ModelFiles(const std::string& model_path, const ModelProperties& properties) {
  std::vector<std::string> files = {model_path};
  for (const std::string& location : properties.external_files) {
    // As the importer does it: beside a link to the model, or else beside the link's target.
    const fs::path relative = ToPath(location).lexically_normal();
    const std::string beside = (ToPath(model_path).parent_path() / relative).string();
    files.push_back(Exists(beside) ? beside : (ToPath(Destination(model_path)).parent_path() / relative).string());
  }
  return files;
}

ReadFiles::ReadFiles(const Arguments& arguments, const ModelProperties& properties) {
  for (const std::string& path : ModelFiles(arguments.model_path, properties))
    Add(path == arguments.model_path ? "the model" : "the model's external data", path);
  for (const std::string& path : arguments.plugins) Add("the plug-in", path);
  if (arguments.outputs.labels) Add("the labels", *arguments.outputs.labels);
}

void ReadFiles::AddInputs(const std::vector<InputWord>& words) {
  for (const InputWord& word : words) Add("the input", word.text);
}

bool ReadFiles::Contains(const std::string& path) const {
  const std::optional<FileIdentity> identity = IdentityOf(path);
  return identity && descriptions_.contains(*identity);
}

void ReadFiles::RefuseOverwriting(const std::string& path) const {
  const std::optional<FileIdentity> identity = IdentityOf(Destination(path));
  if (const auto found = identity ? descriptions_.find(*identity) : descriptions_.end(); found != descriptions_.end())
    Invalid("writing {} would overwrite {}. Write to another file", Quoted(path), found->second);
}

void ReadFiles::Add(std::string_view role, const std::string& path) {
  if (const std::optional<FileIdentity> identity = IdentityOf(path))
    descriptions_.emplace(*identity, fmt::format("{} {}", role, Quoted(path)));
}

void RefuseOverwritingWithReport(const Arguments& arguments, const std::string& path) {
  if (!Exists(Destination(path))) return;
  Outline outline;
  try {
    outline = ReadOutline(arguments.model_path);
  } catch (const Error&) {
    // The command is about to fail on this model, with the importer's better message.
  }
  ReadFiles files(arguments, outline.properties);
  // An input may be one that the model lacks, or that `inspect` never comes to read.
  for (const std::string& word : arguments.inputs.words) {
    const size_t name = NameLength(word, NamesOf(outline.inputs)).value_or(word.find('='));
    for (const std::string& text : {word, word.substr(name + 1)}) {
      for (const std::string& input : ExpandAsShell(text)) files.AddInputs({{.text = input}});
    }
  }
  files.RefuseOverwriting(path);
}

}  // namespace ortlite::cli
