// Takes a kernel's output in order, and may write it past the caches. It then gathers whole cache lines, since a partly
// written one is slow.
#pragma once

#include <cstring>

#include "backends/cpu/simd/routines.h"

namespace ortlite::cpu {

class Sink {
 public:
  // An output this large is better kept out of the caches.
  static constexpr int64_t kStreamingBytes = int64_t{16} << 20;
  static constexpr int64_t kLine = 64;

  // Without `staging` it writes straight to the output. With it, it streams: `staging` must be aligned, and two cache
  // lines longer than any reservation, and each reservation must follow the one before.
  Sink(const Routines& simd, std::byte* output, std::byte* staging) : simd_(simd), output_(output), staging_(staging) {}

  // Where to put the bytes that belong at `offset`. Commit then says how many they were.
  std::byte* Reserve(int64_t offset) {
    if (staging_ == nullptr) return output_ + offset;
    if (line_ == nullptr) {
      skipped_ = held_ = static_cast<int64_t>(reinterpret_cast<uintptr_t>(output_ + offset) % kLine);
      line_ = output_ + offset;
    }
    return staging_ + held_;
  }

  void Commit(int64_t bytes) {
    if (staging_ == nullptr) return;
    held_ += bytes;
    const int64_t whole = held_ / kLine * kLine;
    if (whole == 0) return;
    int64_t done = 0;
    if (skipped_ > 0) {
      std::memcpy(line_, staging_ + skipped_, kLine - skipped_);
      line_ += kLine - skipped_;
      skipped_ = 0;
      done = kLine;
    }
    simd_.stream_lines(staging_ + done, line_, whole - done);
    line_ += whole - done;
    std::memcpy(staging_, staging_ + whole, kLine);
    held_ -= whole;
  }

  // Only while streaming, for a line's worth of bytes or more. The whole lines among them skip the staging.
  void Copy(int64_t offset, const std::byte* from, int64_t bytes) {
    std::byte* to = Reserve(offset);
    const int64_t head = kLine - held_;
    std::memcpy(to, from, head);
    Commit(head);
    const int64_t whole = (bytes - head) / kLine * kLine;
    simd_.stream_lines(from + head, line_, whole);
    line_ += whole;
    held_ = bytes - head - whole;
    std::memcpy(staging_, from + head + whole, held_);
  }

  void Close() {
    if (line_ == nullptr) return;
    std::memcpy(line_, staging_ + skipped_, held_ - skipped_);
    simd_.finish_streaming();
  }

 private:
  const Routines& simd_;
  std::byte* output_;
  std::byte* staging_;         // Null unless streaming. Its lines match those of the output.
  std::byte* line_ = nullptr;  // Where staging_[skipped_] belongs.
  int64_t skipped_ = 0;
  int64_t held_ = 0;
};

}  // namespace ortlite::cpu
