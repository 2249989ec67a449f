// Files, through POSIX.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/error.h"
#include "core/system/platform.h"

namespace ortlite {
namespace {

[[noreturn]] void FailOnFile(std::string_view action, const std::string& path, int error) {
  Fail(ErrorKind::kIo, "cannot {} {}: {}", action, Quoted(path), std::generic_category().message(error));
}

FileVersion VersionOf(const struct stat& status) {
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) FailOnFile("open", path_, errno);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    Fail(ErrorKind::kIo, "{} is {}", Quoted(path_), S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  size_ = status.st_size;
  version_ = VersionOf(status);
}

InputFile::InputFile(std::string name, std::span<const std::byte> bytes)
    : path_(std::move(name)), bytes_(bytes.data()), size_(std::ssize(bytes)) {}

InputFile::~InputFile() {
  if (!in_memory()) close(descriptor_);
}

FileVersion InputFile::CurrentVersion() const {
  if (in_memory()) return version_;
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) FailOnFile("read", path_, errno);
  return VersionOf(status);
}

std::shared_ptr<void> InputFile::Map() const {
  if (in_memory()) return nullptr;
  void* memory = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (memory == MAP_FAILED) return nullptr;
  return {memory, [bytes = size_](void* mapped) { munmap(mapped, bytes); }};
}

void InputFile::Read(int64_t offset, int64_t bytes, void* destination) const {
  if (in_memory() && bytes > 0) {
    if (bytes > size_ - offset) Fail(ErrorKind::kIo, "{} is truncated: it ends at byte {}", Quoted(path_), size_);
    std::memcpy(destination, bytes_ + offset, bytes);
    return;
  }
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailOnFile("read", path_, errno);
    if (count == 0) Fail(ErrorKind::kIo, "{} is truncated: it ends at byte {}", Quoted(path_), offset + done);
    done += count;
  }
}

}  // namespace ortlite
