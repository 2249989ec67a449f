#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <system_error>

#include "core/error.h"
#include "tools/formats/file_system.h"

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

// The mode and the access control list, and the owner and group as far as this process may.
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

std::error_code Outcome(bool succeeded) { return {succeeded ? 0 : errno, std::generic_category()}; }

}  // namespace

EntryKind KindOf(const std::string& path, std::error_code& error) {
  const fs::file_status status = fs::status(path, error);
  if (fs::status_known(status)) error.clear();
  if (!fs::exists(status)) return EntryKind::kMissing;
  if (fs::is_regular_file(status)) return EntryKind::kRegular;
  return fs::is_directory(status) ? EntryKind::kFolder : EntryKind::kOther;
}

int64_t FileBytes(const std::string& path) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(bytes);
}

int64_t ModificationTime(const std::string& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  return error ? 0 : time.time_since_epoch().count();
}

std::string PathForLibraries(const std::string& path) { return path; }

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

std::string NameKey(const std::string& name) { return name; }

std::string LegalName(std::string name) { return name; }

std::vector<FolderEntry> ListFolder(const std::string& folder, std::error_code& error) {
  std::vector<FolderEntry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    entries.push_back({name, name.starts_with('.')});
  }
  return entries;
}

std::vector<std::string> Glob(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_TILDE, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::FILE* CreateNewFile(const std::string& path, const std::optional<std::string>& original, std::error_code& error) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, original ? 0600 : 0666);
  error = Outcome(descriptor >= 0);
  if (error) return nullptr;
  if (original) CopyPermissions(*original, descriptor);
  if (std::FILE* file = fdopen(descriptor, "wb")) return file;
  close(descriptor);
  RemoveAll(path);
  throw std::bad_alloc();
}

std::error_code CheckReplaceable(const std::string& /*path*/) { return {}; }

std::error_code RenameFile(const std::string& from, const std::string& to) {
  return Outcome(std::rename(from.c_str(), to.c_str()) == 0);
}

std::error_code MakeFolders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error;
}

std::string MakeTemporaryFolder(std::error_code& error) {
  std::string path = (fs::temp_directory_path() / "ortlite-XXXXXX").string();
  error = Outcome(mkdtemp(path.data()) != nullptr);
  return path;
}

std::error_code RemoveAll(const std::string& path) {
  std::error_code error;
  fs::remove_all(path, error);
  return error;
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
