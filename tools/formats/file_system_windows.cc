#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <new>
#include <thread>

#include "core/error.h"
#include "core/system/files.h"
#include "core/system/windows_text.h"
#include "tools/formats/file_system.h"
#include "tools/support/handle_windows.h"

namespace ortlite::cli {
namespace {

constexpr std::string_view kVerbatim = R"(\\?\)";  // Before a path that Windows takes as it is, at any length.
constexpr std::string_view kForbidden = R"(<>:"|?*)";
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// The standard library's own words for these codes are in the code page, and not in UTF-8.
class SystemErrors final : public std::error_category {
 public:
  const char* name() const noexcept override { return "Windows"; }

  std::string message(int code) const override {
    if (code == ERROR_SHARING_VIOLATION) return "another program has it open. Close it there, or write to another file";
    if (code == ERROR_INVALID_NAME) return R"(Windows allows none of <>:"|?* in a name, and at most 255 characters)";
    return ErrorText(code);
  }

  std::error_condition default_error_condition(int code) const noexcept override {
    if (code == ERROR_FILE_EXISTS || code == ERROR_ALREADY_EXISTS) return std::errc::file_exists;
    return {code, *this};
  }
};

std::error_code ErrorOf(DWORD code) {
  static const SystemErrors category;
  return {static_cast<int>(code), category};
}

std::error_code Outcome(BOOL succeeded) { return succeeded ? std::error_code() : ErrorOf(GetLastError()); }

// Opens folders too. Without any `access`, no other program's lock is in the way.
Handle Open(const std::string& path, DWORD access = 0, DWORD flags = 0) {
  const std::wstring name = SystemPath(path);
  return Handle(CreateFileW(name.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags,
                            nullptr));
}

std::optional<BY_HANDLE_FILE_INFORMATION> FactsOf(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION facts;
  return file && GetFileInformationByHandle(file.get(), &facts) ? std::optional(facts) : std::nullopt;
}

// Of a link itself, and not of its target.
std::optional<DWORD> AttributesOf(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(SystemPath(path).c_str());
  return attributes == INVALID_FILE_ATTRIBUTES ? std::nullopt : std::optional(attributes);
}

bool SetAttributes(const std::string& path, DWORD attributes) {
  return SetFileAttributesW(SystemPath(path).c_str(), attributes == 0 ? FILE_ATTRIBUTE_NORMAL : attributes);
}

uint64_t Joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

// These mean a device in any folder, with any extension.
bool NamesDevice(const std::string& name) {
  std::string base = NameKey(name.substr(0, name.find('.')));
  base.erase(base.find_last_not_of(' ') + 1);
  if (base.starts_with("COM") || base.starts_with("LPT")) {
    const std::string_view port = std::string_view(base).substr(3);
    return (port.size() == 1 && port[0] >= '0' && port[0] <= '9') || port == "¹" || port == "²" || port == "³";
  }
  return std::ranges::count(std::array{"AUX", "CON", "CONIN$", "CONOUT$", "NUL", "PRN"}, base) > 0;
}

// Empty if the file system has no access control lists.
std::vector<std::byte> AccessListOf(const std::string& path) {
  const std::wstring name = SystemPath(path);
  DWORD bytes = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> descriptor(bytes);
  if (!GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), bytes, &bytes)) descriptor.clear();
  return descriptor;
}

// Virus scanners and the indexer hold each new file for a moment.
template <typename Attempt>
std::error_code Patiently(const Attempt& attempt) {
  std::error_code error = attempt();
  for (int milliseconds = 2; milliseconds <= 256; milliseconds *= 2) {
    if (error.value() != ERROR_SHARING_VIOLATION && error.value() != ERROR_ACCESS_DENIED) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    error = attempt();
  }
  return error;
}

