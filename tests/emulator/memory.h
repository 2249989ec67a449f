// Device memory: pages that are inaccessible except while a stream's work is being done.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace ortlite::emulator {

// What undefined memory holds: NaN at every width, and -1 as an index.
inline constexpr int kPoison = 0xFF;

constexpr int64_t RoundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }
int64_t PageBytes();

// Whole pages between two that cannot be touched.
char* MapGuarded(int64_t bytes);

class DeviceMemory {
 public:
  DeviceMemory();  // There is only one, as it takes over the signals that bad accesses raise.

  void* Allocate(size_t bytes, int device);  // Null if the card has too little left.
  bool Free(void* pointer);

  // Whether all of the bytes lie in one allocation.
  bool Holds(const void* pointer, size_t bytes) { return Find(pointer, bytes) != nullptr; }

  // The card of the allocation that holds the address, or -1.
  int DeviceOf(const void* pointer);

  // Each lasts until Close.
  void Open(const void* pointer, size_t bytes);
  void OpenAll();
  void Close();

 private:
  // It ends as near to its guard page as CUDA's alignment allows.
  struct Allocation {
    char* pages;
    int64_t page_bytes;
    char* begin;
    int64_t bytes;
    int device;
    bool open;

    void SetOpen(bool value);
  };

  Allocation* Find(const void* pointer, size_t bytes);

  std::map<const char*, Allocation> allocations_;  // By `begin`.
};

}  // namespace ortlite::emulator
