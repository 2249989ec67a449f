#include "tools/formats/staged_file.h"

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace ortlite::cli {

namespace {

namespace fs = std::filesystem;

struct Temporaries {
  std::recursive_mutex mutex;
  std::set<std::string> paths;
};

// Never destroyed, since an interruption may come while the process exits.
Temporaries& TheTemporaries() {
  static Temporaries& temporaries = *new Temporaries;
  return temporaries;
}

void Remove(const std::string& path) {
  const std::lock_guard lock(TheTemporaries().mutex);
  std::error_code ignored;
  fs::remove_all(path, ignored);
  TheTemporaries().paths.erase(path);
}

}  // namespace

StagedFile::StagedFile(std::string path) : path_(std::move(path)) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status) && !fs::is_symlink(status)) {
    Fail(ErrorKind::kIo, "cannot write {}: it exists and is not a regular file", Quoted(path_));
  }
  const std::lock_guard lock(TheTemporaries().mutex);
  auto number = std::chrono::steady_clock::now().time_since_epoch().count();
  do {
    temporary_path_ = (fs::path(path_).parent_path() / fmt::format(".ortlite-{:x}.tmp", number++)).string();
    file_ = std::fopen(temporary_path_.c_str(), "wbx");
  } while (file_ == nullptr && errno == EEXIST);
  if (file_ == nullptr) FailWithErrno();
  TheTemporaries().paths.insert(temporary_path_);
}

StagedFile::~StagedFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_path_.empty()) Remove(temporary_path_);
}

void StagedFile::Write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) FailWithErrno();
}

void StagedFile::Close() {
  if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0) FailWithErrno();
}

void StagedFile::Commit() {
  Close();
  const std::lock_guard lock(TheTemporaries().mutex);
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) FailWithErrno();
  TheTemporaries().paths.erase(std::exchange(temporary_path_, {}));
}

void StagedFile::CommitAll(std::deque<StagedFile>& files) {
  for (StagedFile& file : files) file.Close();
  const std::lock_guard lock(TheTemporaries().mutex);
  for (StagedFile& file : files) file.Commit();
}

void StagedFile::FailWithErrno() const {
  const std::string reason = std::generic_category().message(errno);
  Fail(ErrorKind::kIo, "cannot write {}: {}", Quoted(path_), reason);
}

TemporaryFolder::TemporaryFolder() : path_((fs::temp_directory_path() / "ortlite-XXXXXX").string()) {
  const std::lock_guard lock(TheTemporaries().mutex);
  if (mkdtemp(path_.data()) == nullptr) {
    const std::string reason = std::generic_category().message(errno);
    Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(path_), reason);
  }
  TheTemporaries().paths.insert(path_);
}

TemporaryFolder::~TemporaryFolder() { Remove(path_); }

void RemoveTemporaryFiles() {
  TheTemporaries().mutex.lock();
  for (const std::string& path : std::exchange(TheTemporaries().paths, {})) Remove(path);
}

void CreateFolder(const std::string& path) {
  std::error_code error;
  if (!path.empty()) fs::create_directories(path, error);
  if (error) Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(path), error.message());
}

void CreateFolderFor(const std::string& file) { CreateFolder(fs::path(file).parent_path().string()); }

}  // namespace ortlite::cli
