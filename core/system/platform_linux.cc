// Memory, processors and libraries on Linux.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/system/allocator.h"
#include "core/system/control_groups.h"
#include "core/system/listed_caches.h"
#include "core/system/platform.h"
#include "core/system/process.h"
#include "core/system/topology.h"
#include "core/tensor/shape.h"

namespace ortlite {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

int64_t fork_depth = 0;  // Changes only while the process has one thread.

[[gnu::constructor]] void CountForks() {
  pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
}

// Empty if it is missing.
std::string ReadSystemFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return "";
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(descriptor, block.data(), block.size())) > 0;) text.append(block.data(), count);
  close(descriptor);
  return text;
}

// The amount on a line such as "VmRSS:  1234 kB", or 0.
int64_t ProcessStatusBytes(std::string_view label) {
  const std::string status = ReadSystemFile("/proc/self/status");
  const size_t at = status.find(label);
  return at == std::string::npos ? 0 : std::strtoll(status.c_str() + at + label.size(), nullptr, 10) * 1024;
}

int64_t PageBytes() { return sysconf(_SC_PAGESIZE); }

int64_t AddressOf(const void* memory) { return static_cast<int64_t>(reinterpret_cast<uintptr_t>(memory)); }

// The tail stays on small pages, so no more is resident than was asked for.
void PreferHugePages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

std::vector<int> AllowedProcessors() {
  std::array<cpu_set_t, 8> mask{};  // One set is too small for a machine with more than 1024 processors.
  const bool known = sched_getaffinity(0, sizeof(mask), mask.data()) == 0;
  const int64_t count = known ? CPU_COUNT_S(sizeof(mask), mask.data()) : sysconf(_SC_NPROCESSORS_ONLN);
  std::vector<int> allowed;
  for (int processor = 0; std::ssize(allowed) < count; ++processor) {
    if (!known || CPU_ISSET_S(processor, sizeof(mask), mask.data())) allowed.push_back(processor);
  }
  return allowed;
}

int WithinQuota(int64_t cores) {
  if (cores <= 1) return 1;
  const auto read = [](const std::string& path) { return ReadSystemFile(path); };
  return static_cast<int>(std::min(cores, ControlGroupCores(read).value_or(cores)));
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

void* AllocateAligned(int64_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max<int64_t>(bytes, 1)) != 0) return nullptr;
  PreferHugePages(memory, bytes);
  return memory;
}

void FreeAligned(void* memory) { std::free(memory); }

void* MapPages(int64_t bytes) {
  const int64_t length = RoundUp(bytes, PageBytes());
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  const int64_t before = RoundUp(AddressOf(mapped), kHugePage) - AddressOf(mapped);
  std::byte* memory = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(memory + length, slack - before);
  PreferHugePages(memory, bytes);
  return memory;
}

void UnmapPages(void* memory, int64_t bytes) { munmap(memory, bytes); }

void PopulatePages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_POPULATE_WRITE
  const int64_t before = AddressOf(memory) % PageBytes();
  madvise(static_cast<std::byte*>(memory) - before, before + bytes, MADV_POPULATE_WRITE);
#endif
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int64_t AvailableMemoryBytes() {
  static const int64_t bytes = [] {
    const int64_t installed = sysconf(_SC_PHYS_PAGES) * PageBytes();
    const auto read = [](const std::string& path) { return ReadSystemFile(path); };
    return std::min(installed, ControlGroupMemoryBytes(read).value_or(installed));
  }();
  return bytes;
}

int AvailableCores() { return WithinQuota(std::ssize(AllowedProcessors())); }

int DefaultThreadCount() {
  const auto read = [](const std::string& path) { return ReadSystemFile(path); };
  const std::vector<int> allowed = AllowedProcessors();
  // Counting reads three files for each core, and few processes ever change their affinity.
  static const auto* first = new std::pair(allowed, CountUsefulCores(read, allowed));
  return WithinQuota(allowed == first->first ? first->second : CountUsefulCores(read, allowed));
}

int64_t ResidentBytes() { return ProcessStatusBytes("VmRSS:"); }

int64_t PeakResidentBytes() {
  // getrusage also counts the process that this one was forked from, before it became this program.
  if (const int64_t bytes = ProcessStatusBytes("VmHWM:"); bytes > 0) return bytes;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

int64_t ForkDepth() { return fork_depth; }

void CallAroundForks(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

int64_t ProcessId() { return getpid(); }

int64_t ThreadId() { return syscall(SYS_gettid); }  // glibc has a function for it only from 2.30 on.

void* OpenLibrary(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Invalid("{}", Printable(dlerror()));
  return library;
}

void* FindSymbol(void* library, const char* symbol) {
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, symbol);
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
    CacheSizes found;
    // Plans depend on the caches, so the stored ones are made for fixed sizes.
    if (const char* fixed = std::getenv("ORTLITE_TEST_FIXED_CACHES"); fixed != nullptr && *fixed != '\0') {
      return CacheSizes{32 << 10, 512 << 10};
    }
#ifdef _SC_LEVEL2_CACHE_SIZE
    found = {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
#endif
    // Some systems tell nothing. Blocks below the least sizes would cost more in overhead than they save in misses.
    const auto read = [](const std::string& path) { return ReadSystemFile(path); };
    if (found.level1 <= 0) found.level1 = std::max<int64_t>(ListedCacheBytes(read, 1).value_or(0), 32 << 10);
    if (found.level2 <= 0) found.level2 = std::max<int64_t>(ListedCacheBytes(read, 2).value_or(512 << 10), 256 << 10);
    return found;
  }();
  return sizes;
}

}  // namespace ortlite
