// Every call into the operating system.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace ortlite {

// Differs once a file has been written to or replaced.
using FileVersion = std::array<int64_t, 4>;

// A regular file, or bytes that stand for one. Any number of threads may read it.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(std::string name, std::span<const std::byte> bytes);  // These must outlive it.
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  bool in_memory() const { return descriptor_ < 0; }

  // As it was when it was opened, and as it is now.
  const FileVersion& opened_version() const { return version_; }
  FileVersion CurrentVersion() const;

  // Reads exactly `bytes`, or throws.
  void Read(int64_t offset, int64_t bytes, void* destination) const;

  // All of the file, read-only and shared with other processes; null if it cannot be mapped. Only for callers who ask:
  // exporters rewrite files in place, which changes the mapping or makes reading it fatal.
  std::shared_ptr<void> Map() const;

 private:
  std::string path_;
  int descriptor_ = -1;
  const std::byte* bytes_ = nullptr;
  int64_t size_ = 0;
  FileVersion version_{};
};

// Both are aligned to a cache line, on huge pages where that pays, and null if there is no memory. The first is from
// the heap, and the second straight from the system.
void* AllocateAligned(int64_t bytes);
void FreeAligned(void* memory);
void* MapPages(int64_t bytes);
void UnmapPages(void* memory, int64_t bytes);

// For memory that is about to be written: one call is cheaper than a fault for each page.
void PopulatePages(void* memory, int64_t bytes);

// Gives the heap's free pages back to the system.
void TrimHeap();

// What the machine has, or the container if that is less.
int64_t AvailableMemoryBytes();
int AvailableCores();

// The threads that a session takes unless it is told: no more than AvailableCores, and one for each core that pays.
int DefaultThreadCount();

int64_t ResidentBytes();
int64_t PeakResidentBytes();

// How many forks lie between this process and the one that loaded the library.
int64_t ForkDepth();

// `after` is called in both processes.
void CallAroundForks(void (*before)(), void (*after)());

// The function `symbol` of the shared library `file`, which stays loaded. It is sought beside the program or library
// that holds this code, in ../lib from there, and then wherever the system looks. Throws if there is none.
void* LoadFunction(const std::string& file, const char* symbol);

struct CacheSizes {
  int64_t level1 = 0;  // Data cache of one core, in bytes.
  int64_t level2 = 0;
};
CacheSizes ProcessorCaches();

}  // namespace ortlite
