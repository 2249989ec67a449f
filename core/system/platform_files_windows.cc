// Files on Windows. A descriptor is a handle, of which the system promises that 32 bits are enough.
#include <windows.h>
#include <winternl.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "core/error.h"
#include "core/system/files.h"
#include "core/system/platform.h"
#include "core/system/process.h"
#include "core/system/windows_text.h"
#include "core/unicode.h"

namespace ortlite {
namespace {

// One call takes a count of 32 bits, and network drives refuse large ones.
constexpr int64_t kMostBytesAtOnce = 16 << 20;

using OwnedHandle = std::unique_ptr<void, decltype(&CloseHandle)>;

[[noreturn]] void FailOnFile(std::string_view action, const std::string& path, DWORD error) {
  Fail(ErrorKind::kIo, "cannot {} {}: {}", action, Quoted(path), ErrorText(error));
}

// Also a folder. Others may still write, replace and remove it. Null if it fails, and then `error` says why.
OwnedHandle OpenExisting(const std::string& path, DWORD access, DWORD& error, DWORD flags = 0) {
  const std::wstring name = SystemPath(path);
  HANDLE handle = CreateFileW(name.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags, nullptr);
  error = GetLastError();
  return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, &CloseHandle};
}

// False for a device or a pipe.
bool Describe(HANDLE file, BY_HANDLE_FILE_INFORMATION& facts) {
  return GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &facts) != 0;
}

bool IsFolder(const BY_HANDLE_FILE_INFORMATION& facts) {
  return (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

int64_t Joined(DWORD high, DWORD low) { return static_cast<int64_t>(uint64_t{high} << 32 | low); }

int64_t SizeOf(const BY_HANDLE_FILE_INFORMATION& facts) { return Joined(facts.nFileSizeHigh, facts.nFileSizeLow); }

FileVersion VersionOf(const BY_HANDLE_FILE_INFORMATION& facts) {
  return {Joined(facts.nFileIndexHigh, facts.nFileIndexLow), SizeOf(facts),
          Joined(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime),
          facts.dwVolumeSerialNumber};
}

// The kernel's name for it, in the form that opens it again. Empty if it is not told.
std::string KernelPath(HANDLE file) {
  struct Name {
    UNICODE_STRING view;
    std::array<wchar_t, 32768> characters;
  };
  const auto name = std::make_unique<Name>();
  if (NtQueryObject(file, ObjectNameInformation, name.get(), sizeof(Name), nullptr) < 0) return "";
  const std::string path = Utf8({name->view.Buffer, name->view.Length / sizeof(wchar_t)});
  if (path.empty()) return "";
  return path.starts_with(R"(\??\)") ? R"(\\?\)" + path.substr(4) : R"(\\?\GLOBALROOT)" + path;
}

// The usual call fails on a volume without a known drive letter, as RAM disks are, and under Wine for a long path.
std::string FinalPath(HANDLE file) {
  std::wstring path(GetFinalPathNameByHandleW(file, nullptr, 0, VOLUME_NAME_DOS) + 1, L'\0');
  const DWORD length = GetFinalPathNameByHandleW(file, path.data(), static_cast<DWORD>(path.size()), VOLUME_NAME_DOS);
  return length > 0 && length < path.size() ? Utf8({path.data(), length}) : KernelPath(file);
}

// As users write it: \\?\C:\a is C:\a, and \\?\UNC\host\share is \\host\share.
std::string WithoutPrefix(const std::string& path) {
  if (path.starts_with(R"(\\?\UNC\)")) return '\\' + path.substr(7);
  return path.starts_with(R"(\\?\)") && path.find(':') == 5 ? path.substr(4) : path;
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  DWORD error = 0;
  // Windows lets only one thread at a time read through a handle without this flag.
  OwnedHandle file = OpenExisting(path_, GENERIC_READ, error, FILE_FLAG_OVERLAPPED);
  if (file == nullptr) FailOnFile("open", path_, error);
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!Describe(file.get(), facts) || IsFolder(facts)) {
    Fail(ErrorKind::kIo, "{} is {}", Quoted(path_), IsFolder(facts) ? "a folder" : "not a regular file");
  }
  size_ = SizeOf(facts);
  version_ = VersionOf(facts);
  descriptor_ = HandleToLong(file.release());
}

InputFile::~InputFile() {
  if (!in_memory()) CloseHandle(LongToHandle(descriptor_));
}

FileVersion InputFile::CurrentVersion() const {
  if (in_memory()) return version_;
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileInformationByHandle(LongToHandle(descriptor_), &facts) == 0) FailOnFile("read", path_, GetLastError());
  return VersionOf(facts);
}

std::shared_ptr<void> InputFile::Map() const {
  if (in_memory()) return nullptr;
  const OwnedHandle mapping(CreateFileMappingW(LongToHandle(descriptor_), nullptr, PAGE_READONLY, 0, 0, nullptr),
                            &CloseHandle);
  void* memory = mapping != nullptr ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size_) : nullptr;
  if (memory == nullptr) return nullptr;
  return {memory, &UnmapViewOfFile};
}

int64_t ReadSome(int descriptor, const std::string& path, int64_t offset, int64_t bytes, void* destination) {
  const OwnedHandle done(CreateEventW(nullptr, TRUE, FALSE, nullptr), &CloseHandle);
  if (done == nullptr) FailOnFile("read", path, GetLastError());
  OVERLAPPED place{};
  place.hEvent = done.get();
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(bytes, kMostBytesAtOnce));
  HANDLE file = LongToHandle(descriptor);
  const bool begun = ReadFile(file, destination, wanted, nullptr, &place) != 0 || GetLastError() == ERROR_IO_PENDING;
  if (begun && GetOverlappedResult(file, &place, &count, TRUE) != 0) return count;
  if (const DWORD error = GetLastError(); error != ERROR_HANDLE_EOF) FailOnFile("read", path, error);
  return 0;
}

