#pragma once

#include <cstdio>
#include <deque>
#include <string>
#include <string_view>
#include <system_error>

namespace ortlite::cli {

// A file that appears whole or not at all: it is written under a temporary name, and renamed by Commit.
// It is written through symbolic links, and takes the permissions of a file that it replaces.
class StagedFile {
 public:
  explicit StagedFile(std::string path);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const std::string& path() const { return path_; }

  void Write(std::string_view bytes);

  // Ends the writing. A full disk may show only here.
  void Close();
  void Commit();

  // An interruption comes before all of these are renamed, or after.
  static void CommitAll(std::deque<StagedFile>& files);

 private:
  void Require(std::error_code error) const;

  std::string path_;
  std::string destination_;     // Where `path_` leads.
  std::string temporary_path_;  // Empty once committed.
  std::FILE* file_ = nullptr;
};

// A new private folder, which goes away with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// For a process that is about to end without unwinding. Any thread that stages a file afterwards waits for ever.
void RemoveTemporaryFiles();

// Makes the folder and those above it, where they are missing; also at the far end of a dangling link.
void CreateFolder(const std::string& path);
void CreateFolderFor(const std::string& file);

}  // namespace ortlite::cli