// As POSIX does it: readers of the old file keep it, and it may be read-only. NTFS can, since Windows 10 1809.
bool RenameUnderReaders(const std::string& from, const std::string& to) {
  // mingw-w64 10 lacks these: FileRenameInfoEx, and the flags REPLACE_IF_EXISTS, POSIX_SEMANTICS and
  // IGNORE_READONLY_ATTRIBUTE, which take the place of the structure's first member.
  constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kFlags = 0x1 | 0x2 | 0x40;

  const std::wstring name = SystemPath(to);
  const size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
  reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength = name_bytes;
  std::memcpy(request.data(), &kFlags, sizeof kFlags);
  std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  const Handle file = Open(from, DELETE);
  return file && SetFileInformationByHandle(file.get(), kRenameWithFlags, request.data(), request.size());
}

std::error_code Move(const std::string& from, const std::string& to) {
  const std::wstring source = SystemPath(from);
  const std::wstring target = SystemPath(to);
  return Patiently([&] { return Outcome(MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING)); });
}

// Only where the volume has streams, since elsewhere "file:stream" may be the name of another file.
Handle OpenStream(const std::string& path, const char* stream, DWORD access, DWORD disposition) {
  const Handle file = Open(path);
  DWORD features = 0;
  if (file) GetVolumeInformationByHandleW(file.get(), nullptr, 0, nullptr, nullptr, &features, nullptr, 0);
  if ((features & FILE_NAMED_STREAMS) == 0) return {};
  const std::wstring name = SystemPath(path + ":" + stream);
  return Handle(CreateFileW(name.c_str(), access, kShareAll, nullptr, disposition, 0, nullptr));
}

}  // namespace

