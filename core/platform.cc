#include "core/platform.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <system_error>

#include "core/allocator.h"
#include "core/error.h"
#include "core/shape.h"

namespace ortlite {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

[[noreturn]] void FailOnFile(std::string_view action, const std::string& path, int error) {
  Fail(ErrorKind::kIo, "cannot {} {}: {}", action, Quoted(path), std::generic_category().message(error));
}

// The first two numbers in a small system file; 0 for each that is missing or is a word such as "max".
std::array<int64_t, 2> ReadNumbers(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  std::array<char, 64> text{};
  const ssize_t length = read(descriptor, text.data(), text.size() - 1);
  close(descriptor);
  if (length <= 0) return {};
  char* rest = nullptr;
  const int64_t first = std::strtoll(text.data(), &rest, 10);
  return {first, std::strtoll(rest, nullptr, 10)};
}

// With its last slash, or empty if unknown.
std::string FolderOfThisCode() {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&FolderOfThisCode), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) ==
      0) {
    return "";
  }
  std::array<char, PATH_MAX> real{};
  // The main program has no name in the map.
  if (realpath(map->l_name[0] != '\0' ? map->l_name : "/proc/self/exe", real.data()) == nullptr) return "";
  const std::string path = real.data();
  return path.substr(0, path.rfind('/') + 1);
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
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::Read(int64_t offset, int64_t bytes, void* destination) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailOnFile("read", path_, errno);
    if (count == 0) Fail(ErrorKind::kIo, "{} is truncated: it ends at byte {}", Quoted(path_), offset + done);
    done += count;
  }
}

void* AllocateAligned(int64_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max<int64_t>(bytes, 1)) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

void FreeAligned(void* memory, int64_t /*bytes*/) { std::free(memory); }

int64_t AvailableMemoryBytes() {
  static const int64_t bytes = [] {
    int64_t least = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (const int64_t limit = ReadNumbers(path)[0]; limit > 0) least = std::min(least, limit);
    }
    return least;
  }();
  return bytes;
}

int AvailableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  auto [quota, period] = ReadNumbers("/sys/fs/cgroup/cpu.max");
  if (quota <= 0) {
    quota = ReadNumbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")[0];
    period = ReadNumbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us")[0];
  }
  if (quota > 0 && period > 0) cores = std::min(cores, CeilDiv(quota, period));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t PeakResidentBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

bool IsForkedChild() {
  static const pid_t first = getpid();
  return getpid() != first;
}

void* LoadFunction(const std::string& file, const char* symbol) {
  std::string path = file;
  if (const std::string folder = FolderOfThisCode(); !folder.empty()) {
    for (const std::string& place : {folder + "../lib/" + file, folder + file}) {
      if (access(place.c_str(), F_OK) == 0) path = place;
    }
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (function == nullptr) Unsupported("{}", Printable(dlerror()));
  return function;
}

CacheSizes ProcessorCaches() {
  static const CacheSizes sizes = [] {
    CacheSizes found{32 << 10, 512 << 10};  // For systems that do not tell.
#ifdef _SC_LEVEL2_CACHE_SIZE
    if (const int64_t size = sysconf(_SC_LEVEL1_DCACHE_SIZE); size > 0) found.level1 = size;
    if (const int64_t size = sysconf(_SC_LEVEL2_CACHE_SIZE); size > 0) found.level2 = size;
#endif
    return found;
  }();
  return sizes;
}

}  // namespace ortlite
