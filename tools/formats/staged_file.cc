#include "tools/formats/staged_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <new>
#include <set>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "tools/formats/file_system.h"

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

StagedFile::StagedFile(std::string path) : path_(std::move(path)), destination_(Destination(path_)) {
  // The system may forbid following a link, such as another user's in /tmp.
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (!fs::status_known(status)) Fail(ErrorKind::kIo, "cannot write {}: {}", Quoted(path_), error.message());
  const bool replaces = fs::exists(status);
  if (replaces && !fs::is_regular_file(status))
    Fail(ErrorKind::kIo, "cannot write {}: it exists and is not a regular file", Quoted(path_));

  // What replaces a private file must not be open to others even for a moment.
  const mode_t mode = replaces ? 0600 : 0666;
  const std::lock_guard lock(TheTemporaries().mutex);
  auto number = std::chrono::steady_clock::now().time_since_epoch().count();
  int descriptor = -1;
  do {
    temporary_path_ = (fs::path(destination_).parent_path() / fmt::format(".ortlite-{:x}.tmp", number++)).string();
    descriptor = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor < 0) FailWithErrno();
  if (replaces) CopyPermissions(destination_, descriptor);
  file_ = fdopen(descriptor, "wb");
  if (file_ == nullptr) {
    close(descriptor);
    Remove(temporary_path_);
    throw std::bad_alloc();
  }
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
  if (std::rename(temporary_path_.c_str(), destination_.c_str()) != 0) FailWithErrno();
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
  if (path.empty()) return;
  std::error_code error;
  fs::create_directories(Destination(path), error);
  if (!error) fs::create_directories(path, error);  // As in new/../out, it may pass through others.
  if (error) Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(path), error.message());
}

void CreateFolderFor(const std::string& file) {
  CreateFolder(fs::path(file).parent_path().string());
  CreateFolder(fs::path(Destination(file)).parent_path().string());
}

}  // namespace ortlite::cli
