// Paths, and files to write. On Windows a path is UTF-8 whatever the code page, and may have any length. There
// std::filesystem serves only to take paths apart: mingw's knows no links, no network shares and no long paths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace ortlite {

// The only way to make one of a string: mingw's constructor reads Latin-1, although its string() writes UTF-8.
std::filesystem::path ToPath(const std::string& text);

// Of what a link leads to.
enum class FileKind : uint8_t { kMissing, kRegular, kOther };
FileKind KindOfFile(const std::string& path);

// From the current folder, without a look at any file.
std::string AbsolutePath(const std::string& path);

// The absolute path of something that exists, with no link in it. Otherwise it throws the system's reason alone.
std::string RealPath(const std::string& path);

// Whether the system takes each part of `path` as the name of a file or a folder. To Windows, some names mean a drive,
// a device, a stream within a file, or another name.
bool HasOnlyFileNames(const std::string& path);

// For InputFile: reads at most `bytes`, and says how many. That is 0 only at the end of the file.
int64_t ReadSome(int descriptor, const std::string& path, int64_t offset, int64_t bytes, void* destination);

// A new file, which is removed again unless it is finished.
class OutputFile {
 public:
  explicit OutputFile(std::string path);  // Throws if that exists.
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::span<const std::byte> bytes);

  void Finish();

  // Also moves it to `target` in the same folder. If that exists, it takes over its permissions.
  void FinishAs(const std::string& target);

 private:
  void Close();

  std::string path_;
  int descriptor_ = -1;
  bool finished_ = false;
};

}  // namespace ortlite
