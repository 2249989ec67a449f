#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace ortlite::cli {

// A file that appears whole or not at all: it is written under a temporary name, and renamed by Commit.
// A link at its path is replaced, not followed.
class StagedFile {
 public:
  explicit StagedFile(std::string path);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void Write(std::string_view bytes);

  // Ends the writing. A full disk may show only here.
  void Close();
  void Commit();

 private:
  [[noreturn]] void FailWithErrno() const;

  std::string path_;
  std::string temporary_path_;  // Empty once committed.
  std::FILE* file_ = nullptr;
};

}  // namespace ortlite::cli
