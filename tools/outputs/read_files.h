// The files that a command reads, and therefore must not write.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/arguments.h"
#include "tools/formats/file_system.h"
#include "tools/inputs/sources.h"

namespace ortlite::cli {

// The model's own file, and those that hold its external data.
std::vector<std::string> ModelFiles(const std::string& model_path, const ModelProperties& properties);

class ReadFiles {
 public:
  // The model with its external data, the plug-ins and the labels.
  ReadFiles(const Arguments& arguments, const ModelProperties& properties);

  // Words that name no file are passed over.
  void AddInputs(const std::vector<InputWord>& words);

  bool Contains(const std::string& path) const;

  // Throws if a write to `path` would reach one of the files, by any name or link.
  void RefuseOverwriting(const std::string& path) const;

 private:
  void Add(std::string_view role, const std::string& path);

  std::map<FileIdentity, std::string> descriptions_;
};

// The same check for the one report that a command writes. The model need not load.
void RefuseOverwritingWithReport(const Arguments& arguments, const std::string& path);

}  // namespace ortlite::cli