EntryKind KindOf(const std::string& path, std::error_code& error) {
  error.clear();
  if (path.empty()) return EntryKind::kMissing;
  const std::string absolute = AbsolutePath(path);
  if (absolute.starts_with(R"(\\.\)")) return EntryKind::kOther;  // A device, such as NUL.
  // After the drive, a colon would name a hidden stream of another file.
  const size_t root = absolute.starts_with(kVerbatim) ? kVerbatim.size() : 2;
  if (absolute.find_first_of(kForbidden, root) != std::string::npos) {
    error = ErrorOf(ERROR_INVALID_NAME);
    return EntryKind::kMissing;
  }
  std::optional<DWORD> attributes;
  if (const std::optional<BY_HANDLE_FILE_INFORMATION> facts = FactsOf(Open(path))) {
    attributes = facts->dwFileAttributes;
  } else if ((attributes = AttributesOf(path))) {
    if ((*attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0) return EntryKind::kOther;  // A link that leads nowhere.
  } else {
    if (const DWORD code = GetLastError(); code != ERROR_FILE_NOT_FOUND && code != ERROR_PATH_NOT_FOUND)
      error = ErrorOf(code);
    return EntryKind::kMissing;
  }
  return (*attributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? EntryKind::kFolder : EntryKind::kRegular;
}

int64_t FileBytes(const std::string& path) {
  const auto facts = FactsOf(Open(path));
  return facts ? static_cast<int64_t>(Joined(facts->nFileSizeHigh, facts->nFileSizeLow)) : 0;
}

int64_t ModificationTime(const std::string& path) {
  const auto facts = FactsOf(Open(path));
  if (!facts) return 0;
  return static_cast<int64_t>(Joined(facts->ftLastWriteTime.dwHighDateTime, facts->ftLastWriteTime.dwLowDateTime));
}

std::optional<FileIdentity> IdentityOf(const std::string& path) {
  const Handle file = path.empty() ? Handle() : Open(path);
  const auto facts = FactsOf(file);
  if (!facts) return std::nullopt;
  FileIdentity identity(facts->dwVolumeSerialNumber, Joined(facts->nFileIndexHigh, facts->nFileIndexLow));
  // ReFS numbers files with 128 bits, and some network drives not at all.
  if (FILE_ID_INFO wide; GetFileInformationByHandleEx(file.get(), FileIdInfo, &wide, sizeof wide)) {
    std::array<uint64_t, 2> halves;
    std::memcpy(halves.data(), &wide.FileId, sizeof halves);
    identity = {wide.VolumeSerialNumber ^ halves[1], halves[0]};
  }
  if (identity.second == 0) identity.second = std::hash<std::string>()(NameKey(Destination(path)));
  return identity;
}

std::string PathForLibraries(const std::string& path) { return Utf8(SystemPath(path)); }

std::string Destination(const std::string& path) {
  std::string absolute = AbsolutePath(path);
  // The system resolves as much of it as exists. A folder keeps its last backslash, which a drive's root needs.
  for (size_t end = absolute.size(); end > 2; end = absolute.rfind('\\', end - 2) + 1) {
    if (!Open(absolute.substr(0, end))) continue;
    std::string real = RealPath(absolute.substr(0, end));
    if (end == absolute.size()) return real;
    return real + (real.ends_with('\\') ? "" : "\\") + absolute.substr(end);
  }
  return absolute;
}

std::string NameKey(const std::string& name) {
  std::wstring key = Wide(name);
  const auto length = static_cast<int>(key.size());
  LCMapStringEx(LOCALE_NAME_INVARIANT, LCMAP_UPPERCASE, key.data(), length, key.data(), length, nullptr, nullptr, 0);
  return Utf8(key);
}

std::string LegalName(std::string name) {
  std::ranges::replace_if(
      name, [](char letter) { return kForbidden.find(letter) != std::string_view::npos; }, '_');
  if (name.ends_with('.') || name.ends_with(' ')) name.back() = '_';  // Windows would drop it.
  return NamesDevice(name) ? "_" + name : name;
}

std::vector<FolderEntry> ListFolder(const std::string& folder, std::error_code& error) {
  std::wstring pattern = SystemPath(folder);
  pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";
  WIN32_FIND_DATAW found;
  const HANDLE first = FindFirstFileW(pattern.c_str(), &found);
  std::vector<FolderEntry> entries;
  if (first == INVALID_HANDLE_VALUE) {
    const DWORD code = GetLastError();
    error = code == ERROR_FILE_NOT_FOUND ? std::error_code() : ErrorOf(code);  // An empty drive has not even "..".
    return entries;
  }
  const std::unique_ptr<void, decltype(&FindClose)> search(first, FindClose);
  do {
    const std::string name = Utf8(found.cFileName);
    const bool is_hidden = name.starts_with('.') || (found.dwFileAttributes & FILE_ATTRIBUTE_HIDDEN) != 0;
    if (name != "." && name != "..") entries.push_back({name, is_hidden});
  } while (FindNextFileW(search.get(), &found));
  error = Outcome(GetLastError() == ERROR_NO_MORE_FILES);
  return entries;
}

std::FILE* CreateNewFile(const std::string& path, const std::optional<std::string>& original, std::error_code& error) {
  constexpr DWORD kKept = FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_ENCRYPTED;
  const DWORD attributes = original ? AttributesOf(*original).value_or(0) & kKept : 0;
  std::vector<std::byte> access_list = original ? AccessListOf(*original) : std::vector<std::byte>();
  SECURITY_ATTRIBUTES security = {sizeof security, access_list.empty() ? nullptr : access_list.data(), FALSE};
  const std::wstring name = SystemPath(path);
  // An interruption must be able to delete it while it is open.
  Handle file(CreateFileW(name.c_str(), GENERIC_WRITE, FILE_SHARE_DELETE, &security, CREATE_NEW, attributes, nullptr));
  error = Outcome(static_cast<bool>(file));
  if (error) return nullptr;
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(file.get()), _O_WRONLY | _O_BINARY);
  if (descriptor >= 0) file.Release();
  if (std::FILE* stream = descriptor >= 0 ? _fdopen(descriptor, "wb") : nullptr) return stream;
  if (descriptor >= 0) _close(descriptor);
  RemoveAll(path);
  error = ErrorOf(ERROR_TOO_MANY_OPEN_FILES);
  return nullptr;
}

std::error_code CheckReplaceable(const std::string& path) {
  return Patiently([&] {
    const Handle file = Open(path, DELETE);
    return Outcome(file || GetLastError() != ERROR_SHARING_VIOLATION);
  });
}

std::error_code RenameFile(const std::string& from, const std::string& to) {
  const DWORD attributes = AttributesOf(to).value_or(0);
  if ((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return std::make_error_code(std::errc::is_a_directory);
  if (RenameUnderReaders(from, to)) return {};
  const bool unlocked =
      (attributes & FILE_ATTRIBUTE_READONLY) != 0 && SetAttributes(to, attributes & ~FILE_ATTRIBUTE_READONLY);
  std::error_code error = Move(from, to);
  // Other file systems let a file that is being read be renamed, but not replaced. That takes two steps.
  if (const std::string aside = from + ".old"; error.value() == ERROR_ACCESS_DENIED && !Move(to, aside)) {
    error = Move(from, to);
    if (!error) {
      RemoveAll(aside);
    } else if (Move(aside, to)) {
      Fail(ErrorKind::kIo, "cannot write {}: {}. The earlier file is now {}", Quoted(to), error.message(),
           Quoted(aside));
    }
  }
  if (error && unlocked) SetAttributes(to, attributes);
  return error;
}

std::error_code MakeFolders(const std::string& path) {
  std::error_code error;
  if (KindOf(path, error) == EntryKind::kFolder || error) return error;
  const std::string absolute = AbsolutePath(path);
  const std::string parent = ToPath(absolute).parent_path().string();
  // The failure to make \\server, for one, says less than that of the share.
  if (parent.size() < absolute.size()) MakeFolders(parent);
  const std::wstring name = SystemPath(absolute);
  error = Outcome(CreateDirectoryW(name.c_str(), nullptr));
  // Another thread may have made it.
  std::error_code ignored;
  return KindOf(absolute, ignored) == EntryKind::kFolder ? std::error_code() : error;
}

std::string MakeTemporaryFolder(std::error_code& error) {
  // That place is the user's own, and its folders inherit this.
  std::wstring place(GetTempPathW(0, nullptr), L'\0');
  place.resize(GetTempPathW(place.size(), place.data()));
  for (auto number = std::chrono::steady_clock::now().time_since_epoch().count();; ++number) {
    const std::string path = fmt::format("{}ortlite-{:x}", Utf8(place), number);
    const std::wstring name = SystemPath(path);
    error = Outcome(CreateDirectoryW(name.c_str(), nullptr));
    if (error != std::errc::file_exists) return path;
  }
}

std::error_code RemoveAll(const std::string& path) {
  const std::optional<DWORD> attributes = AttributesOf(path);
  if (!attributes) return {};
  if ((*attributes & FILE_ATTRIBUTE_READONLY) != 0) SetAttributes(path, *attributes & ~FILE_ATTRIBUTE_READONLY);
  const std::wstring name = SystemPath(path);
  if ((*attributes & FILE_ATTRIBUTE_DIRECTORY) == 0)
    return Patiently([&] { return Outcome(DeleteFileW(name.c_str())); });
  if ((*attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) {
    std::error_code ignored;
    for (const FolderEntry& entry : ListFolder(path, ignored)) RemoveAll(path + "\\" + entry.name);
  }
  return Outcome(RemoveDirectoryW(name.c_str()));
}

std::optional<std::string> ReadAttribute(const std::string& path, const char* name) {
  constexpr size_t kMostBytes = 1024;
  const Handle stream = OpenStream(path, name, GENERIC_READ, OPEN_EXISTING);
  std::string value(kMostBytes, '\0');
  DWORD count = 0;
  if (!stream || !::ReadFile(stream.get(), value.data(), value.size(), &count, nullptr)) return std::nullopt;
  return value.substr(0, count);
}

bool WriteAttribute(const std::string& path, const char* name, const std::string& value) {
  const Handle stream = OpenStream(path, name, GENERIC_WRITE, CREATE_ALWAYS);
  DWORD count = 0;
  return stream && WriteFile(stream.get(), value.data(), value.size(), &count, nullptr) && count == value.size();
}

}  // namespace ortlite::cli
