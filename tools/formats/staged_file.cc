#include "tools/formats/staged_file.h"

#include <cerrno>
#include <chrono>
#include <mutex>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/system/files.h"
#include "tools/formats/file_system.h"

namespace ortlite::cli {

namespace {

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
  RemoveAll(path);
  TheTemporaries().paths.erase(path);
}

std::error_code LastError() { return {errno, std::generic_category()}; }

}  // namespace

StagedFile::StagedFile(std::string path) : path_(std::move(path)), destination_(Destination(path_)) {
  // The system may forbid following a link, such as another user's in /tmp.
  std::error_code error;
  const EntryKind kind = KindOf(path_, error);
  Require(error);
  const bool replaces = kind != EntryKind::kMissing;
  if (replaces && kind != EntryKind::kRegular)
    Fail(ErrorKind::kIo, "cannot write {}: it exists and is not a regular file", Quoted(path_));
  if (replaces) Require(CheckReplaceable(destination_));

  const std::lock_guard lock(TheTemporaries().mutex);
  auto number = std::chrono::steady_clock::now().time_since_epoch().count();
  do {
    temporary_path_ = (ToPath(destination_).parent_path() / fmt::format(".ortlite-{:x}.tmp", number++)).string();
    file_ = CreateNewFile(temporary_path_, replaces ? std::optional(destination_) : std::nullopt, error);
  } while (error == std::errc::file_exists);
  Require(error);
  TheTemporaries().paths.insert(temporary_path_);
}

StagedFile::~StagedFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_path_.empty()) Remove(temporary_path_);
}

void StagedFile::Write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) Require(LastError());
}

void StagedFile::Close() {
  if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0) Require(LastError());
}

void StagedFile::Commit() {
  Close();
  const std::lock_guard lock(TheTemporaries().mutex);
  Require(RenameFile(temporary_path_, destination_));
  TheTemporaries().paths.erase(std::exchange(temporary_path_, {}));
}

void StagedFile::CommitAll(std::deque<StagedFile>& files) {
  for (StagedFile& file : files) file.Close();
  for (const StagedFile& file : files) file.Require(CheckReplaceable(file.destination_));
  const std::lock_guard lock(TheTemporaries().mutex);
  for (StagedFile& file : files) file.Commit();
}

void StagedFile::Require(std::error_code error) const {
  if (error) Fail(ErrorKind::kIo, "cannot write {}: {}", Quoted(path_), error.message());
}

TemporaryFolder::TemporaryFolder() {
  const std::lock_guard lock(TheTemporaries().mutex);
  std::error_code error;
  path_ = MakeTemporaryFolder(error);
  if (error) Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(path_), error.message());
  TheTemporaries().paths.insert(path_);
}

TemporaryFolder::~TemporaryFolder() { Remove(path_); }

void RemoveTemporaryFiles() {
  TheTemporaries().mutex.lock();
  for (const std::string& path : std::exchange(TheTemporaries().paths, {})) Remove(path);
}

void CreateFolder(const std::string& path) {
  if (path.empty()) return;
  std::error_code error = MakeFolders(Destination(path));
  if (!error) error = MakeFolders(path);  // As in new/../out, it may pass through others.
  if (error) Fail(ErrorKind::kIo, "cannot create the folder {}: {}", Quoted(path), error.message());
}

void CreateFolderFor(const std::string& file) {
  CreateFolder(ToPath(file).parent_path().string());
  CreateFolder(ToPath(Destination(file)).parent_path().string());
}

}  // namespace ortlite::cli
