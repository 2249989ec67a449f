#include "tools/staged_file.h"

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace ortlite::cli {

StagedFile::StagedFile(std::string path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path_, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status) && !fs::is_symlink(status)) {
    Fail(ErrorKind::kIo, "cannot write {}: it exists and is not a regular file", Quoted(path_));
  }
  auto number = std::chrono::steady_clock::now().time_since_epoch().count();
  do {
    temporary_path_ = (fs::path(path_).parent_path() / fmt::format(".ortlite-{:x}.tmp", number++)).string();
    file_ = std::fopen(temporary_path_.c_str(), "wbx");
  } while (file_ == nullptr && errno == EEXIST);
  if (file_ == nullptr) FailWithErrno();
}

StagedFile::~StagedFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_path_.empty()) std::remove(temporary_path_.c_str());
}

void StagedFile::Write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) FailWithErrno();
}

void StagedFile::Close() {
  if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0) FailWithErrno();
}

void StagedFile::Commit() {
  Close();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) FailWithErrno();
  temporary_path_.clear();
}

void StagedFile::FailWithErrno() const {
  const std::string reason = std::generic_category().message(errno);
  Fail(ErrorKind::kIo, "cannot write {}: {}", Quoted(path_), reason);
}

}  // namespace ortlite::cli
