#include "tools/formats/file_system.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "core/error.h"

namespace ortlite::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As many as Linux follows.
constexpr const char* kAccessControlList = "system.posix_acl_access";

// Walks `path` from the folder `place`. std::filesystem::weakly_canonical would stop at a dangling link, and at a
// folder that is yet to be made, though ".." leads back out of that.
bool Walk(const fs::path& path, fs::path& place, int& links) {
  for (const fs::path& part : path) {
    if (part.empty() || part == ".") continue;
    place = part == ".." ? place.parent_path() : place / part;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(place, no_link);
    if (no_link) continue;
    place = place.parent_path();
    if (++links > kMostLinks || !Walk(target, place, links)) return false;
  }
  return true;
}

}  // namespace

std::string Destination(const std::string& path) {
  fs::path place;
  int links = 0;
  if (!Walk(fs::absolute(path), place, links))
    Fail(ErrorKind::kIo, "cannot write {}: its symbolic links form a loop", Quoted(path));
  return place.string();
}

std::optional<FileIdentity> IdentityOf(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity(status.st_dev, status.st_ino);
}

void CopyPermissions(const std::string& original, int descriptor) {
  struct stat status {};
  if (stat(original.c_str(), &status) != 0) return;
  const bool same_group = fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                          fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  if (!same_group) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;  // Another group gets no more than everyone had.
  if (const std::optional<std::string> list = ReadAttribute(original, kAccessControlList)) {
    fsetxattr(descriptor, kAccessControlList, list->data(), list->size(), 0);
  } else {
    fremovexattr(descriptor, kAccessControlList);  // The new file may have inherited its folder's.
  }
  fchmod(descriptor, mode);  // It fails on file systems such as FAT, where all files have the same mode anyway.
}

std::optional<std::string> ReadAttribute(const std::string& path, const char* name) {
  const ssize_t size = getxattr(path.c_str(), name, nullptr, 0);
  if (size < 0) return std::nullopt;
  std::string value(size, '\0');
  if (getxattr(path.c_str(), name, value.data(), value.size()) != size) return std::nullopt;
  return value;
}

bool WriteAttribute(const std::string& path, const char* name, const std::string& value) {
  return setxattr(path.c_str(), name, value.data(), value.size(), 0) == 0;
}

}  // namespace ortlite::cli
