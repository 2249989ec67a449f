#include "tools/inputs/jobs.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/formats/file_system.h"
#include "tools/formats/literal.h"
#include "tools/inputs/table_input.h"
#include "tools/support/paths.h"
#include "tools/support/terminal.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

using Files = std::vector<std::string>;

Files FilesIn(const std::string& folder) {
  Files files;
  std::error_code error;
  for (const auto& [name, is_hidden] : ListFolder(folder, error)) {
    if (is_hidden) continue;
    const std::string path = (ToPath(folder) / ToPath(name)).string();
    if (IsFolder(path)) {
      Note(fmt::format("the folders inside {} are left out; a pattern such as '*/*.jpg' takes their files",
                       Quoted(folder)));
    } else {
      files.push_back(path);
    }
  }
  if (error) Fail(ErrorKind::kIo, "cannot list {}: {}", Quoted(folder), error.message());
  if (files.empty()) Invalid("the folder {} holds no files", Quoted(folder));
  return files;
}

// Empty if the word is neither a folder nor a pattern.
Files Expand(const std::string& text, bool may_be_text) {
  if (IsFolder(text)) return FilesIn(text);
  if (Exists(text) || LooksLikeLiteral(text) || text.find_first_of("*?[") == std::string::npos) return {};
  Files files = Glob(text);
  std::erase_if(files, IsFolder);
  if (files.empty() && !may_be_text) Invalid("no file matches {}", Quoted(text));
  return files;
}

// Files that differ only in their extensions keep them.
std::map<std::string, std::string> ByName(const Files& files) {
  std::map<fs::path, std::string> full;
  for (const std::string& file : files) full.emplace(ToPath(AbsolutePath(file)).lexically_normal(), file);
  const fs::path first = full.begin()->first.parent_path();
  const fs::path last = full.rbegin()->first.parent_path();
  fs::path common;
  for (auto a = first.begin(), b = last.begin(); a != first.end() && b != last.end() && *a == *b; ++a, ++b)
    common /= *a;

  std::map<std::string, std::string> relative;
  std::multiset<std::string> claims;
  const auto stem_of = [](const std::string& path) { return ToPath(path).replace_extension().string(); };
  for (const auto& [path, file] : full) {
    const std::string name = path.lexically_relative(common).string();
    // Files on two drives have no folder in common.
    if (name.empty())
      Invalid("{} lies on another drive than the other inputs. Run each drive's files apart", Quoted(file));
    relative.emplace(name, file);
    claims.insert(NameKey(name));
    if (stem_of(name) != name) claims.insert(NameKey(stem_of(name)));
  }
  std::map<std::string, std::string> named;
  for (const auto& [name, file] : relative) {
    const std::string stem = stem_of(name);
    const std::string own = ToPath(stem).filename().string();
    const bool usable = claims.count(NameKey(stem)) == 1 && !own.ends_with('.') && LegalName(own) == own;
    named.emplace(usable ? stem : name, file);
  }
  return named;
}

// A shell turns a pattern into many words before the command sees it.
Files TakeSurplusFiles(std::vector<InputWord>& words, const std::vector<ValueInfo>& declared) {
  const auto unnamed = [](const InputWord& word) { return !word.input; };
  const std::vector<ValueInfo> open = UnnamedInputs(words, declared);
  if (open.empty() || std::ranges::count_if(words, unnamed) < 2) return {};
  // A table that has columns for several inputs feeds them all.
  if (open.size() > 1 && CountNamedColumns(std::ranges::find_if(words, unnamed)->text, open, {}) < 2) return {};
  Files files;
  for (const InputWord& word : words) {
    if (!unnamed(word)) continue;
    if (!Exists(word.text) && LooksLikeLiteral(word.text)) return {};
    const Files more = Expand(word.text, /*may_be_text=*/false);
    if (more.empty() && !Exists(word.text)) {
      Fail(ErrorKind::kIo, "there is no file {}. If it is to be written, put --output before it", Quoted(word.text));
    }
    files.insert(files.end(), more.begin(), more.end());
    if (more.empty()) files.push_back(word.text);
  }
  std::erase_if(words, unnamed);
  words.emplace_back();
  return files;
}

}  // namespace

std::vector<Job> FindJobs(const std::vector<InputWord>& given, const std::vector<ValueInfo>& declared, bool always) {
  std::vector<InputWord> words = given;
  const Files surplus = TakeSurplusFiles(words, declared);
  const bool takes_text = std::ranges::count(declared, DType::kString, &ValueInfo::dtype) > 0;
  std::map<size_t, std::map<std::string, std::string>> lists;  // By word.
  for (size_t index = 0; index < words.size(); ++index) {
    const Files files = !surplus.empty() && index + 1 == words.size() ? surplus : Expand(words[index].text, takes_text);
    if (!files.empty()) lists[index] = ByName(files);
  }
  if (lists.empty() && always) {
    const auto file = std::ranges::find_if_not(words, LooksLikeLiteral, &InputWord::text);
    if (file == words.end()) Invalid("{{name}} stands for the name of an input file, but there is none");
    lists[file - words.begin()] = ByName({file->text});
  }

  std::map<std::string, std::string> all;
  for (const auto& [index, files] : lists) all.insert(files.begin(), files.end());
  std::vector<Job> jobs;
  for (const auto& [name, file] : all) {
    Job& job = jobs.emplace_back(Job{file, name, words});
    for (const auto& [index, files] : lists) {
      if (const auto found = files.find(name); found != files.end()) {
        job.words[index].text = found->second;
      } else {
        job.problem = fmt::format("{} has no file of that name",
                                  words[index].text.empty() ? "the list" : Quoted(words[index].text));
      }
    }
  }
  return jobs;
}

}  // namespace ortlite::cli
