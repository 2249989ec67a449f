// What the command asks of the file system beyond what the library does, and in the same way: see core/system/files.h.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace ortlite::cli {

// Links are followed. That a file is missing is no error; after an error it counts as missing.
enum class EntryKind : uint8_t { kMissing, kRegular, kFolder, kOther };
EntryKind KindOf(const std::string& path, std::error_code& error);

// Each is 0 if the system cannot tell. The time is in the system's own unit.
int64_t FileBytes(const std::string& path);
int64_t ModificationTime(const std::string& path);

// Device and inode, which all names of one file share. Nothing if there is no such file.
using FileIdentity = std::pair<uint64_t, uint64_t>;
std::optional<FileIdentity> IdentityOf(const std::string& path);

// For a library that opens the file itself: in the form that the system takes at any length.
std::string PathForLibraries(const std::string& path);

// The absolute path, free of links, at which a write to `path` would land. Neither the file nor its folders need exist.
std::string Destination(const std::string& path);

// Equal for names that a folder cannot tell apart, such as "a" and "A" on Windows.
std::string NameKey(const std::string& name);

// `name`, which holds no slash or control character, with "_" for whatever else the system forbids in a file's name.
std::string LegalName(std::string name);

struct FolderEntry {
  std::string name;
  bool is_hidden = false;
};
std::vector<FolderEntry> ListFolder(const std::string& folder, std::error_code& error);

// The paths that a pattern with *, ? and [...] matches, in order.
std::vector<std::string> Glob(const std::string& pattern);

// Opens for writing a file that must be new, or gives null. If it is to replace `original`, it gets that file's
// permissions, as far as this process may give them, and is open to nobody else even for a moment.
std::FILE* CreateNewFile(const std::string& path, const std::optional<std::string>& original, std::error_code& error);

// Why no other file can take this one's place now, where the system has locks that forbid it.
std::error_code CheckReplaceable(const std::string& path);

// In one step, whether or not `to` exists.
std::error_code RenameFile(const std::string& from, const std::string& to);

std::error_code MakeFolders(const std::string& path);

// Makes a new one in the system's place for those. After an error, the result is the path that was tried.
std::string MakeTemporaryFolder(std::error_code& error);

// A file, or a folder with all that it holds. Links are not followed.
std::error_code RemoveAll(const std::string& path);

// Extended attributes, which not every file system has. The value is short.
std::optional<std::string> ReadAttribute(const std::string& path, const char* name);
bool WriteAttribute(const std::string& path, const char* name, const std::string& value);

}  // namespace ortlite::cli
