// Questions about a word that may be a path. The answer is no where the system cannot tell.
#pragma once

#include <string>
#include <system_error>

#include "tools/formats/file_system.h"

namespace ortlite::cli {

inline bool Exists(const std::string& path) {
  std::error_code ignored;
  return KindOf(path, ignored) != EntryKind::kMissing;
}

inline bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return KindOf(path, ignored) == EntryKind::kFolder;
}

}  // namespace ortlite::cli
