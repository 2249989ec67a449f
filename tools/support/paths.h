// Questions about a word that may be a path. The answer is no where the system cannot tell.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>

namespace ortlite::cli {

inline bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

inline bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace ortlite::cli