std::filesystem::path ToPath(const std::string& text) { return Wide(text); }

FileKind KindOfFile(const std::string& path) {
  DWORD error = 0;
  const OwnedHandle file = OpenExisting(path, FILE_READ_ATTRIBUTES, error);
  if (file == nullptr) return FileKind::kMissing;
  BY_HANDLE_FILE_INFORMATION facts{};
  return Describe(file.get(), facts) && !IsFolder(facts) ? FileKind::kRegular : FileKind::kOther;
}

std::string AbsolutePath(const std::string& path) { return WithoutPrefix(Utf8(SystemPath(path))); }

std::string RealPath(const std::string& path) {
  DWORD error = 0;
  const OwnedHandle file = OpenExisting(path, FILE_READ_ATTRIBUTES, error);
  if (file == nullptr) Fail(ErrorKind::kIo, "{}", ErrorText(error));
  std::string real = WithoutPrefix(FinalPath(file.get()));
  if (real.empty()) Fail(ErrorKind::kIo, "its drive does not tell where it lies");
  if (real.ends_with('\\') && !real.ends_with(":\\")) real.pop_back();  // That of a share's top folder.
  return real;
}

bool HasOnlyFileNames(const std::string& path) {
  if (!IsUtf8(path) || path.find_first_of(std::string_view(":*?\"<>|\0", 8)) != std::string::npos) return false;
  // Windows makes a device of NUL in any folder, and drops the dots and spaces that end a name.
  return std::ranges::all_of(ToPath(path).relative_path(), [](const std::filesystem::path& name) {
    const std::string probe = R"(C:\folder\)" + name.string();
    return name == "." || name == ".." || AbsolutePath(probe) == probe;
  });
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  const std::wstring name = SystemPath(path_);
  HANDLE handle = CreateFileW(name.c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, CREATE_NEW,
                              FILE_ATTRIBUTE_NORMAL, nullptr);
  if (handle == INVALID_HANDLE_VALUE) FailOnFile("create", path_, GetLastError());
  descriptor_ = HandleToLong(handle);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) CloseHandle(LongToHandle(descriptor_));
  try {
    if (!finished_) DeleteFileW(SystemPath(path_).c_str());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the file stays.
  }
}

void OutputFile::Write(std::span<const std::byte> bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    const auto wanted = static_cast<DWORD>(std::min<int64_t>(std::ssize(bytes), kMostBytesAtOnce));
    if (WriteFile(LongToHandle(descriptor_), bytes.data(), wanted, &count, nullptr) == 0) {
      FailOnFile("write", path_, GetLastError());
    }
  }
}

void OutputFile::Close() {
  if (CloseHandle(LongToHandle(std::exchange(descriptor_, -1))) == 0) FailOnFile("write", path_, GetLastError());
}

void OutputFile::FinishAs(const std::string& target) {
  Close();
  const std::wstring from = SystemPath(path_);
  const std::wstring to = SystemPath(target);
  // Only the first keeps the permissions, and works while someone reads the target. Only the second makes a new one.
  // Without a backup, the first may remove the target and then fail, as when a virus scanner holds the new file.
  const std::wstring backup = from + L".old";
  finished_ =
      ReplaceFileW(to.c_str(), from.c_str(), backup.c_str(), REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr, nullptr) != 0 ||
      MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
  if (finished_) {
    DeleteFileW(backup.c_str());
    return;
  }
  const DWORD error = GetLastError();
  if (MoveFileExW(backup.c_str(), to.c_str(), 0) == 0 && KindOfFile(path_ + ".old") != FileKind::kMissing) {
    Fail(ErrorKind::kIo, "cannot replace {}: {}. The earlier file is now {}", Quoted(target), ErrorText(error),
         Quoted(path_ + ".old"));
  }
  FailOnFile("replace", target, error);
}

void CheckIsWholeLibrary(const InputFile& file) {
  const auto read = [&](int64_t offset, auto& part) {
    if (offset + int64_t{sizeof(part)} > file.size()) Invalid("it is truncated: it ends at byte {}", file.size());
    file.Read(offset, sizeof(part), &part);
  };
  IMAGE_DOS_HEADER stub{};
  if (file.size() >= int64_t{sizeof(stub)}) read(0, stub);
  if (stub.e_magic != IMAGE_DOS_SIGNATURE || stub.e_lfanew < 0) Invalid("it is not a shared library");
  IMAGE_NT_HEADERS64 header{};
  read(stub.e_lfanew, header);
  if (header.Signature != IMAGE_NT_SIGNATURE || (header.FileHeader.Characteristics & IMAGE_FILE_DLL) == 0) {
    Invalid("it is not a shared library");
  }
  if (header.FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64) Invalid("it is not a library for x86-64");
  const int64_t sections = int64_t{stub.e_lfanew} + int64_t{offsetof(IMAGE_NT_HEADERS64, OptionalHeader)} +
                           header.FileHeader.SizeOfOptionalHeader;
  for (int64_t index = 0; index < header.FileHeader.NumberOfSections; ++index) {
    IMAGE_SECTION_HEADER section{};
    read(sections + index * int64_t{sizeof(section)}, section);
    char last = 0;
    if (section.SizeOfRawData > 0) read(int64_t{section.PointerToRawData} + section.SizeOfRawData - 1, last);
  }
}

}  // namespace ortlite
