// What files do alike on every system.
#include "core/system/files.h"

#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/system/platform.h"

namespace ortlite {

InputFile::InputFile(std::string name, std::span<const std::byte> bytes)
    : path_(std::move(name)), bytes_(bytes.data()), size_(std::ssize(bytes)) {}

void InputFile::Read(int64_t offset, int64_t bytes, void* destination) const {
  if (in_memory() && bytes > 0) {
    if (bytes > size_ - offset) Fail(ErrorKind::kIo, "{} is truncated: it ends at byte {}", Quoted(path_), size_);
    std::memcpy(destination, bytes_ + offset, bytes);
    return;
  }
  for (int64_t done = 0; done < bytes;) {
    const int64_t count =
        ReadSome(descriptor_, path_, offset + done, bytes - done, static_cast<char*>(destination) + done);
    if (count == 0) Fail(ErrorKind::kIo, "{} is truncated: it ends at byte {}", Quoted(path_), offset + done);
    done += count;
  }
}

void OutputFile::Finish() {
  Close();
  finished_ = true;
}

}  // namespace ortlite
