// Every call into the operating system.
#pragma once

#include <cstdint>
#include <string>

namespace ortlite {

// A regular file, read by position and never mapped: exporters rewrite files in place.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }

  // Reads exactly `bytes`, or throws.
  void Read(int64_t offset, int64_t bytes, void* destination) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

// Aligned to a cache line, and on huge pages where that pays. Null if there is no memory.
void* AllocateAligned(int64_t bytes);
void FreeAligned(void* memory, int64_t bytes);

// What the machine has, or the container if that is less.
int64_t AvailableMemoryBytes();
int AvailableCores();

int64_t PeakResidentBytes();

// Whether this process is a fork of the one that first asked.
bool IsForkedChild();

// The function `symbol` of the shared library `file`, which stays loaded. It is sought beside the program or library
// that holds this code, in ../lib from there, and then wherever the system looks. Throws if there is none.
void* LoadFunction(const std::string& file, const char* symbol);

struct CacheSizes {
  int64_t level1 = 0;  // Data cache of one core, in bytes.
  int64_t level2 = 0;
};
CacheSizes ProcessorCaches();

}  // namespace ortlite
