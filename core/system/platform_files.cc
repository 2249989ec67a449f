// Files, through POSIX.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"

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

int64_t ReadSome(int descriptor, const std::string& path, int64_t offset, int64_t bytes, void* destination) {
  while (true) {
    const ssize_t count = pread(descriptor, destination, bytes, offset);
    if (count >= 0) return count;
    if (errno != EINTR) FailOnFile("read", path, errno);
  }
}

std::filesystem::path ToPath(const std::string& text) { return text; }

FileKind KindOfFile(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return FileKind::kMissing;
  return S_ISREG(status.st_mode) ? FileKind::kRegular : FileKind::kOther;
}

std::string AbsolutePath(const std::string& path) { return std::filesystem::absolute(path); }

std::string RealPath(const std::string& path) {
  std::error_code error;
  std::string real = std::filesystem::canonical(path, error);
  if (error) Fail(ErrorKind::kIo, "{}", error.message());
  return real;
}

bool HasOnlyFileNames(const std::string& path) { return path.find('\0') == std::string::npos; }

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) FailOnFile("create", path_, errno);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!finished_) unlink(path_.c_str());
}

void OutputFile::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) FailOnFile("write", path_, errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void OutputFile::Close() {
  if (close(std::exchange(descriptor_, -1)) != 0) FailOnFile("write", path_, errno);
}

void OutputFile::FinishAs(const std::string& target) {
  struct stat replaced {};
  if (stat(target.c_str(), &replaced) == 0 && fchmod(descriptor_, replaced.st_mode & 07777) != 0) {
    FailOnFile("replace", target, errno);
  }
  Close();
  if (std::rename(path_.c_str(), target.c_str()) != 0) FailOnFile("replace", target, errno);
  finished_ = true;
}

void CheckIsWholeLibrary(const InputFile& file) {
  Elf64_Ehdr header{};
  if (file.size() >= int64_t{sizeof(header)}) file.Read(0, sizeof(header), &header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) Invalid("it is not a shared library");
  // The table of sections comes last.
  const auto size = static_cast<uint64_t>(file.size());
  if (header.e_ident[EI_CLASS] == ELFCLASS64 &&
      (header.e_shoff > size || uint64_t{header.e_shnum} * header.e_shentsize > size - header.e_shoff)) {
    Invalid("it is truncated: it ends at byte {}", size);
  }
}

}  // namespace ortlite
